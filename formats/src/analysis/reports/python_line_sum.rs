//! The report on sampled Python stacks, by line.

use std::io;

use super::python_sum::{APPENDED, COLUMNS, DETAILS, PythonTimes};
use crate::analysis::stats::{OwnerColumns, Query, Report, ReportScope, Rows, Source};
use crate::file::Recording;
use crate::model::Frame;

pub(crate) const REPORT: Report = Report {
    name: "python_line_sum",
    title: "Time at each line of Python",
    tab: "Python lines",
    if_empty: "Record a Python program without --python-sampling=false or -t none.",
    details: DETAILS,
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: APPENDED, owner_columns: OwnerColumns::All, rows },
};

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut lines = PythonTimes::default();
    for process in query.selection.processes(recording) {
        lines.add_samples(recording, query, process, Frame::name_with_line)?;
    }
    Ok(lines.into_rows(recording))
}
