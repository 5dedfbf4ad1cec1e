//! The report on sampled Python stacks, by line.

use std::io;

use super::python_sum::{APPENDED, COLUMNS, PythonTimes};
use crate::analysis::stats::{OwnerColumns, Query, Report, ReportScope, Row, Source};
use crate::file::Recording;
use crate::model::Frame;

pub(crate) const REPORT: Report = Report {
    name: "python_line_sum",
    title: "Time at each line of Python",
    tab: "Python lines",
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: APPENDED, owner_columns: OwnerColumns::All, rows },
};

/// Output for people has this many of the lines that ran most, as many that waited most, and as many by total.
const TOP_LINES: usize = 5;

fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let mut lines = PythonTimes::default();
    for process in query.selection.processes(recording) {
        lines.add_samples(recording, query, process, Frame::name_with_line)?;
    }
    Ok(lines.into_rows(recording, TOP_LINES))
}
