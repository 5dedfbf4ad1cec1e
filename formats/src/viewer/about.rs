//! What the page is told of the recording as a whole.

use serde_json::json;

use super::json::display_text;
use crate::analysis::Selection;
use crate::file::Recording;
use crate::model::{Process, Time};

const MAX_STRETCHES: usize = 500;

/// What was captured of the selection. Of more stretches than there is room for, those nearest together count as one.
pub(super) fn captured(recording: &Recording, selection: &Selection) -> Vec<(Time, Time)> {
    let (from, to) = selection.window().into_inner();
    let selected = recording.captured().into_iter().filter(|&(start, end)| selection.overlaps(start, end));
    let stretches = Vec::from_iter(selected.map(|(start, end)| (start.max(from), end.min(to))));
    let mut gaps = Vec::from_iter(stretches.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].1)));
    gaps.sort_unstable();
    let Some(&widest_closed) = gaps.iter().nth_back(MAX_STRETCHES - 1) else { return stretches };
    let mut joined: Vec<(Time, Time)> = Vec::new();
    for (start, end) in stretches {
        match joined.last_mut() {
            Some((_, earlier_end)) if start.saturating_sub(*earlier_end) <= widest_closed => *earlier_end = end,
            _ => joined.push((start, end)),
        }
    }
    joined
}

/// That of the program that ran longest, since the first is often `env` or a shim.
fn command(recording: &Recording, root: &Process) -> String {
    recording.main_run_of(root).map_or_else(|| root.label(), |run| run.image.program.command_line())
}

pub(super) fn describe(recording: &Recording, selection: &Selection, omissions: &[String]) -> serde_json::Value {
    let to = recording.end().min(*selection.window().end());
    let root = recording.tree().iter().next();
    let roots = recording.tree().iter().filter(|process| recording.tree().parent(process).is_none());
    json!({
        "command": root.map(|root| display_text(&command(recording, root))),
        "startedMs": recording.session().start_realtime_ns / 1_000_000,
        "from": to.min(*selection.window().start()),
        "to": to,
        "captured": Vec::from_iter(captured(recording, selection).into_iter().map(|(start, end)| start..end)),
        "roots": roots.count(),
        "hosts": recording.hosts().len(),
        "isFiltered": *selection != Selection::default(),
        "processes": selection.processes(recording).count(),
        "omissions": omissions,
        "warnings": Vec::from_iter(recording.damage().warnings()),
    })
}
