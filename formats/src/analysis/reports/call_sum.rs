//! Time in the functions that `--hook` chose.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "call_sum",
    title: "Time in each hooked function",
    tab: "Hooked calls",
    if_empty: "Record with --hook FUNCTION to time a library's functions.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary::of_calls(&[Kind::HookedCall])),
};
