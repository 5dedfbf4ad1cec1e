//! The NVTX ranges that take one process much longer than its peers.

use std::collections::BTreeMap;
use std::io;

use super::nvtx_sum::SUMMARY;
use crate::analysis::stats::summary::Grouping;
use crate::analysis::stats::{Cell, GroupBy, OwnerColumns, Query, Report, ReportScope, Row, Source, distribution};
use crate::file::Recording;

pub(super) const REPORT: Report = Report {
    name: "nvtx_stragglers",
    title: "Ranges that take one process much longer than the others",
    tab: "Stragglers",
    scope: ReportScope::RangesByProcess,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &["Slowdown", "Avg (ns)", "Others' Avg (ns)", "Instances", "Range", "PID", "Process"];

/// A straggler takes at least this many times as long as the other processes do.
const SLOWDOWN: f64 = 1.5;
/// A straggler's extra time is at least this share of the time that was captured.
const NOTABLE_SHARE: f64 = 0.01;

/// For each range, the process with the highest mean, against the median of the other processes' means.
fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    if query.selection.processes(recording).filter(|process| process.events > 0).nth(1).is_none() {
        return Ok(Vec::new());
    }
    let query = Query { by: GroupBy::Process, ..query.clone() };
    let mut grouping = Grouping::new(recording, &query, &[&SUMMARY]);
    let moments = distribution::moments(&mut grouping, |_, _| {})?;
    let mut by_range: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((_, key), moments) in grouping.keys.iter().zip(&moments) {
        by_range.entry(&key.names).or_default().push((moments, key.owner.process()));
    }
    let captured: u64 = recording.captured().iter().map(|(start, end)| end - start).sum();
    let mut found = Vec::new();
    for (names, mut processes) in by_range.into_iter().filter(|(_, processes)| processes.len() > 1) {
        processes.sort_by(|(a, _), (b, _)| a.mean().total_cmp(&b.mean()));
        let Some(((slowest, Some(id)), others)) = processes.split_last() else { continue };
        let usual = others[others.len() / 2].0.mean().max(1.0);
        let excess = (slowest.mean() - usual) * slowest.count as f64;
        let is_notable = slowest.mean() >= SLOWDOWN * usual && excess >= NOTABLE_SHARE * captured as f64;
        if let Some(process) = recording.tree().get(*id).filter(|_| is_notable) {
            let cells = vec![
                Cell::Decimal(slowest.mean() / usual),
                Cell::Nanoseconds(slowest.mean().round() as u64),
                Cell::Nanoseconds(usual.round() as u64),
                Cell::Count(slowest.count),
                Cell::Text(names[1].clone()),
                Cell::Id(process.pid()),
                Cell::Text(recording.label_of(process)),
            ];
            found.push((excess, Row { process: Some(process.id), ..cells.into() }));
        }
    }
    found.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    Ok(found.into_iter().map(|(_, row)| row).collect())
}
