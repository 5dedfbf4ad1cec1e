//! Whether a hook may change the table of descriptors, and make system calls to fill it.

use core::sync::atomic::Ordering::Relaxed;

use crate::runtime::thread::Thread;
use crate::runtime::{arena, descriptors, identity, mailbox};
use crate::sys;

/// What the caller may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// There is no table, or it is that of the process whose memory the caller borrows.
    None,
    /// It may erase entries, and must make no system call.
    Erase,
    Full,
}

pub fn access() -> Access {
    if !descriptors::is_open() || arena::control_page().is_none_or(|(control, _)| control.supervisor_gone()) {
        return Access::None;
    }
    if mailbox::must_avoid_syscalls() {
        return Access::Erase;
    }
    // The tracer says when a child begins to run in this memory, but not when it has left. So each thread asks the
    // kernel once after each such child.
    let (thread, child) = (Thread::current(), mailbox::get().map_or(0, |it| it.clone_vm_child.load(Relaxed) as u32));
    if !thread.is_shared() && (child == 0 || child == thread.ruled_out_child.get()) {
        return Access::Full;
    }
    match (sys::pid(), identity::pid()) {
        (None, _) | (_, identity::UNKNOWN_PID) => Access::Erase,
        (Some(caller), owner) if caller != owner => Access::None,
        _ => {
            thread.ruled_out_child.set(child);
            Access::Full
        }
    }
}
