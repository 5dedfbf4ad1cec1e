//! Sees the restrictions that a target puts on itself, so that the payload never trips one.
//!
//! It keeps a copy of each seccomp filter, and so a forked child knows exactly which calls are safe.

use super::Untimed;
use crate::arch::nr;
use crate::link::Link;
use crate::sys::filters::{self, Program};
use crate::thread::Thread;

const PR_SET_SECCOMP: u32 = 22;
const PR_SET_TSC: u32 = 26;
const PR_TSC_SIGSEGV: usize = 2;

enum Restriction {
    /// Also turns off the CPU's counter for the thread.
    Strict,
    Filter(*const Program),
    ClockDenied(bool),
}

#[cfg_attr(in_target, unsafe(no_mangle))]
pub unsafe extern "C" fn prctl(option: usize, a: usize, b: usize, c: usize, d: usize) -> i32 {
    // SAFETY: it is the target's own call, and returns an `int`.
    unsafe {
        watch(nr::PRCTL, [option, a, b], || Untimed::Prctl.next()(option, a, b, c, d, 0, 0) as i32 as isize) as i32
    }
}

/// # Safety
/// `call` makes the `prctl` or `seccomp` call whose number and first arguments these are.
pub unsafe fn watch(number: usize, [operation, mode, program]: [usize; 3], call: impl Fn() -> isize) -> isize {
    let restriction = match (number, operation as u32, mode) {
        (nr::PRCTL, PR_SET_SECCOMP, 1) | (nr::SECCOMP, 0, _) => Some(Restriction::Strict),
        (nr::PRCTL, PR_SET_SECCOMP, 2) | (nr::SECCOMP, 1, _) if program != 0 => Some(Restriction::Filter(program as _)),
        (nr::PRCTL, PR_SET_TSC, mode) => Some(Restriction::ClockDenied(mode == PR_TSC_SIGSEGV)),
        _ => None,
    };
    if let Some(Restriction::Filter(_)) = restriction {
        Link::get();
    }
    let result = call();
    match restriction.filter(|_| result >= 0) {
        // SAFETY: the kernel has just read the same program.
        Some(Restriction::Filter(program)) => unsafe { filters::remember(&program.read_unaligned()) },
        Some(Restriction::Strict) => {
            Thread::current().deny_clock(true);
            filters::forbid_everything();
        }
        Some(Restriction::ClockDenied(denied)) => Thread::current().deny_clock(denied),
        None => {}
    }
    result
}
