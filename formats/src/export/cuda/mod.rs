//! The tracks, arguments and arrows of CUDA events, shared so that the exporters for trace viewers agree.

mod args;
mod arrows;
mod tracks;

pub(super) use self::args::{Arg, args};
pub(super) use self::arrows::{Arrows, Slice};
pub(super) use self::tracks::{Lanes, Track};
