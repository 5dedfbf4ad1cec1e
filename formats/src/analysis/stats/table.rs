use serde_json::Value as Json;

use super::Report;
use crate::{ProcessId, text};

/// Headings and rows.
pub(super) type Contents = (Vec<&'static str>, Vec<Row>);

#[derive(Debug)]
pub struct Table {
    pub report: &'static Report,
    /// As scripts know them, with any unit in brackets at the end.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    /// The one that the row names, in the reports that always name one. A pid may be several.
    pub process: Option<ProcessId>,
    /// Output for people may leave it out, and say so.
    pub is_minor: bool,
    /// How far output for people indents the last cell.
    pub depth: usize,
    /// The cell with a kernel's name, which output for people abbreviates.
    pub kernel_column: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Count(u64),
    /// Such as a pid, whose digits are not grouped.
    Id(u32),
    /// Shown to one decimal place.
    Decimal(f64),
    /// People see these two in the unit that suits, and scripts as plain numbers.
    Nanoseconds(u64),
    Bytes(u64),
    /// A number of bytes, which scripts see in megabytes, exact to the byte.
    Megabytes(f64),
    Text(String),
    Unknown,
}

impl From<Vec<Cell>> for Row {
    fn from(cells: Vec<Cell>) -> Self {
        Self { cells, ..Self::default() }
    }
}

impl Cell {
    pub(super) fn percent(part: f64, whole: f64) -> Self {
        Self::Decimal(if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
    }

    /// Safe for a terminal.
    pub fn for_people(&self) -> String {
        match self {
            Self::Count(number) => text::grouped(*number),
            Self::Id(id) => id.to_string(),
            Self::Decimal(number) => {
                let tenths = (number * 10.0).round() as u64;
                format!("{}.{}", text::grouped(tenths / 10), tenths % 10)
            }
            Self::Nanoseconds(ns) => text::duration(*ns),
            Self::Bytes(count) => text::bytes(*count),
            Self::Megabytes(bytes) => text::bytes(bytes.round() as u64),
            Self::Text(words) => text::printable(words).into_owned(),
            Self::Unknown => "-".to_owned(),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Count(number) | Self::Nanoseconds(number) | Self::Bytes(number) => (*number).into(),
            Self::Id(id) => (*id).into(),
            Self::Decimal(number) => ((number * 10.0).round() / 10.0).into(),
            Self::Megabytes(bytes) => (bytes.round() / 1e6).into(),
            Self::Text(words) => words.as_str().into(),
            Self::Unknown => Json::Null,
        }
    }
}

impl Table {
    /// Without the units that [`Cell::for_people`] spells out.
    pub fn headings_for_people(&self) -> Vec<&'static str> {
        let has_own_unit = |column: usize| {
            self.rows
                .iter()
                .any(|row| matches!(row.cells[column], Cell::Nanoseconds(_) | Cell::Bytes(_) | Cell::Megabytes(_)))
        };
        let shown = |(column, heading): (usize, &&'static str)| match heading.split_once(" (") {
            Some((name, _)) if has_own_unit(column) => name,
            _ => *heading,
        };
        self.headings.iter().enumerate().map(shown).collect()
    }

    /// Text is set flush left, and numbers flush right.
    pub fn is_text(&self, column: usize) -> bool {
        matches!(self.rows.first().map(|row| &row.cells[column]), Some(Cell::Text(_)))
    }
}
