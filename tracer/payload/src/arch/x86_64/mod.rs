//! x86-64.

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
