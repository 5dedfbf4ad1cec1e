//! A thread can have only one tracer. When the target starts its own, as gdb and strace do, forkline gives way.

use forkline_shm_ring::arena::{Announcement, Directory, Message};

use super::Untimed;
use crate::{libc, link, sys};

const TRACEME: u32 = 0;
const ATTACH: u32 = 16;
const SEIZE: u32 = 0x4206;
const EPERM: i32 = 1;
const NAP_MICROS: u32 = 250;
const MAX_NAPS: u32 = 20_000;

#[cfg_attr(in_target, unsafe(no_mangle))]
pub unsafe extern "C" fn ptrace(request: usize, tid: usize, address: usize, data: usize) -> isize {
    // SAFETY: it is the target's own call. One that was refused did nothing, so it can be repeated.
    watch(request, tid, || unsafe { Untimed::Ptrace.next()(request, tid, address, data, 0, 0, 0) })
}

pub fn watch(request: usize, tid: usize, call: impl Fn() -> isize) -> isize {
    let errno = libc::errno();
    let result = call();
    if !(result == -1 && libc::errno() == EPERM && [TRACEME, ATTACH, SEIZE].contains(&(request as u32))) {
        return result;
    }
    // A debugger needs far more system calls than asking does.
    sys::filters::trust_inherited();
    let subject = if request as u32 == TRACEME { sys::tid() } else { Some(tid as u32) };
    if subject.and_then(ask_to_let_go).is_none() {
        return result;
    }
    libc::set_errno(errno);
    call()
}

fn ask_to_let_go(tid: u32) -> Option<()> {
    let (control, settings, anchor) = link::reach_arena()?;
    link::with_front(anchor, &settings, |front| {
        let directory = Directory::new(front, settings.slots)?;
        let slot = directory.claim()?;
        let request = Announcement { from: link::identity_without_stamp(), message: Message::LetGo { tid } };
        directory.post(slot, request);
        for _ in (0..MAX_NAPS).take_while(|_| directory.read(slot) == Some(request) && !control.supervisor_gone()) {
            sys::sleep_micros(NAP_MICROS);
        }
        Some(())
    })
}
