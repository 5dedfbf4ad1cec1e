//! The chain of processes that set the tree's wall time.
//!
//! It is inferred from starts and ends. Going back from the last end, a process is taken to have been waiting
//! for whichever child ended last, and before that child's start, for whichever ended last before then. Time with no
//! such child is its own. So the own times on the path add up to the wall time. Of several roots, the path goes
//! on from one's start to whichever ended last before that, and the time between them is nobody's.
//!
//! A pool's workers are all told to exit together, so their order says nothing. Of children that end together, the one
//! that was waited for is the one whose last event is latest.

use std::collections::BTreeMap;
use std::io;

use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Source};
use crate::file::Recording;
use crate::model::{Process, ProcessId, Time};

pub(crate) const REPORT: Report = Report {
    name: "critical_path",
    title: "The chain of processes that set the wall time",
    tab: "Critical path",
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &["Time (%)", "Own Time (ns)", "Start (ns)", "Wall Time (ns)", "PID", "Command"];

/// In a path longer than this, a step is minor if it is not among as many that have the most time of their own.
const MAJOR_STEPS: usize = 20;
/// Children end together if they do so within this fraction of the last one's life.
const TOGETHER: u64 = 10;

fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let own_times = own_times(recording, query)?;
    let whole: Time = own_times.values().sum();
    let mut ranked: Vec<_> = own_times.iter().map(|(&id, &own)| (own, id)).collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let least_major = ranked.get(MAJOR_STEPS - 1).copied();
    let (mut depths, mut rows) = (BTreeMap::new(), Vec::new());
    for (process, &own) in own_times.iter().filter_map(|(&id, own)| Some((recording.tree().get(id)?, own))) {
        let depth = process.birth.parent.and_then(|parent| depths.get(&parent)).map_or(0, |depth| depth + 1);
        depths.insert(process.id, depth);
        let cells = vec![
            Cell::percent(own as f64, whole as f64),
            Cell::Nanoseconds(own),
            Cell::Nanoseconds(process.birth.time),
            Cell::Nanoseconds(recording.end_of(process) - process.birth.time),
            Cell::Id(process.pid()),
            Cell::Text(recording.label_of(process)),
        ];
        if query.selection.includes(recording, process) {
            let is_minor = Some((own, process.id)) < least_major;
            rows.push((process.birth.time, Row { process: Some(process.id), depth, is_minor, ..cells.into() }));
        }
    }
    // The ids of different roots say nothing of their order.
    rows.sort_by_key(|(start, _)| *start);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// The own time of each process on the path, within the window.
fn own_times(recording: &Recording, query: &Query) -> io::Result<BTreeMap<ProcessId, Time>> {
    let (tree, window) = (recording.tree(), query.selection.window());
    let end = |process: &Process| recording.end_of(process).min(*window.end());
    let is_in_window = |process: &&Process| query.selection.overlaps(process.birth.time, recording.end_of(process));
    let mut children = tree.children();
    for siblings in children.values_mut() {
        siblings.retain(is_in_window);
        siblings.sort_by_key(|child| end(child));
    }
    let mut own_times = BTreeMap::new();
    // Of several processes that last to the end, the oldest leads back to the others.
    let mut current = tree.iter().filter(is_in_window).rev().max_by_key(|process| end(process));
    let mut now = current.map_or(0, end);
    while let Some(process) = current {
        let candidates = children.entry(Some(process.id)).or_default();
        // Time only runs backwards here, so a child that ends too late now always will.
        while candidates.pop_if(|child| end(child) > now || own_times.contains_key(&child.id)).is_some() {}
        let together_from = candidates.last().map_or(0, |last| end(last) - (end(last) - last.birth.time) / TOGETHER);
        let mut awaited = candidates.pop();
        if let Some(last) = awaited.filter(|last| last.events > 0) {
            let mut latest = last_event(recording, last)?;
            for &sibling in candidates.iter().rev().take_while(|sibling| end(sibling) >= together_from) {
                let its_latest = last_event(recording, sibling)?;
                if its_latest > latest {
                    (latest, awaited) = (its_latest, Some(sibling));
                }
            }
        }
        let since = awaited.map_or(process.birth.time, end).min(now).max(*window.start());
        *own_times.entry(process.id).or_default() += now.saturating_sub(since);
        now = now.min(since);
        current = awaited.or_else(|| tree.parent(process).filter(|_| now > *window.start()));
        if current.is_none() && now > *window.start() {
            let roots = children.entry(None).or_default();
            while roots.pop_if(|root| end(root) > now || own_times.contains_key(&root.id)).is_some() {}
            current = roots.pop();
            now = current.map_or(now, end);
        }
    }
    Ok(own_times)
}

/// When the process's last finished event ended. It reads back from the process's end only as far as it must.
fn last_event(recording: &Recording, process: &Process) -> io::Result<Option<Time>> {
    let (end, mut last) = (recording.end_of(process), None);
    for fraction in [64, 8, 1] {
        if last.is_none() && process.events > 0 {
            recording.read_window(process, end - (end - process.birth.time) / fraction..=end, |batch| {
                let own = batch.events.iter().filter(|event| batch.label(event).kind.is_counted() && !event.unfinished);
                last = last.max(own.map(|event| event.end).max());
                io::Result::Ok(())
            })?;
        }
    }
    Ok(last)
}
