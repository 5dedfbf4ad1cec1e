//! What a recording holds, how it is stored, and what can be made of it.
//!
//! ```text
//! lane records ─▶ assemble ─▶ file::Writer ─▶ NAME.forkline ─▶ Recording ─▶ analysis, export, viewer
//! ```
//!
//! Each module may use only those to its right: [`viewer`] → [`export`] → [`analysis`] → [`assemble`] →
//! [`file`](mod@file) → [`model`].
//!
//! Times are nanoseconds from the start of the recording. Text is valid UTF-8, but otherwise as the target gave it:
//! pass it through [`model::text`] on the way to a terminal.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod analysis;
pub mod assemble;
pub mod export;
pub mod file;
pub mod model;
pub mod viewer;

pub use analysis::{Pid, Selection};
pub use file::{Damage, OpenError, Recording};
pub use model::{
    Batch, Change, Event, Kind, Label, MAX_TIME, Note, Part, Process, ProcessId, Session, Time, Tree, Value,
};
