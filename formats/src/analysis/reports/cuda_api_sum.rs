//! Reports on CUDA calls and on the work that GPUs did.

use super::summary::{Measure, Summary, name_if};
use crate::Kind;

pub(super) const CALLS: Summary = Summary {
    classify: |label| name_if(label, &[Kind::CudaRuntime, Kind::CudaDriver]),
    measure: Measure::Time { count: "Num Calls" },
    tail: &["Name"],
    needs_cuda: true,
    names_kernels: false,
};

pub(super) const KERNELS: Summary = Summary {
    classify: |label| name_if(label, &[Kind::Kernel]),
    measure: Measure::Time { count: "Instances" },
    tail: &["Name"],
    needs_cuda: true,
    names_kernels: true,
};

pub(super) const MEMORY_TIME: Summary = Summary {
    classify: |label| name_if(label, &[Kind::Memcpy, Kind::Memset]),
    measure: Measure::Time { count: "Count" },
    tail: &["Operation"],
    needs_cuda: true,
    names_kernels: false,
};

pub(super) const MEMORY_SIZE: Summary = Summary { measure: Measure::Size, ..MEMORY_TIME };
