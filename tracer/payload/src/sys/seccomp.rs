//! Which system calls the target's seccomp filters are known to let through.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::bpf;
use super::libc;
use crate::arch;

/// Each filter is its length, stored last, and then its instructions.
static FILTERS: [AtomicU64; 8192] = [const { AtomicU64::new(0) }; 8192];
// In .data, so that loading dirties no page of .bss.
#[unsafe(link_section = ".data")]
static USED: AtomicUsize = AtomicUsize::new(0);
#[unsafe(link_section = ".data")]
static REMEMBERED: AtomicU64 = AtomicU64::new(0);
#[unsafe(link_section = ".data")]
static HAS_INHERITED: AtomicBool = AtomicBool::new(false);

/// `struct sock_fprog`
#[repr(C)]
pub struct Program {
    len: u16,
    instructions: *const u64,
}

/// Whether every filter so far lets this call through. One thread's filter is taken to bind them all.
pub(super) fn permits(number: usize, arguments: &[usize; 6]) -> bool {
    if HAS_INHERITED.load(Relaxed) && !arch::is_loader_call(libc::is_glibc(), number) {
        return false;
    }
    let Some(mut rest) = FILTERS.get(..USED.load(Acquire)) else { return false };
    while let Some(len) = rest.split_off_first() {
        match rest.split_off(..len.load(Acquire) as usize) {
            Some(filter) if bpf::allows(filter, number, arguments) => {}
            _ => return false,
        }
    }
    true
}

/// For a filter from before the program's exec. The payload cannot read it, but knows that the loader got through it.
pub fn allow_only_loader_calls() {
    HAS_INHERITED.store(true, Relaxed);
}

/// Undoes [`allow_only_loader_calls`], for a program that itself needs far more system calls than the payload does.
pub fn trust_inherited() {
    HAS_INHERITED.store(false, Relaxed);
}

/// For strict mode, or a filter that the payload has not seen.
pub fn forbid_everything() {
    USED.fetch_add(FILTERS.len() + 1, Release);
}

/// How many filters [`remember`] has been given.
pub fn remembered() -> u64 {
    REMEMBERED.load(Relaxed)
}

/// Keeps a copy of a filter. One that does not fit, or is not yet copied, forbids everything.
///
/// # Safety
/// The kernel has accepted the program.
pub unsafe fn remember(program: &Program) {
    let len = usize::from(program.len);
    let at = USED.fetch_add(1 + len, Release);
    REMEMBERED.fetch_add(1, Relaxed);
    let Some((stored_len, copy)) = FILTERS.get(at..at + 1 + len).and_then(<[_]>::split_first) else { return };
    for (index, cell) in copy.iter().enumerate() {
        // SAFETY: the program has `len` instructions.
        cell.store(unsafe { program.instructions.add(index).read_unaligned() }, Relaxed);
    }
    stored_len.store(len as u64, Release);
}
