//! The rows and cells of a report.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::file::Recording;
use crate::model::{Image, Process, ProcessId, Program, text};

/// One row of a table.
#[derive(Debug, Default)]
pub struct Row {
    /// A cell for each heading.
    pub cells: Vec<Cell>,
    /// The process that the row is about, in the reports that always name one. Its pid alone may be ambiguous.
    pub process: Option<ProcessId>,
    /// Whether output for people may leave the row out, and say so.
    pub is_minor: bool,
    /// Output for people has the heaviest of the other rows, or of equal ones the first.
    pub weight: u64,
    /// Whether it is about code that the user did not write, which output for people puts last.
    pub is_library: bool,
    /// Whether the row only completes its table. A table of such rows is shown only to someone who asks for it.
    pub is_incidental: bool,
    /// How far output for people indents the last cell.
    pub depth: usize,
    /// The cell with a kernel's name, which output for people abbreviates.
    pub kernel_column: Option<usize>,
}

/// A value in a table, whose type decides how it is shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// A whole number, with its digits grouped for people.
    Count(u64),
    /// A number such as a pid, whose digits are not grouped.
    Id(u32),
    /// A number that is shown to one decimal place.
    Decimal(f64),
    /// A duration. People see it in the unit that suits, and scripts as a plain number.
    Nanoseconds(u64),
    /// A size. People see it in the unit that suits, and scripts as a plain number.
    Bytes(u64),
    /// A number of bytes, which scripts see in megabytes, exact to the byte.
    Megabytes(f64),
    /// Text from the target, not yet escaped.
    Text(String),
    /// A process's command. People see its label, and scripts all of it.
    Command(Box<Command>),
    /// A value that the recording lacks.
    Unknown,
}

/// A command, which is spelled out only when it is written, since many rows may have the same long one.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    label: String,
    /// The host and the rank, and the title if there is one.
    start: String,
    /// `None` if a title has taken its place.
    program: Option<Arc<Program>>,
}

impl Command {
    pub(super) fn whole(&self) -> String {
        self.start.clone() + &self.program.as_ref().map(|program| program.command_line()).unwrap_or_default()
    }
}

impl From<Vec<Cell>> for Row {
    fn from(cells: Vec<Cell>) -> Self {
        Self { cells, ..Self::default() }
    }
}

/// For each row's measures, whether the row is minor: it is not among the `top` rows by any one of them.
pub(crate) fn outside_the_top<const N: usize>(measures: &[[u64; N]], top: usize) -> Vec<bool> {
    let mut is_minor = vec![true; measures.len()];
    for column in 0..N {
        let mut ranked = Vec::from_iter(measures.iter().map(|row| row[column]).enumerate().filter(|&(_, it)| it > 0));
        ranked.sort_by_key(|&(_, measure)| Reverse(measure));
        for &(row, _) in ranked.iter().take(top) {
            is_minor[row] = false;
        }
    }
    is_minor
}

impl Cell {
    pub(crate) fn percent(part: f64, whole: f64) -> Self {
        Self::Decimal(if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
    }

    /// The command of one of a process's programs, if it has one.
    pub(crate) fn command(recording: &Recording, process: &Process, image: Option<&Image>, label: String) -> Self {
        let is_last = image.is_none_or(|image| process.images.last().is_some_and(|last| std::ptr::eq(last, image)));
        let title = process.title.as_deref().filter(|_| is_last).or(image.is_none().then_some("?"));
        let program = image.filter(|_| title.is_none()).map(|image| image.program.clone());
        let start = recording.host_and_rank(process) + title.unwrap_or_default();
        Self::Command(Box::new(Command { label, start, program }))
    }

    /// The cell as people read it, safe for a terminal.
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
            Self::Command(command) => text::printable(&command.label).into_owned(),
            Self::Unknown => "-".to_owned(),
        }
    }

    /// The cell as scripts read it.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Count(number) | Self::Nanoseconds(number) | Self::Bytes(number) => (*number).into(),
            Self::Id(id) => (*id).into(),
            Self::Decimal(number) => ((number * 10.0).round() / 10.0).into(),
            Self::Megabytes(bytes) => (bytes.round() / 1e6).into(),
            Self::Text(words) => words.as_str().into(),
            Self::Command(command) => command.whole().into(),
            Self::Unknown => Json::Null,
        }
    }
}
