//! libc's `syscall`, for the calls that other stand-ins watch, and for futex waits.
//!
//! The rest must find the stack as their caller left it, since some return on another stack or twice.

use core::ffi::c_int;

use super::{Function, Untimed, mlockall, prctl, ptrace};
use crate::arch::{self, nr};
use crate::osrt;

arch::jump_to_result!(
    #[cfg_attr(in_target, unsafe(export_name = "syscall"))]
    syscall => choose
);

extern "C" fn choose(number: c_int, _: usize, operation: usize) -> Function {
    match number as usize {
        nr::SECCOMP | nr::PRCTL | nr::PTRACE | nr::MLOCKALL => watched,
        number if osrt::is_futex_wait(number, operation) => futex,
        _ => Untimed::Syscall.next(),
    }
}

unsafe extern "C" fn watched(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    // SAFETY: it is the target's own call, which these make again only if the kernel has refused it.
    unsafe {
        let call = || Untimed::Syscall.next()(number, a, b, c, d, e, f);
        match number as c_int as usize {
            nr::PTRACE => ptrace::watch(a, b, call),
            nr::MLOCKALL => mlockall::watch(a, call),
            number => prctl::watch(number, [a, b, c], call),
        }
    }
}

unsafe extern "C" fn futex(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    // SAFETY: it is the target's own call.
    osrt::time_futex_wait(|| unsafe { Untimed::Syscall.next()(number, a, b, c, d, e, f) })
}
