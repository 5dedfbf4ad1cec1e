//! The CPU's time in calls to the CUDA runtime and driver.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "cuda_api_sum",
    title: "Time in each CUDA call",
    tab: "CUDA calls",
    if_empty: "Record with cuda in -t, as by default. `forkline explain` says why a CUDA job has no events.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary::of_calls(&[Kind::CudaRuntime, Kind::CudaDriver])),
};
