//! The NVTX ranges and Python calls that take one process much longer than its peers.

use std::io;

use super::nvtx_sum::SUMMARY;
use crate::analysis::stats::ranking::{Ranked, Ranking};
use crate::analysis::stats::summary::{Grouping, Summary};
use crate::analysis::stats::{
    Cell, GroupBy, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source, distribution, shards,
};
use crate::file::Recording;
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "nvtx_stragglers",
    title: "Ranges that take one process much longer than the others",
    tab: "Stragglers",
    if_empty: "It needs a range that several processes have, from NVTX or --python-functions, and one of them slower.",
    details: &["Instances"],
    scope: ReportScope::RangesByProcess,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &["Slowdown", "Avg (ns)", "Others' Avg (ns)", "Instances", "Range", "PID", "Process"];

const RANGES: Summary = Summary { kinds: Kind::USER_RANGES, ..SUMMARY };

/// A straggler takes at least this many times as long as the other processes do.
const SLOWDOWN: f64 = 1.5;
/// A straggler's extra time is at least this share of the time that was captured.
const NOTABLE_SHARE: f64 = 0.01;

/// For each range, the process with the highest mean, against the median of the other processes' means.
fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    if query.selection.processes(recording).filter(|process| process.events > 0).nth(1).is_none() {
        return Ok(Rows::default());
    }
    let query = Query { by: GroupBy::Process, ..query.clone() };
    let captured_ns: u64 = recording.captured().iter().map(|(start, end)| end - start).sum();
    let mut found = Ranking::default();
    shards::for_each(|shard| {
        let mut grouping = Grouping::new(recording, &query, &[&RANGES], shard);
        let moments = distribution::moments(&mut grouping, |_, _| {})?;
        let mut groups = Vec::from_iter(grouping.keys.iter().map(|(_, key)| key).zip(&moments));
        groups.sort_by(|(a_key, a), (b_key, b)| a_key.names.cmp(&b_key.names).then(a.mean().total_cmp(&b.mean())));
        for processes in groups.chunk_by(|(a, _), (b, _)| a.names == b.names) {
            let [others @ .., (key, slowest)] = processes else { continue };
            let Some(usual) = others.get(others.len() / 2).map(|(_, moments)| moments.mean().max(1.0)) else {
                continue;
            };
            let excess = (slowest.mean() - usual) * slowest.count as f64;
            if slowest.mean() >= SLOWDOWN * usual && excess >= NOTABLE_SHARE * captured_ns as f64 {
                let figures = (slowest.mean(), usual, slowest.count);
                found.add(Ranked { weight: excess as u64, key: (*key).clone(), figures })?;
            }
        }
        Ok(())
    })?;
    let row = move |Ranked { mut key, figures: (mean, usual, count), .. }: Ranked<(f64, f64, u64)>| {
        let mut cells = vec![Cell::Decimal(mean / usual)];
        cells.extend([mean, usual].map(|ns| Cell::Nanoseconds(ns.round() as u64)));
        cells.extend([Cell::Count(count), Cell::Text(key.names.swap_remove(1))]);
        cells.extend(key.owner.cells(recording));
        Row { process: key.owner.process(), ..cells.into() }
    };
    Rows::streamed(found.len(), found.into_sorted().map(move |group| group.map(row)))
}
