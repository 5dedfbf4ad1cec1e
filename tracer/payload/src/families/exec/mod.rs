//! Execs and spawns that fail. The tracer hears only of those that succeed.
//!
//! A failure goes into a slot, which the tracer reads when the process exits. So a search along `PATH` takes no ring,
//! no stop and no system call, and its slot vanishes with the program if the search succeeds. Only a failure that is
//! known to be final is reported at once, while its files are still as they were.
//!
//! A vfork child runs all this in its parent's memory, as the thread that forked it.

mod hooks;
mod report;
mod search;
mod slot;
mod spawn;
mod watch;

pub use self::watch::{Request, watch};
use super::Family;
use crate::interpose::libc_hooks::Hooks;

pub struct Exec;

impl Family for Exec {
    fn libc_hooks() -> impl Hooks {
        hooks::all().into_iter().chain(spawn::hooks())
    }
}

/// libc's own function, if `function` is a hook that has taken its place in libc's symbol table.
pub fn behind_hook(function: usize) -> usize {
    hooks::all().into_iter().find(|hook| hook.entry == function).map_or(function, |hook| hook.next() as usize)
}
