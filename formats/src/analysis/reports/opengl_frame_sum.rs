//! The report on OpenGL frames and debug groups.

use super::summary::{Measure, Summary};
use crate::{Kind, Label};

pub(super) const FRAMES: Summary = Summary {
    classify,
    measure: Measure::Time { count: "Instances" },
    tail: &["Side", "Kind", "Name"],
    needs_cuda: false,
    names_kernels: false,
};

fn classify(label: &Label) -> Option<Vec<String>> {
    let (side, kind) = match label.kind {
        Kind::GlFrame => ("CPU", "Frame"),
        Kind::GlGroup => ("CPU", "Group"),
        Kind::GlGpuFrame => ("GPU", "Frame"),
        Kind::GlGpuGroup => ("GPU", "Group"),
        _ => return None,
    };
    Some(vec![side.to_owned(), kind.to_owned(), label.name.clone()])
}
