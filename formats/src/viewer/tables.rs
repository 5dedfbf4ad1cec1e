//! The summary tables, with what each row leads to.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashSet};
use serde_json::json;

use super::json::{List, inert, shown};
use super::kinds::{Family, Place, place};
use crate::findings::findings_in;
use crate::report::stats::{Cell, Query, REPORTS, Table};
use crate::{Process, ProcessId, Recording, Selection, text};

pub(super) const BYTES: usize = 1_000_000;
/// This leaves each table room for its headings.
const ROW_BYTES: usize = BYTES - 2000 * REPORTS.len();
/// Most tables are small or empty, so each may take this part of what is left.
const SHARE: usize = 5;
/// The page shows such a column in the units that suit, even where scripts have fixed the terminal's.
const NANOSECONDS: &str = " (ns)";
const MAX_ROWS: usize = 500;
/// Of the processes with findings that matter, this many are sure of a place on the page.
const MAX_TROUBLED: usize = 500;

const CRITICAL_PATH: &str = "critical_path";
/// These need no events. The others take memory for each name, or for each name in each process.
const REPORTS_ON_PROCESSES: [&str; 2] = ["process_sum", CRITICAL_PATH];
const REPORTS_BY_PROCESS: [&str; 1] = ["nvtx_stragglers"];
/// How the names of the reports on ranges begin.
const REPORTS_ON_RANGES: &str = "nvtx_";
/// The columns that name events which have no domain.
const NAME_HEADINGS: [&str; 2] = ["Name", "Operation"];
/// A report that would take more memory than this is left out.
const MAX_REPORT_BYTES: usize = 128 << 20;
/// What a report takes for each group, apart from the name.
const GROUP_BYTES: usize = 640;

pub(super) struct Tables {
    pub json: String,
    /// The processes that rows lead to, and those with findings that matter.
    pub notable: Vec<ProcessId>,
    /// The whole critical path, of which the table may have only a part.
    pub path: FxHashSet<ProcessId>,
}

impl Tables {
    pub fn gather(recording: &Recording, selection: &Selection, omissions: &mut Vec<String>) -> io::Result<Self> {
        let query = Query { selection: selection.clone(), ..Query::default() };
        let [ranges, ranges_by_process, others] = Census::take(recording, selection)?;
        let (mut tables, mut notable, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut path = FxHashSet::default();
        for report in REPORTS {
            let census = match report.name {
                name if REPORTS_BY_PROCESS.contains(&name) => &ranges_by_process,
                name if name.starts_with(REPORTS_ON_RANGES) => &ranges,
                _ => &others,
            };
            if census.is_too_large() && !REPORTS_ON_PROCESSES.contains(&report.name) {
                left_out.push(report.name);
                continue;
            }
            let table = report.run(recording, &query)?;
            if report.name == CRITICAL_PATH {
                path.extend(table.rows.iter().filter_map(|row| row.process));
            }
            if !table.rows.is_empty() {
                let room = ROW_BYTES.saturating_sub(tables.iter().map(String::len).sum()) / SHARE;
                tables.push(to_json(&table, room, &mut notable));
            }
        }
        if !left_out.is_empty() {
            omissions.push(format!("There are too many names for {}: run forkline stats.", left_out.join(" and ")));
        }
        let is_troubled = |process: &&Process| findings_in(recording, process).iter().any(|it| it.matters);
        notable.extend(selection.processes(recording).filter(is_troubled).take(MAX_TROUBLED).map(|it| it.id));
        Ok(Self { json: format!("[{}]", tables.join(",")), notable, path })
    }
}

/// Minor rows get what room the others leave.
fn to_json(table: &Table, room: usize, notable: &mut Vec<ProcessId>) -> String {
    let range_column = table.headings.iter().position(|&heading| heading == "Range");
    let name_column = table.headings.iter().position(|heading| NAME_HEADINGS.contains(heading));
    let of_rank = |is_minor| table.rows.iter().enumerate().filter(move |(_, row)| row.is_minor == is_minor);
    let mut rows = List::new(room);
    for (order, row) in of_rank(false).chain(of_rank(true)).take(MAX_ROWS) {
        let cell = |column: usize| match (&row.cells[column], table.headings[column].ends_with(NANOSECONDS)) {
            (Cell::Text(words), _) => shown(words),
            (&Cell::Count(ns), true) => text::duration(ns),
            (Cell::Decimal(ns), true) => text::duration(ns.round() as u64),
            (other, _) => other.for_people(),
        };
        let element = json!({
            "order": order,
            "cells": Vec::from_iter((0..row.cells.len()).map(cell)),
            "depth": row.depth,
            "isMinor": row.is_minor,
            "process": row.process,
            "range": range_column.map(cell).or_else(|| Some(format!(":{}", cell(name_column?)))),
        });
        if rows.push(&element).is_none() {
            break;
        }
        notable.extend(row.process);
    }
    let about = inert(&json!({
        "name": table.report.name,
        "title": table.report.title,
        "headings": Vec::from_iter(table.headings_for_people().iter().map(|it| it.trim_end_matches(NANOSECONDS))),
        "isText": Vec::from_iter((0..table.headings.len()).map(|column| table.is_text(column))),
        "allRows": table.rows.len(),
    }));
    format!(r#"{{"about":{about},"rows":{}}}"#, rows.finish())
}

/// An estimate of the memory that a report takes for its groups.
#[derive(Default)]
struct Census {
    hashes: FxHashSet<u64>,
    bytes: usize,
}

impl Census {
    /// For ranges by name, ranges by name and process, and other events by name.
    fn take(recording: &Recording, selection: &Selection) -> io::Result<[Self; 3]> {
        let [mut ranges, mut by_process, mut others] = <[Self; 3]>::default();
        for process in selection.processes(recording).filter(|process| process.events > 0 || process.has_python_samples)
        {
            recording.read_window(process, selection.window(), |batch| {
                let mut is_used = vec![false; batch.labels.len()];
                batch.events.iter().for_each(|event| is_used[event.label as usize] = true);
                let used = batch.labels.iter().zip(is_used).filter_map(|(label, is_used)| is_used.then_some(label));
                for label in used {
                    let Place::Lane(style) = place(label.kind) else { continue };
                    let hash = FxBuildHasher.hash_one((label.kind, &label.domain, &label.name));
                    let name_bytes = label.domain.len() + label.name.len();
                    match style.family {
                        Family::Ranges => {
                            ranges.count(hash, name_bytes);
                            by_process.count(FxBuildHasher.hash_one((hash, process.id)), name_bytes);
                        }
                        Family::GpuWork | Family::Beside(_) => others.count(hash, name_bytes),
                        Family::Marks => {}
                    }
                }
                io::Result::Ok(())
            })?;
        }
        Ok([ranges, by_process, others])
    }

    fn count(&mut self, hash: u64, name_bytes: usize) {
        if !self.is_too_large() && self.hashes.insert(hash) {
            self.bytes += GROUP_BYTES + name_bytes;
        }
    }

    fn is_too_large(&self) -> bool {
        self.bytes > MAX_REPORT_BYTES
    }
}
