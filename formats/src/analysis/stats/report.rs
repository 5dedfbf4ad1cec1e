//! The description of a report, from which the command line and the page take all that they know of it.

use std::io;

use super::query::{PROCESS_COLUMNS, Query};
use super::row::Row;
use super::summary::Summary;
use crate::file::Recording;

/// One report of `forkline stats`.
#[derive(Debug)]
pub struct Report {
    /// What `--report` calls it.
    pub name: &'static str,
    /// The line above its table, which is also its help.
    pub title: &'static str,
    /// The name of its tab on the page.
    pub(crate) tab: &'static str,
    pub(crate) scope: ReportScope,
    pub(crate) source: Source,
}

/// What a report keeps a group for, which decides how much memory it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReportScope {
    /// Each process or program, whatever events it has.
    Processes,
    /// Each name of an NVTX range.
    Ranges,
    /// Each name of an NVTX range in each process.
    RangesByProcess,
    /// Each name of a call, a frame or a GPU operation.
    OtherEvents,
}

/// Where a report's columns and rows come from.
#[derive(Debug)]
pub(crate) enum Source {
    /// Statistics of events by name. All such reports share their passes over the file.
    Summary(Summary),
    /// A function of the report's own.
    Custom {
        /// The headings, with any unit in brackets at the end.
        columns: &'static [&'static str],
        /// Whether its rows end with [`process_cells`](super::query::process_cells) under `--by process`.
        adds_process_columns: bool,
        rows: fn(&Recording, &Query) -> io::Result<Vec<Row>>,
    },
}

impl Report {
    pub(super) fn headings(&self, query: &Query) -> Vec<&'static str> {
        let (mut headings, adds_process_columns) = match &self.source {
            Source::Summary(summary) => (summary.headings(), true),
            Source::Custom { columns, adds_process_columns, .. } => (columns.to_vec(), *adds_process_columns),
        };
        if adds_process_columns && query.by_process {
            headings.extend(PROCESS_COLUMNS);
        }
        headings
    }
}
