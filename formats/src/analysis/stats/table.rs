//! Runs reports, and holds their results.

use std::io;

use super::query::Query;
use super::report::{Report, Source};
use super::row::{Cell, Row};
use super::summary;
use crate::file::Recording;

/// The result of one report.
#[derive(Debug)]
pub struct Table {
    /// The report that it comes from.
    pub report: &'static Report,
    /// The columns' headings as scripts know them, with any unit in brackets at the end, in the order that people see.
    pub headings: Vec<&'static str>,
    /// The rows, in the order in which to show them.
    pub rows: Vec<Row>,
}

impl Table {
    /// Whether it is worth showing to someone who did not ask for it.
    pub(crate) fn has_data(&self) -> bool {
        self.rows.iter().any(|row| !row.is_incidental)
    }

    /// The indexes of the columns, in the order that scripts get them.
    pub(super) fn columns_for_scripts(&self) -> Vec<usize> {
        let mut columns = Vec::from_iter(0..self.headings.len());
        if let Source::Custom { appended, .. } = self.report.source {
            columns.sort_by_key(|&column| appended.contains(&self.headings[column]));
        }
        columns
    }

    /// The headings without the units that [`Cell::for_people`] spells out.
    pub(crate) fn headings_for_people(&self) -> Vec<&'static str> {
        let has_own_unit = |column: usize| {
            let mut cells = self.rows.iter().map(|row| &row.cells[column]);
            cells.any(|cell| matches!(cell, Cell::Nanoseconds(_) | Cell::Bytes(_) | Cell::Megabytes(_)))
        };
        let shown = |(column, heading): (usize, &&'static str)| match heading.split_once(" (") {
            Some((name, _)) if has_own_unit(column) => name,
            _ => *heading,
        };
        self.headings.iter().enumerate().map(shown).collect()
    }

    /// Whether a column has text, which is set flush left. Numbers are set flush right.
    pub(crate) fn is_text(&self, column: usize) -> bool {
        matches!(self.rows.first().map(|row| &row.cells[column]), Some(Cell::Text(_)))
    }
}

impl Report {
    /// Computes this report's table.
    pub fn run(&'static self, recording: &Recording, query: &Query) -> io::Result<Table> {
        Ok(run_all(&[self], recording, query)?.remove(0))
    }
}

/// A table for each report. This reads the file fewer times than running them one by one.
pub fn run_all(reports: &[&'static Report], recording: &Recording, query: &Query) -> io::Result<Vec<Table>> {
    let summaries = reports.iter().filter_map(|report| match &report.source {
        Source::Summary(summary) => Some(summary),
        Source::Custom { .. } => None,
    });
    let mut summary_rows = summary::rows(recording, query, &Vec::from_iter(summaries))?.into_iter();
    let mut tables = Vec::new();
    for &report in reports {
        let rows = match report.source {
            Source::Summary(_) => summary_rows.next().expect("each summary has its rows"),
            Source::Custom { rows, .. } => rows(recording, query)?,
        };
        tables.push(Table { report, headings: report.headings(query), rows });
    }
    Ok(tables)
}
