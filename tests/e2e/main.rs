//! End-to-end tests, in a module for each feature. `tests/run --test e2e cuda::` runs one module.

mod attach;
mod calls;
mod capture;
mod cli;
mod cuda;
mod debuggers;
mod diff;
mod doctor;
mod dump;
mod explain;
mod failed_execs;
mod injection;
mod limits;
mod memory;
mod merge;
mod nvtx;
mod opengl;
mod output;
mod page;
mod process_tree;
mod python;
mod remote;
mod reports;
mod secrets;
mod signals;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod tree;
mod undisturbed;
mod waits;
mod why;
