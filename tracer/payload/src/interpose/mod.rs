//! Ways to get between a caller and a function.
//!
//! | Module | Catches calls by |
//! |---|---|
//! | [`libc_hooks`] | Exporting the function's name from the preloaded payload |
//! | [`rebind`] | Changing a loaded library's symbol table, and the slots that are bound to it |
//! | [`detour`] | Writing a jump over the function's first instruction |
//!
//! [`thunks`] makes a replacement that records any function's calls. [`elf`] and [`loader`] find the functions.

pub mod detour;
pub mod elf;
pub mod libc_hooks;
pub mod loader;
pub mod rebind;
pub mod thunks;
