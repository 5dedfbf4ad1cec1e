//! The GPUs' time in copies and memsets, by direction.

use crate::analysis::stats::summary::{Measure, Summary, by_name};
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "cuda_gpu_mem_time_sum",
    title: "GPU time in copies and memsets",
    tab: "Copy time",
    if_empty: "Record with cuda in -t, as by default. `forkline explain` says why a CUDA job has no events.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary {
        kinds: &[Kind::Memcpy, Kind::Memset],
        measure: Measure::Time { count: "Count" },
        key_columns: &["Operation"],
        key: by_name,
    }),
};
