//! The main job, end to end: trees of each kind, all of NVTX, the command line, and the ways to install and run.

#[path = "../support/mod.rs"]
mod support;

mod trees;
