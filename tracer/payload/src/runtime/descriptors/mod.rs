//! What this process's descriptors are. A read or a wait may make no system call of ours, so the answers are found when
//! the program gets its ring, and from then on as each descriptor is created.
//!
//! Data flows through *channels*. A channel is a number on which the processes at both ends agree, or 0 for none.

mod address;
mod files;
mod sockets;
mod table;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use self::address::Address;
pub use self::files::{learn, learn_anonymous, learn_pipe};
pub use self::sockets::{learn_accepted, learn_pair, learn_socket};
pub use self::table::{Descriptor, Name, copy, erase, erase_range, get, has_channel, limit, mapping, name};
use super::thread::Thread;
use super::{arena, identity, mailbox};
use crate::sys;

/// The search for open descriptors ends after this many closed ones in a row.
const MAX_GAP: i32 = 64;

#[unsafe(link_section = ".data")]
static IS_OPEN: AtomicBool = AtomicBool::new(false);

/// What the caller may do to the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// There is no table, or it is that of the process whose memory the caller borrows.
    None,
    /// It may erase entries, and must make no system call.
    Erase,
    Full,
}

/// Fills the table, unless this program has. A child that `shares_parents_memory` has other descriptors than the
/// table's owner, so it leaves the table empty.
pub(super) fn open(shares_parents_memory: bool) {
    if table::map().is_none() || IS_OPEN.swap(true, Relaxed) || shares_parents_memory {
        return;
    }
    let mut last_open = 0;
    for fd in 0..table::CAPACITY as i32 {
        if sys::descriptor::flags(fd).is_some() {
            learn(fd, None);
            last_open = fd;
        } else if fd - last_open >= MAX_GAP {
            break;
        }
    }
}

/// The table was not kept up between two recordings.
pub(super) fn retire() {
    if IS_OPEN.swap(false, Relaxed) {
        erase_range(0..=u32::MAX);
    }
}

/// Whether the program's code seems able to install a seccomp filter that the payload would not see.
pub fn must_avoid_syscalls() -> bool {
    mailbox::get().is_some_and(|mailbox| mailbox.has_raw_seccomp.load(Relaxed) != 0)
}

pub fn access() -> Access {
    if !IS_OPEN.load(Relaxed) || arena::control_page().is_none_or(|(control, _)| control.supervisor_gone()) {
        return Access::None;
    }
    if must_avoid_syscalls() {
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
