//! Time in the libc calls that blocked for longer than the threshold.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "osrt_sum",
    title: "Time in blocking calls",
    tab: "Blocking calls",
    if_empty: "Record with osrt in -t, as by default, or with a lower --osrt-threshold.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary::of_calls(&[Kind::BlockingCall])),
};
