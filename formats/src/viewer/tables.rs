//! The summary tables, with what each row leads to.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashSet;
use serde_json::json;

use super::json::{List, display_text, to_script_json};
use super::memory::MemoryEstimate;
use crate::analysis::Selection;
use crate::analysis::findings::findings_in;
use crate::analysis::reports::{REPORTS, critical_path, python_line_sum};
use crate::analysis::stats::{Cell, Query, Table};
use crate::file::Recording;
use crate::model::{Process, ProcessId};

pub(super) const BYTES: usize = 850_000;
/// The room for rows, which leaves each table room for its headings.
const ROW_BYTES: usize = BYTES - 2000 * REPORTS.len();
/// A table may take one part in this many of the room that is left. Most tables are small or empty.
const SHARE: usize = 5;
const MAX_ROWS: usize = 500;
/// Of the processes with findings that need attention, this many are sure of a place on the page.
const MAX_WITH_FINDINGS: usize = 500;

/// The columns that name events which have no domain.
const NAME_HEADINGS: [&str; 2] = ["Name", "Operation"];

pub(super) struct Tables {
    pub json: String,
    /// The processes that rows lead to, and those with findings that need attention.
    pub notable: Vec<ProcessId>,
    /// The whole critical path, of which the table may have only a part.
    pub path: FxHashSet<ProcessId>,
}

impl Tables {
    pub fn gather(recording: &Recording, selection: &Selection, omissions: &mut Vec<String>) -> io::Result<Self> {
        let query = Query { selection: selection.clone(), ..Query::default() };
        let memory = MemoryEstimate::of(recording, selection)?;
        let (mut tables, mut notable, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut path = FxHashSet::default();
        for report in REPORTS {
            if memory.is_too_large(report.scope) {
                left_out.push(report.name);
                continue;
            }
            let table = report.run(recording, &query)?;
            if report.name == critical_path::REPORT.name {
                path.extend(table.rows.iter().filter_map(|row| row.process));
            }
            if table.has_data() {
                let room = ROW_BYTES.saturating_sub(tables.iter().map(String::len).sum()) / SHARE;
                tables.push(to_json(&table, room, &mut notable));
            }
        }
        if !left_out.is_empty() {
            omissions.push(format!("There are too many names for {}: run forkline stats.", left_out.join(" and ")));
        }
        let needs_attention =
            |process: &&Process| findings_in(recording, process).iter().any(|finding| finding.needs_attention);
        notable.extend(
            selection.processes(recording).filter(needs_attention).take(MAX_WITH_FINDINGS).map(|process| process.id),
        );
        Ok(Self { json: format!("[{}]", tables.join(",")), notable, path })
    }
}

/// The heaviest rows get the room first.
fn to_json(table: &Table, room: usize, notable: &mut Vec<ProcessId>) -> String {
    let range_column = table.headings.iter().position(|&heading| heading == "Range");
    let name_column = table.headings.iter().position(|heading| NAME_HEADINGS.contains(heading));
    // The timeline has functions, and no lines for a row to lead to.
    let name_column = name_column.filter(|_| table.report.name != python_line_sum::REPORT.name);
    let mut by_weight = Vec::from_iter(table.rows.iter().enumerate());
    by_weight.sort_by_key(|(_, row)| (row.is_minor, Reverse(row.weight)));
    let mut rows = List::new(room);
    for (order, row) in by_weight.into_iter().take(MAX_ROWS) {
        let cell = |column: usize| match &row.cells[column] {
            Cell::Text(words) => display_text(words),
            _ => table.cell_for_people(row, column),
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
    let about = to_script_json(&json!({
        "name": table.report.name,
        "title": table.report.title,
        "tab": table.report.tab,
        "headings": table.headings_for_people(),
        "isText": Vec::from_iter((0..table.headings.len()).map(|column| table.is_text(column))),
        "allRows": table.len,
    }));
    format!(r#"{{"about":{about},"rows":{}}}"#, rows.finish())
}
