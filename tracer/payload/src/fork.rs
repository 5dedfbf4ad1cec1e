//! A fork inside a signal handler that interrupted a write.
//!
//! A child does not inherit its parent's ring, yet it finishes that write when the handler returns. It is given blank
//! memory to finish it in. The event is the parent's, and the parent records it.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::thread::Thread;
use crate::{arch, libc, link, sys};

/// Call it only where libc may be called: it takes a lock.
pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if let Some(register) = arch::register_atfork().filter(|_| can_register_within_fork())
        && !IS_WATCHING.swap(true, Relaxed)
    {
        // SAFETY: the payload is never unloaded, so the handler needs no owner.
        unsafe { register(None, None, Some(in_child), 0) };
    }
}

/// Our caller may itself be a fork handler, and before 2.36 glibc runs those under the lock that registering takes.
fn can_register_within_fork() -> bool {
    // SAFETY: the function returns a static C string.
    arch::gnu_get_libc_version().is_some_and(|version| unsafe { libc::narrow_text(version()) }.bytes.iter().ge(b"2.36"))
}

extern "C" fn in_child() {
    let is_writing = Thread::current().lanes.iter().any(|lane| lane.held_at.get() != 0);
    if let Some((address, bytes)) = is_writing.then(link::latest_ring).flatten() {
        sys::fill_hole(address, bytes);
    }
}
