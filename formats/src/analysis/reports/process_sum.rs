//! What each program cost, which needs no annotations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Source};
use crate::file::Recording;
use crate::model::{Process, Thread};

pub(super) const REPORT: Report = Report {
    name: "process_sum",
    title: "Time and memory of each program",
    tab: "Programs",
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: APPENDED, owner_columns: OwnerColumns::Thread, rows },
};

const COLUMNS: &[&str] = &[
    "Program",
    "Count",
    "Wall Time (ns)",
    "CPU Time (ns)",
    "Queued (ns)",
    "Blocked (ns)",
    "Peak RSS (bytes)",
    "Longest (ns)",
    "PID",
    "Command",
];
const APPENDED: &[&str] = &["Queued (ns)", "Blocked (ns)"];

fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let mut rows = if query.is_by_thread() { thread_rows(recording, query) } else { program_rows(recording, query) };
    rows.sort_by_key(|&(wall, _)| Reverse(wall));
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// Each row with its wall time. A process counts under the last program that it ran.
fn program_rows(recording: &Recording, query: &Query) -> Vec<(u64, Row)> {
    let wall = |process: &Process| recording.end_of(process) - process.birth.time;
    let mut groups: BTreeMap<_, Vec<&Process>> = BTreeMap::new();
    for process in query.selection.processes(recording) {
        groups.entry((process.name(), query.by.owner(process, None))).or_default().push(process);
    }
    let row = |((name, _), group): ((&str, _), Vec<&Process>)| {
        let total_wall = group.iter().map(|process| wall(process)).fold(0, u64::saturating_add);
        let threads = || group.iter().flat_map(|&process| process.threads.iter().map(move |thread| (process, thread)));
        let peak_rss = group.iter().filter_map(|process| process.snapshot.peak_rss_bytes).max();
        let longest = group.iter().max_by_key(|process| wall(process)).expect("a group has a member");
        let cells = vec![
            Cell::Text(name.to_owned()),
            Cell::Count(group.len() as u64),
            Cell::Nanoseconds(total_wall),
            sum_of_known(group.iter().map(|process| process.snapshot.cpu_ns)),
            sum_of_known(threads().map(|(_, thread)| Some(thread.times?.queued_ns))),
            sum_of_known(threads().map(|(process, thread)| recording.blocked_ns(process, thread))),
            peak_rss.map_or(Cell::Unknown, Cell::Bytes),
            Cell::Nanoseconds(wall(longest)),
            Cell::Id(longest.pid()),
            Cell::Text(recording.label_of(longest)),
        ];
        (total_wall, Row { process: Some(longest.id), ..cells.into() })
    };
    groups.into_iter().map(row).collect()
}

fn thread_rows(recording: &Recording, query: &Query) -> Vec<(u64, Row)> {
    let mut rows = Vec::new();
    for process in query.selection.processes(recording) {
        let end = |thread: &Thread| recording.end_of_thread(process, thread);
        for thread in process.threads.iter().filter(|thread| query.selection.overlaps(thread.start, end(thread))) {
            let wall = end(thread) - thread.start;
            let if_known = |ns: Option<u64>| ns.map_or(Cell::Unknown, Cell::Nanoseconds);
            let cells = vec![
                Cell::Text(process.name().to_owned()),
                Cell::Count(1),
                Cell::Nanoseconds(wall),
                if_known(thread.times.map(|times| times.cpu_ns)),
                if_known(thread.times.map(|times| times.queued_ns)),
                if_known(recording.blocked_ns(process, thread)),
                process.snapshot.peak_rss_bytes.map_or(Cell::Unknown, Cell::Bytes),
                Cell::Nanoseconds(wall),
                Cell::Id(process.pid()),
                Cell::Text(recording.label_of(process)),
                Cell::Id(thread.tid),
                Cell::Text(process.thread_name(thread).to_owned()),
            ];
            rows.push((wall, Row { process: Some(process.id), ..cells.into() }));
        }
    }
    rows
}

fn sum_of_known(times: impl Iterator<Item = Option<u64>>) -> Cell {
    times.flatten().reduce(u64::saturating_add).map_or(Cell::Unknown, Cell::Nanoseconds)
}
