//! The target cannot tell that it is being recorded, and any ending leaves a good recording.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod endings;
mod inheritance;
mod job_control;
mod outliving;
mod restrictions;
mod signals;
mod stand_ins;
mod storage;
mod terminal;
mod titles;
