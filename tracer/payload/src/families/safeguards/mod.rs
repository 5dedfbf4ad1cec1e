//! Hooks that record no events. They keep the target and forkline from disturbing each other, and name a killer.

mod getenv;
mod kill;
mod mlockall;
mod prctl;
mod ptrace;
mod syscall;

use super::Family;
use crate::interpose::libc_hooks::Hooks;

pub struct Safeguards;

impl Family for Safeguards {
    fn libc_hooks() -> impl Hooks {
        [
            getenv::hook(),
            mlockall::hook(),
            prctl::hook(),
            ptrace::hook(),
            syscall::hook(),
            kill::kill_hook(),
            kill::killpg_hook(),
            kill::tgkill_hook(),
        ]
        .into_iter()
    }

    fn on_attach() {
        // The program may have called `mlockall(MCL_FUTURE)`, which has locked the new mappings.
        mlockall::unlock_own_mappings();
    }
}
