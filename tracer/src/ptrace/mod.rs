//! Operations on one tracee. Nothing here knows of the process tree.

pub mod attach_error;
pub mod denial;
mod memory;
pub mod remote_syscalls;
pub mod restart;
pub mod stop;
pub mod tracee;
pub mod trampoline;
