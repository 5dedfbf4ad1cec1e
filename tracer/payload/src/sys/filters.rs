//! Copies of the seccomp filters that the target is known to have.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::bpf;

/// Each filter is its length, stored last, and then its instructions.
static FILTERS: [AtomicU64; 8192] = [const { AtomicU64::new(0) }; 8192];
/// In .data for the reason that `startup` gives.
#[unsafe(link_section = ".data")]
static USED: AtomicUsize = AtomicUsize::new(0);

/// `struct sock_fprog`
#[repr(C)]
pub struct Program {
    len: u16,
    instructions: *const u64,
}

/// Whether every filter seen so far lets this call through. One thread's filter is taken to bind them all.
pub(super) fn permits(number: usize, arguments: &[usize; 6]) -> bool {
    let Some(mut rest) = FILTERS.get(..USED.load(Acquire)) else { return false };
    while let Some(len) = rest.split_off_first() {
        match rest.split_off(..len.load(Acquire) as usize) {
            Some(filter) if bpf::allows(filter, number, arguments) => {}
            _ => return false,
        }
    }
    true
}

pub fn forbid_everything() {
    USED.fetch_add(FILTERS.len() + 1, Release);
}

/// A filter that does not fit, or is not yet copied, forbids everything.
///
/// # Safety
/// The kernel has accepted the program.
pub unsafe fn remember(program: &Program) {
    let len = usize::from(program.len);
    let at = USED.fetch_add(1 + len, Release);
    let Some((stored_len, copy)) = FILTERS.get(at..at + 1 + len).and_then(<[_]>::split_first) else { return };
    for (index, cell) in copy.iter().enumerate() {
        // SAFETY: the program has `len` instructions.
        cell.store(unsafe { program.instructions.add(index).read_unaligned() }, Relaxed);
    }
    stored_len.store(len as u64, Release);
}
