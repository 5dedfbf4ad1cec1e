//! What a forked child does first: it leaves its parent's ring.
//!
//! A signal handler may fork while its thread is in mid-write, and the child finishes that write when the handler
//! returns. So the child gets blank memory in place of the ring; the parent records the event. For forks that run no
//! fork handlers, the tracer does the same.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::thread::Thread;
use super::{identity, mailbox, process, ring};
use crate::arch;
use crate::sys::libc;

/// Registers the fork handler, once. That takes a lock, so call it only where libc may be called.
pub fn register_handler() {
    #[unsafe(link_section = ".data")]
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if IS_REGISTERED.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the payload is never unloaded, so the handler needs no owner.
    unsafe {
        if let Some(register) = libc::register_atfork() {
            register(None, None, Some(in_child), 0);
        } else if let Some(register) = libc::pthread_atfork() {
            register(None, None, Some(in_child));
        }
    }
}

/// For a caller that may itself be in a fork handler. Before 2.36, glibc runs fork handlers under the lock that
/// registering takes.
pub fn register_handler_if_reentrant() {
    if libc::is_glibc_since(b"2.36") {
        register_handler();
    }
}

extern "C" fn in_child() {
    let is_traced = mailbox::get().is_some_and(|mailbox| mailbox.is_newborn.swap(0, Relaxed) != 0);
    // In a traced child, a ring can only be the child's own, from `on_birth`.
    if !is_traced || process::ring_token() == 0 {
        leave_parents_ring();
    }
    if !is_traced {
        identity::correct_pid(0);
    }
}

arch::diverted_entry!(
    /// The tracer sends a new child here first, if it may come under a seccomp filter that the payload cannot see.
    newborn_entry => on_birth
);

extern "C" fn on_birth() {
    leave_parents_ring();
    ring::acquire_early();
}

fn leave_parents_ring() {
    mailbox::apply_filters_at_birth();
    ring::leave_parents(Thread::current().notes.held_at.iter().any(|place| place.load(Relaxed) != 0));
}
