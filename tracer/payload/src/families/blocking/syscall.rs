//! Calls through libc's `syscall`. Rust, C++20 and Abseil build their locks on its futexes, and libuv closes with it.

use forkline_wire::action::Action;
use forkline_wire::osrt::{self, Blocks};

use super::call::Call;
use super::{timing, waits};
use crate::arch::nr;
use crate::runtime::config;

const ID: usize = osrt::id_of("futex");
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
pub fn time_futex_wait(number: usize, [address, operation]: [usize; 2], make: impl FnOnce() -> isize) -> isize {
    let address = if number == nr::FUTEX_WAITV { 0 } else { address };
    let operation = if number == nr::FUTEX { operation } else { 0 };
    // SAFETY: nothing reads through a futex's arguments.
    let call = unsafe { Call::new(Action::Futex, [address, operation, 0, 0, 0, 0]) };
    timing::run(ID, Blocks::InSyscall, true, call, make)
}

/// Takes note of any other system call, given its first arguments.
#[inline(always)]
pub fn before_syscall(number: usize, [a, b, c]: [usize; 3]) {
    match number {
        // Every other operation wakes.
        nr::FUTEX => waits::note_futex_wake(a, b),
        nr::CLOSE => waits::close(a as i32),
        nr::DUP2 | nr::DUP3 if a != b => waits::close(b as i32),
        nr::CLOSE_RANGE => waits::close_range(a as u32..=b as u32, c as u32),
        _ => {}
    }
}
