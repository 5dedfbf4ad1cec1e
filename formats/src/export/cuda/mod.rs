//! CUDA events as the trace viewers' formats show them, so that those agree: their tracks, arguments and arrows.

mod args;
mod arrows;
mod tracks;

pub(super) use self::args::{Arg, args};
pub(super) use self::arrows::{Arrows, Slice};
pub(super) use self::tracks::{Lanes, Track};
