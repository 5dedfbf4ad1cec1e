//! Reports on the calls that the hooks timed.

use super::summary::{Measure, Summary, name_if};
use crate::Kind;

pub(super) const BLOCKING: Summary = Summary {
    classify: |label| name_if(label, &[Kind::BlockingCall]),
    measure: Measure::Time { count: "Num Calls" },
    tail: &["Name"],
    needs_cuda: false,
    names_kernels: false,
};

pub(super) const HOOKED: Summary = Summary { classify: |label| name_if(label, &[Kind::HookedCall]), ..BLOCKING };
pub(super) const OPENGL: Summary = Summary { classify: |label| name_if(label, &[Kind::GlCall]), ..BLOCKING };
