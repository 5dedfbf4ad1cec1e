//! aarch64. The folder for x86-64 says what each item is for, and the comments here say what differs.
//!
//! A 32-bit ARM program is followed, but none of its registers is ever written.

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
