//! Tells the recorder of each SIGKILL that the target sends. Its receiver has no stop at which to learn the sender.
//!
//! The record is written before the call, since the receiver may be dead before the call returns, or be the caller.

use forkline_wire::kill::Addressee;
use forkline_wire::{Kind, Record};

use crate::arch::nr;
use crate::families::blocking;
use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::emit;
use crate::sys;

const SIGKILL: u32 = 9;
const PIDFD_SIGNAL_PROCESS_GROUP: usize = 4;

#[inline(always)]
pub fn kill_hook() -> LibcHook {
    libc_hook!("kill" => kill)
}

#[inline(always)]
pub fn killpg_hook() -> LibcHook {
    libc_hook!("killpg" => killpg)
}

#[inline(always)]
pub fn tgkill_hook() -> LibcHook {
    libc_hook!("tgkill" => tgkill)
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn kill(pid: usize, signal: usize) -> i32 {
    note(nr::KILL, [pid, signal, 0, 0]);
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { kill_hook().next()(pid, signal, 0, 0, 0, 0, 0) as i32 }
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn killpg(group: usize, signal: usize) -> i32 {
    if group as i32 >= 0 {
        note(nr::KILL, [group.wrapping_neg(), signal, 0, 0]);
    }
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { killpg_hook().next()(group, signal, 0, 0, 0, 0, 0) as i32 }
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn tgkill(pid: usize, tid: usize, signal: usize) -> i32 {
    note(nr::TGKILL, [pid, tid, signal, 0]);
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { tgkill_hook().next()(pid, tid, signal, 0, 0, 0, 0) as i32 }
}

/// Records a `kill`, `tgkill` or `pidfd_send_signal` with these arguments, if it sends SIGKILL. Any other signal
/// may end a wait.
pub fn note(number: usize, [first, second, third, flags]: [usize; 4]) {
    let signal = if number == nr::TGKILL { third } else { second };
    if signal as u32 == SIGKILL {
        record(number, first as i32, flags);
    } else if number != nr::PIDFD_SEND_SIGNAL {
        blocking::note_signal(first as i32, signal as i32);
    }
}

#[cold]
#[inline(never)]
fn record(number: usize, target: i32, flags: usize) -> Option<()> {
    let (addressee, [outer, inner]) = match (number, target) {
        (nr::PIDFD_SEND_SIGNAL, 0..) => {
            let is_for_group = flags & PIDFD_SIGNAL_PROCESS_GROUP != 0;
            (if is_for_group { Addressee::Group } else { Addressee::Process }, sys::pids_of_pidfd(target as u32)?)
        }
        (nr::KILL, -1) => (Addressee::All, [0; 2]),
        (nr::KILL, 0) => (Addressee::Group, [sys::process_group()?; 2]),
        (nr::KILL, ..0) => (Addressee::Group, [target.unsigned_abs(); 2]),
        (_, 1..) => (Addressee::Process, [target as u32; 2]),
        _ => return None,
    };
    let id = Some(u64::from(outer) << 32 | u64::from(inner));
    emit::record(Record { arg: addressee as u32, id, ..Record::new(Kind::Kill) }).then_some(())
}
