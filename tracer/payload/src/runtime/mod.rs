//! What every hook stands on: the process's ring, each thread's lanes, the gate and the clock.
//!
//! A static that every program writes as it loads is placed in .data. The loader has dirtied that page already, while a
//! write to .bss would cost each program in the tree another page fault.

pub mod abi;
pub mod arena;
mod backpressure;
pub mod clock;
pub mod config;
pub mod descriptors;
pub mod emit;
pub mod environment;
pub mod fork;
pub mod gate;
pub mod identity;
mod lane_guard;
pub mod links;
pub mod mailbox;
pub mod process;
mod process_info;
pub mod ring;
mod spare_stack;
pub mod startup;
pub mod store;
pub mod thread;
pub mod tid;
pub mod window;
