//! Time in the functions that `--python-functions` chose.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::{Kind, Label};

pub(super) const REPORT: Report = Report {
    name: "python_call_sum",
    title: "Time in each call of the chosen Python functions",
    tab: "Python calls",
    if_empty: "Record with --python-functions 'mypkg.*' to time each call of some Python functions.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary { key: name, ..Summary::of_calls(&[Kind::PythonCall, Kind::PythonSpan]) }),
};

fn name(label: &Label) -> Vec<String> {
    vec![if label.kind == Kind::PythonSpan { format!("{} (whole span)", label.name) } else { label.name.clone() }]
}
