//! Keeps the payload's system calls from tripping a filter that the target installs.
//!
//! The hooks here get the process its ring while they still can, and keep a copy of each filter, so that a forked
//! child knows exactly which calls are safe.

use crate::arch::{self, nr};
use crate::libc;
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
pub unsafe extern "C" fn prctl(option: i32, a: usize, b: usize, c: usize, d: usize) -> i32 {
    // SAFETY: it is the target's own call.
    libc::to_libc_result(unsafe { watch(nr::PRCTL, [option as usize, a, b, c, d, 0]) }) as i32
}

/// Makes a `prctl` or `seccomp` call for the target.
///
/// # Safety
/// The call must be sound with these arguments.
pub unsafe fn watch(number: usize, arguments: [usize; 6]) -> isize {
    let [operation, mode, program, ..] = arguments;
    let restriction = match (number, operation as u32, mode) {
        (nr::PRCTL, PR_SET_SECCOMP, 1) | (nr::SECCOMP, 0, _) => Some(Restriction::Strict),
        (nr::PRCTL, PR_SET_SECCOMP, 2) | (nr::SECCOMP, 1, _) if program != 0 => Some(Restriction::Filter(program as _)),
        (nr::PRCTL, PR_SET_TSC, mode) => Some(Restriction::ClockDenied(mode == PR_TSC_SIGSEGV)),
        _ => None,
    };
    if let Some(Restriction::Filter(_)) = restriction {
        Link::get();
    }
    // SAFETY: the caller's promise.
    let result = unsafe { arch::syscall(number, arguments) };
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
