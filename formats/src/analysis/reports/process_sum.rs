//! What each program cost, which needs no annotations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::stats::{Cell, Query, Report, ReportScope, Row, Source};
use crate::file::Recording;
use crate::model::Process;

pub(super) const REPORT: Report = Report {
    name: "process_sum",
    title: "Time and memory of each program",
    tab: "Programs",
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, adds_process_columns: false, rows },
};

const COLUMNS: &[&str] =
    &["Program", "Count", "Wall Time (ns)", "CPU Time (ns)", "Peak RSS (bytes)", "Longest (ns)", "PID", "Command"];

/// A process counts under the last program that it ran.
fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let wall = |process: &Process| recording.end_of(process) - process.birth.time;
    let mut groups: BTreeMap<_, Vec<&Process>> = BTreeMap::new();
    for process in query.selection.processes(recording) {
        groups.entry((process.name(), query.by_process.then_some(process.id))).or_default().push(process);
    }
    let row = |((name, _), group): ((&str, _), Vec<&Process>)| {
        let total_wall = group.iter().map(|process| wall(process)).fold(0, u64::saturating_add);
        let cpu = group.iter().filter_map(|process| process.snapshot.cpu_ns).reduce(u64::saturating_add);
        let peak_rss = group.iter().filter_map(|process| process.snapshot.peak_rss_bytes).max();
        let longest = group.iter().max_by_key(|process| wall(process)).expect("a group has a member");
        let cells = vec![
            Cell::Text(name.to_owned()),
            Cell::Count(group.len() as u64),
            Cell::Nanoseconds(total_wall),
            cpu.map_or(Cell::Unknown, Cell::Nanoseconds),
            peak_rss.map_or(Cell::Unknown, Cell::Bytes),
            Cell::Nanoseconds(wall(longest)),
            Cell::Id(longest.pid()),
            Cell::Text(recording.label_of(longest)),
        ];
        (Reverse(total_wall), Row { process: Some(longest.id), ..cells.into() })
    };
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    rows.sort_by_key(|(order, _)| *order);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}
