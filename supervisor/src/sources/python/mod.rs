//! Reads the stacks of a running CPython from outside, with `process_vm_readv`. The process is never stopped.
//!
//! | Step | Modules |
//! |---|---|
//! | Find the interpreter and its version | `finder`, `modules`, `symbols`, `runtime` |
//! | Know that version's structs | `layout`, `debug_offsets` |
//! | Find a thread's state | `threads` |
//! | Copy its frames, and follow their links | `plan`, `snapshot`, `chunks`, `frame`, `innermost`, `walk` |
//! | Decide whether the copy was torn | `chain`, `validation`, `known_calls`, `name_check` |
//! | Try again if it was | `stack_reader`, `search` |
//! | See whether it is collecting garbage | `collector` |
//! | List asyncio's tasks | `tasks` |
//! | Name frames | `code`, `code_cache`, `lines`, `paths`, `objects` |
//! | Name threads and workers | `dicts`, `thread_names`, `worker_name` |
//!
//! Nothing that is read is trusted: any pointer may be stale, and any length wrong.

mod chain;
mod chunks;
mod code;
mod code_cache;
mod collector;
mod debug_offsets;
mod dicts;
mod finder;
mod frame;
mod innermost;
mod interpreter;
mod known_calls;
mod layout;
mod lines;
mod memory;
mod modules;
mod name_check;
mod objects;
mod paths;
mod plan;
mod runtime;
mod search;
mod snapshot;
mod stack_reader;
mod symbols;
mod tasks;
#[cfg(test)]
mod tests;
mod thread_names;
mod threads;
mod validation;
mod walk;
mod worker_name;

pub use self::finder::{Finder, Found};
pub use self::interpreter::{Interpreter, PythonFrame, PythonStack};
pub use self::memory::ReadError;
pub use self::tasks::Task;
