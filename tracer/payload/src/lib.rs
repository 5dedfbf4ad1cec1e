//! The code that runs inside targets.
//!
//! The tracer's build script compiles it, with `--cfg in_target`, to a shared object that needs no other library, so
//! it loads under glibc and musl alike. Built by cargo as an ordinary library it exports no symbol, which lets the
//! tracer use [`handoff`] and lets clippy and the unit tests see the rest.
//!
//! Nothing here panics, changes `errno`, or keeps a file descriptor, and only a process that starts CUDA gets a thread.
//! Once a thread has a lane, an event makes no system call and takes no lock.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(in_target), allow(dead_code))]
#![allow(clippy::result_large_err, clippy::large_enum_variant, reason = "there is no heap to box anything in")]

mod arch;
mod clock;
mod config;
mod cuda;
mod detour;
mod elf;
mod emit;
mod environment;
mod fork;
mod gate;
pub mod handoff;
mod hold;
mod hooks;
mod introduction;
mod late;
mod libc;
mod line;
mod link;
mod loader;
mod nvtx;
mod opengl;
mod osrt;
mod spare_stack;
mod stand_ins;
mod startup;
mod store;
mod sys;
mod thread;
mod wait;

pub use arch::{TRAMPOLINE_ALIGNMENT, cpu_ticks, trampoline};

/// The optimiser removes every path to this, and a test checks that it did.
#[cfg(in_target)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    arch::trap()
}
