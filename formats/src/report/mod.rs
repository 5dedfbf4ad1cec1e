//! Answers drawn from a recording.

pub mod explain;
pub mod stats;
pub mod tree;
