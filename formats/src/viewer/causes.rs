//! What `why` has found, for the cards and for the red of the critical path.

use std::io;

use serde_json::json;

use super::json::{List, display_text};
use crate::analysis::{Selection, why};
use crate::file::Recording;
use crate::model::ProcessId;

pub(super) const BYTES: usize = 150_000;
const CAUSE_BYTES: usize = 20_000;
const MAX_DETAILS: usize = 4;

pub(super) struct Causes {
    pub json: String,
    pub culprits: Vec<ProcessId>,
}

impl Causes {
    /// Those of the command that took longest. A choice of processes hides the others' causes, and the details, which
    /// name them.
    pub fn gather(recording: &Recording, selection: &Selection) -> io::Result<Self> {
        let answers =
            why::answers(recording, &Selection { from: selection.from, to: selection.to, ..Selection::default() })?;
        let has_fault = |answer: &why::Answer| answer.causes.first().is_some_and(|cause| cause.kind.is_fault());
        let (mut causes, mut path, mut culprits) =
            (List::new(CAUSE_BYTES), List::new(BYTES - CAUSE_BYTES - 100), Vec::new());
        if let Some(answer) = answers.iter().max_by_key(|answer| (has_fault(answer), answer.wall_ns)) {
            let notable = answer.causes.iter().filter(|it| it.kind.is_fault() || it.time_ns > answer.unexplained_ns);
            let is_shown = |id| recording.tree().get(id).is_some_and(|process| selection.includes(recording, process));
            let details = if selection.pids.is_empty() && selection.ids.is_empty() { MAX_DETAILS } else { 0 };
            for cause in notable.take(2).filter(|cause| is_shown(cause.culprit.id)) {
                culprits.push(cause.culprit.id);
                causes.push(&json!({
                    "kind": cause.kind,
                    "isFault": cause.kind.is_fault(),
                    "process": cause.culprit.id,
                    "time": cause.time_ns,
                    "share": cause.time_ns as f64 / answer.wall_ns as f64,
                    "headline": display_text(&cause.headline),
                    "details": Vec::from_iter(cause.details.iter().take(details).map(|line| display_text(line))),
                }));
            }
        }
        let mut stretches = Vec::from_iter(answers.iter().flat_map(|answer| &answer.path));
        stretches.sort_by_key(|(_, during)| std::cmp::Reverse(during.end - during.start));
        for (id, during) in stretches {
            if path.push(&(id, during.start, during.end)).is_none() {
                break;
            }
        }
        Ok(Self { json: format!(r#"{{"causes":{},"path":{}}}"#, causes.finish(), path.finish()), culprits })
    }
}
