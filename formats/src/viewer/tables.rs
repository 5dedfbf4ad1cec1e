//! The summary tables, with what each row leads to.

use std::cmp::Reverse;
use std::io;

use serde_json::json;

use super::json::{List, display_text, to_script_json};
use super::memory::MemoryEstimate;
use crate::analysis::Selection;
use crate::analysis::reports::{self, REPORTS};
use crate::analysis::stats::summary::Measure;
use crate::analysis::stats::{Cell, Query, Row, Source, Table};
use crate::file::Recording;
use crate::model::ProcessId;

pub(super) const BYTES: usize = 850_000;
/// Room for one table's title and headings.
const HEADING_BYTES: usize = 2000;
const ROW_BYTES: usize = BYTES - HEADING_BYTES * REPORTS.len();
/// A table may take one part in this many of the room that is left. Most tables are small or empty.
const SHARE: usize = 5;
const MAX_ROWS: usize = 500;
/// The headings of the columns that name a row, the most telling first.
const NAME_HEADINGS: [&str; 8] = ["Range", "Name", "Operation", "Function", "Program", "What", "Command", "Process"];

pub(super) struct Tables {
    pub json: String,
    /// The processes that rows lead to.
    pub notable: Vec<ProcessId>,
}

impl Tables {
    pub fn gather(recording: &Recording, selection: &Selection, omissions: &mut Vec<String>) -> io::Result<Self> {
        let query = Query { selection: selection.clone(), ..Query::default() };
        let memory = MemoryEstimate::of(recording, selection)?;
        let (mut tables, mut notable, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for report in reports::summaries() {
            if memory.is_too_large(report.scope) {
                left_out.push(report.name);
                continue;
            }
            let table = report.run(recording, &query)?;
            if table.has_data() {
                let room = ROW_BYTES.saturating_sub(tables.iter().map(String::len).sum()) / SHARE;
                tables.push(to_json(&table, room, &mut notable));
            }
        }
        if !left_out.is_empty() {
            omissions.push(format!("There are too many names for {}: run forkline stats.", left_out.join(" and ")));
        }
        Ok(Self { json: format!("[{}]", tables.join(",")), notable })
    }
}

/// The heaviest rows get the room first.
fn to_json(table: &Table, room: usize, notable: &mut Vec<ProcessId>) -> String {
    let heading = |name: &&str| table.headings.iter().position(|heading| heading == name);
    let name_column = NAME_HEADINGS.iter().find_map(heading).unwrap_or(0);
    let mut by_weight = Vec::from_iter(table.rows.iter().enumerate());
    by_weight.sort_by_key(|(_, row)| (row.is_minor, Reverse(row.weight)));
    let mut rows = List::new(room);
    for (order, row) in by_weight.into_iter().take(MAX_ROWS) {
        let element = json!({
            "order": order,
            "cells": Vec::from_iter((0..row.cells.len()).map(|column| cell(table, row, column))),
            "depth": row.depth,
            "isMinor": row.is_minor,
            "isLibrary": row.is_library,
            "process": row.process,
        });
        if rows.push(&element).is_none() {
            break;
        }
        notable.extend(row.process);
    }
    let kinds = match &table.report.source {
        Source::Summary(summary) if matches!(summary.measure, Measure::Time { .. }) => summary.kinds,
        _ => &[],
    };
    let about = to_script_json(&json!({
        "name": table.report.name,
        "title": table.report.title,
        "tab": table.report.tab,
        "headings": table.headings_for_people(),
        "nameColumn": name_column,
        "timedKinds": Vec::from_iter(kinds.iter().map(|kind| kind.info().label)),
        "allRows": table.len,
    }));
    format!(r#"{{"about":{about},"rows":{}}}"#, rows.finish())
}

/// Text, or a number as people read it with the value to sort it by.
fn cell(table: &Table, row: &Row, column: usize) -> serde_json::Value {
    match &row.cells[column] {
        // A range of the default domain has nothing before its colon.
        Cell::Text(range) if table.headings[column] == "Range" => {
            display_text(range.strip_prefix(':').unwrap_or(range)).into()
        }
        Cell::Text(words) => display_text(words).into(),
        Cell::Command(_) => table.cell_for_people(row, column).into(),
        number => json!({ "text": table.cell_for_people(row, column), "value": number.to_json() }),
    }
}
