//! x86-64, and the 32-bit programs that run on it.

mod abi;
pub mod dwarf;
mod execute;
mod function_call;
mod instructions;
mod registers;
mod signal_frame;
mod syscalls;
mod trampoline;

pub use self::abi::*;
pub use self::execute::*;
pub use self::function_call::*;
pub use self::instructions::*;
pub use self::registers::*;
pub use self::signal_frame::*;
pub use self::syscalls::*;
pub use self::trampoline::*;
