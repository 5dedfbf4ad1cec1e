//! The live processes, and what the recording is to say of them.

pub mod describe;
mod exit_watch;
pub mod failed_execs;
pub mod identity;
mod oom;
pub mod senders;
mod table;
mod thread_ids;
pub mod traced;
pub mod untraced;
mod untraced_set;

pub use self::table::{LiveProcess, ProcessTable};
pub use self::thread_ids::ThreadIds;
