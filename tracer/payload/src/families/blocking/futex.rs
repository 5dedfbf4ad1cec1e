//! Futex waits. Rust, C++20 and Abseil build their locks on `syscall(SYS_futex, ...)`.

use forkline_wire::osrt::{self, FUNCTIONS, Function};

use super::timing;
use crate::arch::nr;
use crate::runtime::config;

const ID: usize = osrt::id_of("futex");
const FUTEX: &Function = &FUNCTIONS[ID];
/// `FUTEX_WAIT`, `FUTEX_LOCK_PI`, `FUTEX_WAIT_BITSET`, `FUTEX_WAIT_REQUEUE_PI` and `FUTEX_LOCK_PI2`
const WAITS: [usize; 5] = [0, 6, 9, 11, 13];
/// Leaves out an operation's flags.
const COMMAND_MASK: usize = 0x7f;

/// Whether this system call is a futex wait that is to be timed. `operation` is its second argument.
pub fn is_futex_wait(number: usize, operation: usize) -> bool {
    let waits = match number {
        nr::FUTEX => WAITS.contains(&(operation & COMMAND_MASK)),
        _ => [nr::FUTEX_WAITV, nr::FUTEX_WAIT].contains(&number),
    };
    waits && config::get().osrt
}

#[inline(always)]
pub fn time_futex_wait(call: impl FnOnce() -> isize) -> isize {
    timing::time(ID, FUTEX.blocks, call)
}
