//! What a recording holds, how it is stored, and what can be made of it.
//!
//! ```text
//! lane records ─▶ assemble ─▶ file::Writer ─▶ NAME.forkline ─▶ Recording ─▶ report, export
//! ```
//!
//! Times are nanoseconds from the start of the recording. Text is valid UTF-8, but otherwise as the target gave it:
//! pass it through [`text`] on the way to a terminal.

#![forbid(unsafe_code)]

pub mod assemble;
mod call_tree;
pub mod capture;
pub mod cuda;
mod demangle;
mod event;
pub mod export;
pub mod file;
pub mod findings;
mod handoff;
mod kernel_name;
mod launches;
pub mod merge;
mod note;
pub mod opengl;
mod part;
pub mod privacy;
pub mod process;
pub mod python;
mod recording;
pub mod report;
mod retime;
mod selection;
mod session;
pub mod text;
mod tree;

pub use event::{Batch, Event, Kind, Label, Value};
pub use note::{Change, Note};
pub use part::Part;
pub use process::{Process, ProcessId};
pub use recording::{Damage, OpenError, Progress, Recording};
pub use selection::{Pid, Selection};
pub use session::Session;
pub use tree::Tree;

/// Nanoseconds from the start of the recording.
pub type Time = u64;

/// No time in a recording is later than this, about 146 years, so sums and signed types cannot overflow on one.
pub const MAX_TIME: Time = 1 << 62;
