//! The processes on the critical path, each with the time for which the path was in its threads.

use std::collections::BTreeMap;
use std::io;

use crate::analysis::path;
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::analysis::waits::{Threads, WaitLog};
use crate::file::Recording;
use crate::model::{ProcessId, Time};

pub(crate) const REPORT: Report = Report {
    name: "critical_path",
    title: "The chain of processes that set the wall time",
    tab: "Critical path",
    if_empty: "No process ran in that time; widen --from and --to.",
    details: &[],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &["Time (%)", "Own Time (ns)", "Start (ns)", "Wall Time (ns)", "PID", "Command"];

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let own_times = own_times(recording, query)?;
    let whole: Time = own_times.values().sum();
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
            Cell::command(recording, process, process.images.last(), recording.label_of(process)),
        ];
        if query.selection.includes(recording, process) {
            rows.push((process.birth.time, Row { process: Some(process.id), depth, weight: own, ..cells.into() }));
        }
    }
    // The ids of different roots say nothing of their order.
    rows.sort_by_key(|(start, _)| *start);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// The own time of each process on the path, within the window.
pub(crate) fn own_times(recording: &Recording, query: &Query) -> io::Result<BTreeMap<ProcessId, Time>> {
    let (parts, window) = (Threads::of_each_part(recording), query.selection.window());
    let mut own_times = BTreeMap::new();
    for commands in path::commands(&parts, &window).chunk_by(|a, b| a.part == b.part) {
        let threads = &parts[commands[0].part];
        let mut log = WaitLog::open(threads, window.clone())?;
        for command in commands {
            path::follow(&mut log, command, |step| {
                *own_times.entry(threads.process(step.thread).id).or_default() += step.during.end - step.during.start;
            })?;
        }
    }
    Ok(own_times)
}
