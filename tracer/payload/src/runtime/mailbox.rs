//! This process's [`Mailbox`], through which it and its tracer tell each other things.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::abi::{AT_MAILBOX, Mailbox};
use crate::sys::{libc, seccomp};

#[unsafe(link_section = ".data")]
static ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// `None` if no tracer has seen this program.
pub fn get() -> Option<&'static Mailbox> {
    // SAFETY: the address is 0, or that of a mailbox that is static or above the first stack frame.
    unsafe { (ADDRESS.load(Acquire) as *const Mailbox).as_ref() }
}

/// Whether the program's code seems able to install a seccomp filter that the payload would not see.
pub fn must_avoid_syscalls() -> bool {
    get().is_some_and(|mailbox| mailbox.has_raw_seccomp.load(Relaxed) != 0)
}

/// Uses the mailbox that a tracer left on the initial stack, if there is one.
pub(super) fn find() {
    ADDRESS.store(libc::auxiliary_value(AT_MAILBOX) as usize, Relaxed);
}

pub(super) fn replace(mailbox: &'static Mailbox) {
    ADDRESS.store(core::ptr::from_ref(mailbox) as usize, Release);
}

/// Stores the address and size of `bytes` in one of the mailbox's fields.
pub(super) fn publish_range(field: fn(&Mailbox) -> &[AtomicU64; 2], bytes: Range<usize>) {
    if let Some([address, len]) = get().map(field) {
        address.store(bytes.start as u64, Relaxed);
        len.store(bytes.len() as u64, Relaxed);
    }
}

/// In a forked child, stops all system calls if the tracer counted a seccomp filter that the payload has not seen.
pub(super) fn apply_filters_at_birth() {
    let Some(mailbox) = get() else { return };
    if mailbox.filters_at_birth.load(Relaxed) > mailbox.filters_at_exec.load(Relaxed) + seccomp::remembered() {
        seccomp::forbid_everything();
    }
}
