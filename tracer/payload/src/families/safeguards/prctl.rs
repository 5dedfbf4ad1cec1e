//! Sees the restrictions that a target puts on itself, so that the payload never trips one.
//!
//! The payload keeps a copy of each seccomp filter, so a forked child knows exactly which calls are safe.

use crate::arch::{self, nr};
use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::ring::RingHandle;
use crate::runtime::thread::Thread;
use crate::sys::seccomp::{self, Program};

const PR_SET_SECCOMP: u32 = 22;
const SECCOMP_MODE_STRICT: usize = 1;
const SECCOMP_MODE_FILTER: usize = 2;
const SECCOMP_SET_MODE_STRICT: u32 = 0;
const SECCOMP_SET_MODE_FILTER: u32 = 1;

enum Restriction {
    /// Strict seccomp, which also turns off the CPU's counter for the thread.
    Strict,
    Filter(*const Program),
    ClockDenied(bool),
}

#[inline(always)]
pub fn hook() -> LibcHook {
    libc_hook!("prctl" => prctl)
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn prctl(option: usize, a: usize, b: usize, c: usize, d: usize) -> i32 {
    // SAFETY: the target's own arguments are passed on unchanged, and `prctl` returns an `int`.
    unsafe { intercept(nr::PRCTL, [option, a, b], || hook().next()(option, a, b, c, d, 0, 0) as i32 as isize) as i32 }
}

/// # Safety
/// `call` makes the `prctl` or `seccomp` call whose number and first arguments these are.
pub unsafe fn intercept(number: usize, [operation, mode, program]: [usize; 3], call: impl Fn() -> isize) -> isize {
    let restriction = match (number, operation as u32, mode) {
        (nr::PRCTL, PR_SET_SECCOMP, SECCOMP_MODE_STRICT) | (nr::SECCOMP, SECCOMP_SET_MODE_STRICT, _) => {
            Some(Restriction::Strict)
        }
        (nr::PRCTL, PR_SET_SECCOMP, SECCOMP_MODE_FILTER) | (nr::SECCOMP, SECCOMP_SET_MODE_FILTER, _)
            if program != 0 =>
        {
            Some(Restriction::Filter(program as _))
        }
        (nr::PRCTL, option, value) => arch::prctl_denies_counter(option, value).map(Restriction::ClockDenied),
        _ => None,
    };
    if let Some(Restriction::Filter(_)) = restriction {
        // The filter may forbid the calls that get a ring.
        RingHandle::get();
    }
    let result = call();
    match restriction.filter(|_| result >= 0) {
        // SAFETY: the kernel has just read the same program.
        Some(Restriction::Filter(program)) => unsafe { seccomp::remember(&program.read_unaligned()) },
        Some(Restriction::Strict) => {
            Thread::current().deny_clock(true);
            seccomp::forbid_everything();
        }
        Some(Restriction::ClockDenied(denied)) => Thread::current().deny_clock(denied),
        None => {}
    }
    result
}
