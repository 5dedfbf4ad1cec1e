//! Answers drawn from a recording.

pub mod tree;
