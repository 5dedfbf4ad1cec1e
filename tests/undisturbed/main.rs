//! The target cannot tell that it is being recorded, and any ending leaves a good recording.

#[path = "../support/mod.rs"]
mod support;

mod endings;
mod inheritance;
mod job_control;
mod signals;
mod storage;
mod terminal;
