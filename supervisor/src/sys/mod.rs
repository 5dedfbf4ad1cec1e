//! The supervisor's own process: its clock, threads, memory, inherited state and exit.

pub mod address_space;
mod allocator;
pub mod clock;
pub mod exit;
pub mod frame;
pub mod inherited;
pub mod shared_memory;
pub mod thread;
