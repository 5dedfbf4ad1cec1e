//! Answers drawn from a recording.

pub mod explain;
pub mod tree;
