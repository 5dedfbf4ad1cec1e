//! A thread can have only one tracer. When the target starts its own, as gdb and strace do, forkline gives way.

use forkline_shm_ring::arena::{Announcement, Directory, Message};

use crate::arch::{self, nr};
use crate::{libc, link, sys};

const TRACEME: usize = 0;
const PEEKS: core::ops::RangeInclusive<usize> = 1..=3;
const ATTACH: usize = 16;
const SEIZE: usize = 0x4206;
const EPERM: isize = -1;
const NAP_MICROS: u32 = 250;
const MAX_NAPS: u32 = 20_000;

#[cfg_attr(in_target, unsafe(export_name = "ptrace"))]
pub unsafe extern "C" fn ptrace_hook(request: u32, pid: i32, address: usize, data: usize) -> isize {
    let (request, pid) = (request as usize, pid as usize);
    // libc returns the word that a peek fetches, where the kernel stores it.
    let mut peeked = 0isize;
    let data = if PEEKS.contains(&request) { &raw mut peeked as usize } else { data };
    // SAFETY: it is the target's own call.
    let result = unsafe { ptrace([request, pid, address, data, 0, 0]) };
    if result >= 0 && PEEKS.contains(&request) {
        libc::set_errno(0);
        return peeked;
    }
    libc::to_libc_result(result)
}

/// # Safety
/// The call must be sound with these arguments.
pub unsafe fn ptrace(arguments: [usize; 6]) -> isize {
    // SAFETY: the caller's promise. A call that was refused did nothing, so it can be repeated.
    let attempt = || unsafe { arch::syscall(nr::PTRACE, arguments) };
    let result = attempt();
    let subject = match arguments {
        [TRACEME, ..] if result == EPERM => sys::tid(),
        [ATTACH | SEIZE, tid, ..] if result == EPERM => Some(tid as u32),
        _ => None,
    };
    subject.and_then(ask_to_let_go).map_or(result, |()| attempt())
}

fn ask_to_let_go(tid: u32) -> Option<()> {
    let (control, settings, anchor) = link::reach_arena()?;
    let front = link::map_front(anchor, &settings)?;
    let directory = Directory::new(front.words(), settings.slots)?;
    let slot = directory.claim()?;
    let request = Announcement { from: link::identity_without_stamp(), message: Message::LetGo { tid } };
    directory.post(slot, request);
    for _ in (0..MAX_NAPS).take_while(|_| directory.read(slot) == Some(request) && !control.supervisor_gone()) {
        sys::sleep_micros(NAP_MICROS);
    }
    Some(())
}
