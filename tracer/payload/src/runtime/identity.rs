//! Who this process says that it is in its announcements.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::arena::Identity;

use super::{mailbox, process};
use crate::sys;

/// [`Identity::image`], or 0 before this program's first ring.
static IMAGE: AtomicU32 = AtomicU32::new(0);

/// Numbers this program by the arena's count of announcements, so that the process's next program gets a higher number.
/// Only the first call sets the number.
pub(super) fn number_image(announcements: u64) -> u32 {
    let _ = IMAGE.compare_exchange(0, (announcements as u32).wrapping_add(1), Relaxed, Relaxed);
    IMAGE.load(Relaxed)
}

/// The pid for which the tracer wrote the mailbox's identity, or 0.
pub(super) fn assigned_pid() -> u32 {
    mailbox::get().map_or(0, |mailbox| (mailbox.identity.load(Relaxed) >> 32) as u32)
}

/// What [`pid`] gives in a child that no tracer saw, until it has a ring.
pub const UNKNOWN_PID: u32 = u32::MAX;

/// The process's id in its own PID namespace, with no system call.
#[inline(always)]
pub fn pid() -> u32 {
    match process::state().pid_correction.load(Relaxed) {
        0 => assigned_pid(),
        pid => pid,
    }
}

/// For a process whose mailbox has another's identity. `pid` is 0 if it is not known.
pub(super) fn correct_pid(pid: u32) {
    process::state().pid_correction.store(if pid == 0 { UNKNOWN_PID } else { pid }, Relaxed);
}

pub(super) fn get() -> Identity {
    let identity = mailbox::get().map_or(0, |mailbox| mailbox.identity.load(Relaxed));
    if identity != 0 && sys::pid().is_none_or(|pid| pid == assigned_pid()) {
        return Identity { serial: identity as u32, serial_is_own: true, ..Identity::default() };
    }
    Identity { serial: identity as u32, ..without_serial() }
}

/// The process as the kernel describes it.
pub fn without_serial() -> Identity {
    // The link reads `pid:[4026531836]`.
    let mut buffer = [0; 32];
    let digits = sys::read_link(c"/proc/self/ns/pid", &mut buffer).unwrap_or(&[]).iter().filter(|c| c.is_ascii_digit());
    Identity {
        serial: 0,
        serial_is_own: false,
        pid: sys::pid().unwrap_or(0),
        parent_pid: sys::parent_pid().unwrap_or(0),
        pid_namespace: digits.fold(0u32, |number, digit| number.wrapping_mul(10).wrapping_add(u32::from(digit & 15))),
        image: IMAGE.load(Relaxed),
    }
}
