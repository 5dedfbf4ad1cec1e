//! System calls: their instruction, the numbers that not every CPU has, and how the kernel restarts each.

use libc::*;

use crate::arch::syscall::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTNOINTR, ERESTARTSYS, Syscall};

/// `svc #0`
pub(super) const SVC: u32 = 0xd400_0001;
pub const SYSCALL_CODE: &[u8] = &SVC.to_le_bytes();
pub const CLONE_FLAGS_ARGUMENT: usize = 0;

pub const SYS_EPOLL_WAIT: c_long = -2;
pub const SYS_FORK: c_long = -3;
pub const SYS_IO_PGETEVENTS: c_long = 292;
pub const SYS_OPEN: c_long = -4;
pub const SYS_POLL: c_long = -5;
pub const SYS_SELECT: c_long = -6;
pub const SYS_VFORK: c_long = -7;

/// The result with which the kernel marks this call for a restart, or `None` if it never does. The kernel has
/// overwritten the real one by the time that a tracer can look.
#[allow(non_upper_case_globals)]
pub(super) fn restart_result(call: &Syscall) -> Option<i64> {
    let [_, second, _, fourth, ..] = call.arguments;
    Some(match call.number {
        SYS_brk | SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise | SYS_close | SYS_sched_yield => {
            return None;
        }
        SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_rt_sigtimedwait | SYS_rt_sigprocmask | SYS_rt_sigreturn => {
            return None;
        }
        SYS_clock_nanosleep if second as c_int & TIMER_ABSTIME != 0 => ERESTARTNOHAND,
        SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall => ERESTART_RESTARTBLOCK,
        SYS_futex => match second as c_int & FUTEX_CMD_MASK {
            FUTEX_WAIT | FUTEX_WAIT_BITSET if fourth != 0 => ERESTART_RESTARTBLOCK,
            FUTEX_WAIT | FUTEX_WAIT_BITSET => ERESTARTSYS,
            FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_WAIT_REQUEUE_PI => ERESTARTNOINTR,
            _ => return None,
        },
        SYS_ppoll | SYS_pselect6 | SYS_rt_sigsuspend | SYS_msgrcv | SYS_msgsnd | SYS_IO_PGETEVENTS => ERESTARTNOHAND,
        SYS_clone | SYS_clone3 | SYS_execve | SYS_execveat => ERESTARTNOINTR,
        _ => ERESTARTSYS,
    })
}

/// `code` starts at an instruction.
pub(super) fn instructions_in(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes))
}

pub fn may_install_seccomp_filter(code: &[u8]) -> bool {
    // `mov` of a number to a register of either size
    let is_number = |word: u32, number: c_long| word & 0x7fff_ffe0 == 0x5280_0000 | (number as u32) << 5;
    has_syscall_instruction(code)
        && instructions_in(code).any(|word| is_number(word, SYS_seccomp) || is_number(word, SYS_prctl))
}

pub fn has_syscall_instruction(code: &[u8]) -> bool {
    memchr::memmem::find_iter(code, SYSCALL_CODE).any(|at| at.is_multiple_of(4))
}
