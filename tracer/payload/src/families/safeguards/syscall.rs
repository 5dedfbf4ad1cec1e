//! libc's `syscall`, for execs, the calls that the other safeguards intercept, and those that begin or end waits.
//!
//! Any other call must find the stack as its caller left it, since some return on another stack or twice.

use core::ffi::c_int;

use super::{kill, mlockall, prctl, ptrace};
use crate::arch::{self, nr};
use crate::families::{blocking, exec};
use crate::interpose::libc_hooks::{Function, LibcHook, libc_hook};

#[inline(always)]
pub fn hook() -> LibcHook {
    libc_hook!("syscall" => syscall)
}

arch::tail_call_result!(
    #[cfg_attr(in_target, unsafe(export_name = "syscall"))]
    syscall => choose
);

extern "C" fn choose(number: c_int, a: usize, b: usize, c: usize) -> Function {
    match number as usize {
        nr::SECCOMP | nr::PRCTL | nr::PTRACE | nr::MLOCKALL | nr::EXECVE | nr::EXECVEAT => intercepted,
        nr::KILL | nr::TGKILL | nr::PIDFD_SEND_SIGNAL => send_signal,
        number if blocking::is_futex_wait(number, b) => futex,
        number => {
            blocking::before_syscall(number, [a, b, c]);
            hook().next()
        }
    }
}

unsafe extern "C" fn intercepted(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    // SAFETY: the target's own arguments are passed on unchanged, and a second time only if the kernel has refused the
    // call.
    unsafe {
        let call = || hook().next()(number, a, b, c, d, e, f);
        match number as c_int as usize {
            nr::PTRACE => ptrace::intercept(a, b, call),
            nr::MLOCKALL => mlockall::intercept(a, call),
            nr::EXECVE => exec::watch(exec::Request::new(a, b, c), call),
            nr::EXECVEAT => exec::watch(exec::Request::at(a, b, c, d), call),
            number => prctl::intercept(number, [a, b, c], call),
        }
    }
}

unsafe extern "C" fn send_signal(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    kill::note(number as c_int as usize, [a, b, c, d]);
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { hook().next()(number, a, b, c, d, e, f) }
}

unsafe extern "C" fn futex(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    // SAFETY: the target's own arguments are passed on unchanged.
    blocking::time_futex_wait(number as c_int as usize, [a, b], || unsafe { hook().next()(number, a, b, c, d, e, f) })
}
