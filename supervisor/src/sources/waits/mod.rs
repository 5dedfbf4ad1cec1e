//! What blocked threads wait on and who could end their waits, read from outside with no stop.
//!
//! [`thread`] reads one thread's wait, for the sampler of stacks too. [`graph`] joins the waits of a tree, and finds
//! deadlocks. [`source`] notes those in a recording, along with each process's pipes and sockets.

mod graph;
mod link_table;
mod sockets;
mod source;
pub(super) mod thread;

pub use self::graph::{ThreadWait, WaitGraph, own_channels};
pub use self::link_table::LinkTable;
pub use self::source::{WaitOptions, describe_channel, start};
