//! Answers drawn from a recording.

mod coverage;
pub mod explain;
pub mod stats;
pub mod tree;
