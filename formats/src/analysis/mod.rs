//! Answers drawn from a recording: the summary reports, the findings, and the text of `explain` and `tree`.

pub(crate) mod call_tree;
pub(crate) mod code;
mod coverage;
pub mod crash;
pub mod diff;
mod event_loops;
pub mod explain;
pub mod findings;
mod gpu;
pub mod hottest;
pub(crate) mod idle_helpers;
pub(crate) mod kernel_name;
pub(crate) mod launches;
mod memory;
pub mod overview;
mod parallelism;
mod path;
pub(crate) mod profile;
pub mod reports;
pub(crate) mod sample_events;
mod selection;
mod signals;
pub mod stats;
pub mod tree;
pub(crate) mod waits;
pub mod why;

pub use self::selection::{Pid, Selection};
