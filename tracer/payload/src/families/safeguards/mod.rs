//! Hooks that record nothing. They keep the target and forkline from disturbing each other.

mod getenv;
mod mlockall;
mod prctl;
mod ptrace;
mod syscall;

use super::Family;
use crate::interpose::libc_hooks::Hooks;

pub struct Safeguards;

impl Family for Safeguards {
    fn libc_hooks() -> impl Hooks {
        [getenv::hook(), mlockall::hook(), prctl::hook(), ptrace::hook(), syscall::hook()].into_iter()
    }

    fn on_attach() {
        // The program may have called `mlockall(MCL_FUTURE)`, which has locked the new mappings.
        mlockall::unlock_own_mappings();
    }
}
