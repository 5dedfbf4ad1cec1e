//! The supervisor's own process: its clock, threads, memory and inherited state.

pub mod address_space;
mod allocator;
pub mod clock;
pub mod inherited;
pub mod shared_memory;
pub mod thread;
