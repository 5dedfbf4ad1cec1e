//! The GPUs' time in kernels.

use crate::analysis::stats::summary::{Measure, Summary, by_name};
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "cuda_gpu_kern_sum",
    title: "GPU time in each kernel",
    tab: "Kernels",
    if_empty: "Record with cuda in -t, as by default. `forkline explain` says why a CUDA job has no events.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary {
        kinds: &[Kind::Kernel],
        measure: Measure::Time { count: "Instances" },
        key_columns: &["Name"],
        key: by_name,
    }),
};
