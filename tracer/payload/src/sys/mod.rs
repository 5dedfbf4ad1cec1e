//! The kernel and the target's libc.
//!
//! The payload's own system calls bypass libc, so they leave `errno` alone and are no cancellation points. Each is
//! first checked against the seccomp filters that the target is known to have.

mod bpf;
mod call;
pub mod descriptor;
mod file;
pub mod fixed_string;
pub mod libc;
mod memory;
mod mlock;
mod process;
pub mod seccomp;
mod threads;

pub use self::file::*;
pub use self::memory::*;
pub use self::mlock::*;
pub use self::process::*;
pub use self::threads::*;
