//! The main job, end to end: trees of each kind, all of NVTX, the command line, and the places where it has to run.

#[path = "../support/mod.rs"]
mod support;

mod command_line;
mod containers;
mod crowds;
mod extensions;
mod full_ring;
mod nvtx;
mod python;
mod removed_output;
mod secrets;
mod trees;
mod unfinished;
