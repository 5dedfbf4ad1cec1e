//! Reads the stacks of a running CPython from outside, with `process_vm_readv`. The process is never stopped.
//!
//! | Step | Modules |
//! |---|---|
//! | Find the interpreter and its version | `finder`, `modules`, `symbols`, `symbol_table`, `runtime` |
//! | Know that version's structs | `layout`, `debug_offsets` |
//! | Find a thread's state | `threads` |
//! | Copy its frames, and follow their links | `plan`, `snapshot`, `frame`, `innermost`, `walk` |
//! | Decide whether the copy was torn | `chain`, `judge`, `known_calls`, `mentions` |
//! | Try again if it was | `stack_reader`, `search` |
//! | Name frames and threads | `code`, `code_cache`, `lines`, `paths`, `objects`, `dicts`, `thread_names` |
//!
//! Nothing that is read is trusted: any pointer may be stale, and any length wrong.

mod chain;
mod code;
mod code_cache;
mod debug_offsets;
mod dicts;
mod finder;
mod frame;
mod innermost;
mod interpreter;
mod judge;
mod known_calls;
mod layout;
mod lines;
mod memory;
mod mentions;
mod modules;
mod objects;
mod paths;
mod plan;
mod runtime;
mod search;
mod snapshot;
mod stack_reader;
mod symbol_table;
mod symbols;
#[cfg(test)]
mod tests;
mod thread_names;
mod threads;
mod walk;

pub use self::finder::Finder;
pub use self::interpreter::{Interpreter, PythonFrame, PythonStack};
pub use self::memory::ReadError;
