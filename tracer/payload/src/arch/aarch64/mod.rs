//! aarch64. The folder for x86-64 says what each item is for, and the comments here say what differs.
//!
//! x16 and x17 are free at any call through the loader, and a branch through them suits every landing pad. The payload
//! is not marked for branch protection, so its own code needs no pads.

mod cpu;
mod elf;
mod entries;
mod exports;
mod libraries;
#[cfg(in_target)]
mod mem;
mod patch;
mod syscalls;
mod thunks;
mod tls;
mod trampoline;

pub use self::cpu::*;
pub use self::elf::*;
pub(crate) use self::entries::*;
pub(crate) use self::exports::*;
pub use self::libraries::*;
pub use self::patch::*;
pub use self::syscalls::*;
pub use self::thunks::*;
pub use self::tls::*;
pub(crate) use self::trampoline::*;
