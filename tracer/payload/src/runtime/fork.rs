//! What a forked child does first: it leaves its parent's ring.
//!
//! A signal handler may fork while its thread is in mid-write, and the child finishes that write when the handler
//! returns. It is given blank memory to finish it in. The event is the parent's, and the parent records it. A tracer does
//! the same for forks that run no handlers.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::thread::Thread;
use crate::{arch, libc, link, startup};

/// Call it only where libc may be called: it takes a lock.
pub fn watch() {
    // In .data for the reason that `startup` gives.
    #[unsafe(link_section = ".data")]
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if IS_WATCHING.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the payload is never unloaded, so the handler needs no owner.
    unsafe {
        match (arch::register_atfork(), arch::pthread_atfork()) {
            (Some(register), _) => register(None, None, Some(in_child), 0),
            (None, Some(register)) => register(None, None, Some(in_child)),
            (None, None) => 0,
        }
    };
}

/// For a caller that may itself be a fork handler. Before 2.36, glibc runs those under the lock that registering takes.
pub fn watch_if_safe_within_fork() {
    // SAFETY: the function returns a static C string.
    let version = arch::gnu_get_libc_version().map(|version| unsafe { libc::narrow_text(version()) }.bytes);
    if version.is_some_and(|version| version.iter().ge(b"2.36")) {
        watch();
    }
}

extern "C" fn in_child() {
    let is_traced = startup::mailbox().is_some_and(|mailbox| mailbox.is_newborn.swap(0, Relaxed) != 0);
    // A tracer has seen to it that a ring here is the child's own, from `on_birth`.
    if !is_traced || link::ring_token() == 0 {
        leave_parents_ring();
    }
}

/// The tracer sends a child here before anything else, if it may come to have a filter that nobody sees.
pub extern "C" fn on_birth() {
    leave_parents_ring();
    startup::get_ring_early();
}

fn leave_parents_ring() {
    startup::heed_filters_at_birth();
    link::leave_parents_ring(Thread::current().notes.held_at.iter().any(|place| place.load(Relaxed) != 0));
}
