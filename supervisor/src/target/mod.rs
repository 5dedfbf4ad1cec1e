//! The two ways to come by a tree: launching a command, and attaching to processes that are running already.
//!
//! The tracer runs on the main thread, and the recorder on another. [`dump`] reads a tree once, and needs neither.

pub mod attach;
pub mod dump;
mod failed_exec;
pub mod launch;
mod observer;
mod robust_list;
mod setup;

pub use self::setup::{RecordOptions, new_session};
