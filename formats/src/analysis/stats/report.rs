//! The description of a report, from which the command line and the page take all that they know of it.

use std::io;

use super::query::{GroupBy, PROCESS_COLUMNS, Query, THREAD_COLUMNS};
use super::summary::Summary;
use super::table::Rows;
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
    /// What would give it rows, as a sentence.
    pub(crate) if_empty: &'static str,
    /// The columns that output for people does without where room is short, the least telling first.
    pub(crate) details: &'static [&'static str],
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
    /// Each sampled function or line.
    Samples,
    /// Each event, so that it is made only when it is asked for by name.
    Trace,
}

/// Where a report's columns and rows come from.
#[derive(Debug)]
pub(crate) enum Source {
    /// Statistics of events by name. All such reports share their passes over the file.
    Summary(Summary),
    /// A function of the report's own.
    Custom {
        /// The headings in the order that people see, with any unit in brackets at the end.
        columns: &'static [&'static str],
        /// Those of `columns` that scripts get after all others, since a script may count the columns before them.
        appended: &'static [&'static str],
        owner_columns: OwnerColumns,
        rows: for<'a> fn(&'a Recording, &Query) -> io::Result<Rows<'a>>,
    },
}

/// The columns that `--by` may add at the end of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnerColumns {
    None,
    /// The report is on work that belongs to no thread.
    Process,
    /// Each row names a process anyway.
    Thread,
    All,
}

impl Report {
    pub(super) fn headings(&self, query: &Query) -> Vec<&'static str> {
        let (mut headings, added) = match &self.source {
            Source::Summary(summary) if summary.has_threads() => (summary.headings(), OwnerColumns::All),
            Source::Summary(summary) => (summary.headings(), OwnerColumns::Process),
            Source::Custom { columns, owner_columns, .. } => (columns.to_vec(), *owner_columns),
        };
        if query.by >= GroupBy::Process && matches!(added, OwnerColumns::Process | OwnerColumns::All) {
            headings.extend(PROCESS_COLUMNS);
        }
        if query.is_by_thread() && matches!(added, OwnerColumns::Thread | OwnerColumns::All) {
            headings.extend(THREAD_COLUMNS);
        }
        headings
    }
}
