//! Keeps the payload's system calls from tripping a filter that the target installs.
//!
//! The hooks here get the process its ring while they still can, and keep a copy of each filter, so that a forked
//! child knows exactly which calls are safe.

mod bpf;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::arch::{self, nr};
use crate::libc;
use crate::link::Link;
use crate::thread::Thread;

const PR_SET_SECCOMP: u32 = 22;
const PR_SET_TSC: u32 = 26;
const PR_TSC_SIGSEGV: usize = 2;

/// Each filter is its length, stored last, and then its instructions.
static FILTERS: [AtomicU64; 8192] = [const { AtomicU64::new(0) }; 8192];
/// In .data for the reason that `startup` gives.
#[unsafe(link_section = ".data")]
static USED: AtomicUsize = AtomicUsize::new(0);

/// `struct sock_fprog`
#[repr(C)]
struct Program {
    len: u16,
    instructions: *const u64,
}

enum Restriction {
    /// Also turns off the CPU's counter for the thread.
    Strict,
    Filter(*const Program),
    ClockDenied(bool),
}

/// Whether every filter seen so far lets this call through. One thread's filter is taken to bind them all.
pub fn permits(number: usize, arguments: &[usize; 6]) -> bool {
    let Some(mut rest) = FILTERS.get(..USED.load(Acquire)) else { return false };
    while let Some(len) = rest.split_off_first() {
        match rest.split_off(..len.load(Acquire) as usize) {
            Some(filter) if bpf::allows(filter, number, arguments) => {}
            _ => return false,
        }
    }
    true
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
        Some(Restriction::Filter(program)) => unsafe { remember(&program.read_unaligned()) },
        Some(Restriction::Strict) => {
            Thread::current().deny_clock(true);
            USED.fetch_add(FILTERS.len() + 1, Release);
        }
        Some(Restriction::ClockDenied(denied)) => Thread::current().deny_clock(denied),
        None => {}
    }
    result
}

/// A filter that does not fit, or is not yet copied, forbids everything.
unsafe fn remember(program: &Program) {
    let len = usize::from(program.len);
    let at = USED.fetch_add(1 + len, Release);
    let Some((stored_len, copy)) = FILTERS.get(at..at + 1 + len).and_then(<[_]>::split_first) else { return };
    for (index, cell) in copy.iter().enumerate() {
        // SAFETY: the program has `len` instructions.
        cell.store(unsafe { program.instructions.add(index).read_unaligned() }, Relaxed);
    }
    stored_len.store(len as u64, Release);
}
