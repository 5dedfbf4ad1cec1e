//! Time in NVTX ranges, by domain and name.

use crate::analysis::stats::summary::{Measure, Summary};
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::{Kind, Label};

pub(super) const REPORT: Report = Report {
    name: "nvtx_sum",
    title: "Time in each NVTX range",
    tab: "Ranges",
    if_empty: "The job made no NVTX ranges, or -t left out nvtx. --hook times functions without annotations.",
    details: Summary::DETAILS,
    scope: ReportScope::Ranges,
    source: Source::Summary(SUMMARY),
};

pub(super) const SUMMARY: Summary = Summary {
    kinds: &[Kind::PushPop, Kind::StartEnd],
    measure: Measure::Time { count: "Instances" },
    key_columns: &["Style", "Range"],
    key: style_and_name,
};

pub(super) fn style_and_name(label: &Label) -> Vec<String> {
    let style = match label.kind {
        Kind::PythonCall => return vec!["PythonCall".to_owned(), label.name.clone()],
        Kind::PushPop => "PushPop",
        _ => "StartEnd",
    };
    vec![style.to_owned(), format!("{}:{}", label.domain, label.name)]
}
