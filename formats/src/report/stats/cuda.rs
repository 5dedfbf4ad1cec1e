//! Reports on CUDA calls and on the work that GPUs did.

use super::summary::{Measure, Summary};
use crate::{Kind, Label};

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

fn name_if(label: &Label, kinds: &[Kind]) -> Option<Vec<String>> {
    kinds.contains(&label.kind).then(|| vec![label.name.clone()])
}
