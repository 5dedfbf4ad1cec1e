//! Summary tables. A hook family adds its own with one entry in [`REPORTS`].

mod critical_path;
mod durations;
mod median;
mod nvtx;
mod processes;
mod render;
mod table;

use std::io;

pub use self::render::{write_columns, write_csv, write_json};
pub use self::table::{Cell, Row, Table};
use crate::{Recording, Selection};

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// An event or a process that overlaps the window counts whole, as it does in an export.
    pub selection: Selection,
    /// Keeps processes apart, in the reports that would add them up.
    pub by_process: bool,
}

#[derive(Debug)]
pub struct Report {
    pub name: &'static str,
    pub title: &'static str,
    rows: fn(&Recording, &Query) -> io::Result<table::Contents>,
}

pub const REPORTS: &[Report] = &[
    Report { name: "nvtx_sum", title: "Time in each NVTX range", rows: nvtx::summary },
    Report {
        name: "nvtx_stragglers",
        title: "Ranges that take one process much longer than the others",
        rows: nvtx::stragglers,
    },
    Report { name: "process_sum", title: "Time and memory of each program", rows: processes::summary },
    Report { name: "critical_path", title: "The chain of processes that set the wall time", rows: critical_path::path },
];

impl Report {
    pub fn find(name: &str) -> Option<&'static Self> {
        REPORTS.iter().find(|report| report.name == name)
    }

    pub fn run(&'static self, recording: &Recording, query: &Query) -> io::Result<Table> {
        let (headings, rows) = (self.rows)(recording, query)?;
        Ok(Table { report: self, headings, rows })
    }
}

/// Every report that has any rows.
pub fn all_with_data(recording: &Recording, query: &Query) -> io::Result<Vec<Table>> {
    let tables = REPORTS.iter().map(|report| report.run(recording, query));
    tables.filter(|table| table.as_ref().map_or(true, |table| !table.rows.is_empty())).collect()
}
