//! Runs reports, and holds their results.

use std::io;

use super::query::Query;
use super::report::{Report, Source};
use super::row::{Cell, Row};
use super::summary;
use crate::file::Recording;
use crate::model::text;

/// A table has this many rows at hand. It reads the rest as they are written.
const ROWS_IN_MEMORY: usize = 20_000;
const NANOSECONDS: &str = " (ns)";

type RowIterator<'a> = Box<dyn Iterator<Item = io::Result<Row>> + 'a>;

/// A report's rows, in order.
pub(crate) struct Rows<'a> {
    first: Vec<Row>,
    rest: RowIterator<'a>,
    len: usize,
}

impl<'a> Rows<'a> {
    /// For `len` rows that may be too many for memory.
    pub fn streamed(len: usize, mut rows: impl Iterator<Item = io::Result<Row>> + 'a) -> io::Result<Self> {
        let first = rows.by_ref().take(ROWS_IN_MEMORY).collect::<io::Result<_>>()?;
        Ok(Self { first, rest: Box::new(rows), len })
    }
}

impl FromIterator<Row> for Rows<'_> {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let first = Vec::from_iter(rows);
        Self { len: first.len(), first, rest: Box::new(std::iter::empty()) }
    }
}

impl Default for Rows<'_> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

/// The result of one report.
pub struct Table<'a> {
    /// The report that it comes from.
    pub report: &'static Report,
    /// The columns' headings as scripts know them, with any unit in brackets at the end, in the order that people see.
    pub headings: Vec<&'static str>,
    /// The first rows, which are all of them unless there are tens of thousands. [`Self::into_rows`] has the rest too.
    pub rows: Vec<Row>,
    /// The number of all rows.
    pub len: usize,
    rest: RowIterator<'a>,
}

impl<'a> Table<'a> {
    /// Every row, in order.
    pub fn into_rows(self) -> impl Iterator<Item = io::Result<Row>> {
        self.rows.into_iter().map(Ok).chain(self.rest)
    }

    /// The rows after [`Self::rows`].
    pub(super) fn take_rest(&mut self) -> RowIterator<'a> {
        std::mem::replace(&mut self.rest, Box::new(std::iter::empty()))
    }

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

    /// The headings without the units that [`Self::cell_for_people`] spells out.
    pub(crate) fn headings_for_people(&self) -> Vec<&'static str> {
        let without_unit = |heading: &&'static str| {
            let mut names =
                [NANOSECONDS, " (bytes)", " (MB)"].into_iter().filter_map(|unit| heading.strip_suffix(unit));
            names.next().unwrap_or(heading)
        };
        self.headings.iter().map(without_unit).collect()
    }

    /// A cell in the unit that suits, safe for a terminal.
    pub(crate) fn cell_for_people(&self, row: &Row, column: usize) -> String {
        match (&row.cells[column], self.headings[column].ends_with(NANOSECONDS)) {
            (Cell::Decimal(ns), true) => text::duration(ns.round() as u64),
            (cell, _) => cell.for_people(),
        }
    }

    /// Whether a column has text, which is set flush left. Numbers are set flush right.
    pub(crate) fn is_text(&self, column: usize) -> bool {
        matches!(self.rows.first().map(|row| &row.cells[column]), Some(Cell::Text(_) | Cell::Command(_)))
    }
}

impl Report {
    /// Computes this report's table.
    pub fn run<'a>(&'static self, recording: &'a Recording, query: &Query) -> io::Result<Table<'a>> {
        Ok(run_all(&[self], recording, query)?.remove(0))
    }
}

/// A table for each report. This reads the file fewer times than running them one by one.
pub fn run_all<'a>(reports: &[&'static Report], recording: &'a Recording, query: &Query) -> io::Result<Vec<Table<'a>>> {
    let summaries = reports.iter().filter_map(|report| match &report.source {
        Source::Summary(summary) => Some(summary),
        Source::Custom { .. } => None,
    });
    let mut summary_rows = summary::rows(recording, query, &Vec::from_iter(summaries))?.into_iter();
    let mut tables = Vec::new();
    for &report in reports {
        let Rows { first, rest, len } = match report.source {
            Source::Summary(_) => summary_rows.next().expect("each summary has its rows"),
            Source::Custom { rows, .. } => rows(recording, query)?,
        };
        tables.push(Table { report, headings: report.headings(query), rows: first, len, rest });
    }
    Ok(tables)
}
