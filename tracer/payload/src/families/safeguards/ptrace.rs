//! A thread can have only one tracer. When the target starts its own, as gdb and strace do, forkline detaches.

use forkline_shm_ring::arena::{Announcement, Directory, Message};

use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::{identity, startup};
use crate::sys::{self, libc, seccomp};

const TRACEME: u32 = 0;
const ATTACH: u32 = 16;
const SEIZE: u32 = 0x4206;
const EPERM: i32 = 1;
const SLEEP_MICROS: u32 = 250;
const MAX_SLEEPS: u32 = 20_000;

#[inline(always)]
pub fn hook() -> LibcHook {
    libc_hook!("ptrace" => ptrace)
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn ptrace(request: usize, tid: usize, address: usize, data: usize) -> isize {
    // SAFETY: the target's own arguments are passed on unchanged. A refused call did nothing, so it can be repeated.
    intercept(request, tid, || unsafe { hook().next()(request, tid, address, data, 0, 0, 0) })
}

/// Makes the target's `ptrace` call through `call`. If forkline is in its way, has forkline detach and calls again.
pub fn intercept(request: usize, tid: usize, call: impl Fn() -> isize) -> isize {
    let errno = libc::errno();
    let result = call();
    if !(result == -1 && libc::errno() == EPERM && [TRACEME, ATTACH, SEIZE].contains(&(request as u32))) {
        return result;
    }
    // A debugger makes far more kinds of system call than the request below does.
    seccomp::trust_inherited();
    let subject = if request as u32 == TRACEME { sys::tid() } else { Some(tid as u32) };
    if subject.and_then(request_detach).is_none() {
        return result;
    }
    libc::set_errno(errno);
    call()
}

/// Asks the supervisor to detach from a thread, and waits a limited time for that.
fn request_detach(tid: u32) -> Option<()> {
    let arena = startup::connect()?;
    arena.with_front(|front| {
        let directory = Directory::new(front, arena.settings.slots)?;
        let slot = directory.claim()?;
        let request = Announcement { from: identity::without_serial(), message: Message::Detach { tid } };
        directory.post(slot, request);
        for _ in 0..MAX_SLEEPS {
            if directory.read(slot) != Some(request) || arena.control.supervisor_gone() {
                break;
            }
            sys::sleep_micros(SLEEP_MICROS);
        }
        Some(())
    })
}
