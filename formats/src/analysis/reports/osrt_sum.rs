//! Time in the libc calls that blocked for longer than the threshold.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "osrt_sum",
    title: "Time in blocking calls",
    tab: "Blocking calls",
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary::of_calls(&[Kind::BlockingCall])),
};
