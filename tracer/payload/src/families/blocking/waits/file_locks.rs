//! Locks on files. A close or an exit releases them too, so a wait is put down to the thread that took the lock last.

use forkline_shm_ring::links::{Phase, Wake};
use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::notes;
use super::wait::{Wait, outcome_of};
use crate::families::blocking::call::Call;
use crate::runtime::descriptors;
use crate::runtime::links::{Class, mix};

const LOCK_NB: i32 = 4;
const LOCK_UN: i32 = 8;
const F_ULOCK: i32 = 0;
const F_LOCK: i32 = 1;
const F_TLOCK: i32 = 2;
const F_UNLCK: i16 = 2;
/// `F_SETLK` and `F_OFD_SETLK`
const TRYING_COMMANDS: [i32; 2] = [6, 37];

/// The start of a `struct flock`.
#[repr(C)]
struct Region {
    kind: i16,
    whence: i16,
    start: u64,
}

/// Whether this command of `fcntl` is `F_SETLKW` or `F_OFD_SETLKW`.
pub fn is_waiting_lock_command(command: i32) -> bool {
    matches!(command, 7 | 38)
}

/// If the call has taken or released a lock: which of the file's locks, and whether it took it.
fn change(call: &Call) -> Option<(u64, bool)> {
    match (call.action, call.int(1)) {
        _ if call.status() != 0 => None,
        (Action::Flock, operation) => Some((u64::MAX, operation & LOCK_UN == 0)),
        (Action::Lockf, command @ (F_ULOCK | F_LOCK | F_TLOCK)) => Some((0, command != F_ULOCK)),
        (Action::Fcntl, command) if is_waiting_lock_command(command) || TRYING_COMMANDS.contains(&command) => {
            // SAFETY: the kernel has read the region.
            unsafe { call.read::<Region>(2) }.map(|region| (region.start, region.kind != F_UNLCK))
        }
        _ => None,
    }
}

pub fn after(call: &mut Call) {
    let (Some((lock, is_taken)), Some(file)) = (change(call), descriptors::get(call.int(0))) else { return };
    let key = Class::FileLock.key(mix(file.inode, lock));
    let last = notes::last(key);
    if is_taken {
        call.replaced = last;
        // Held locks are tracked while nothing is recorded too, and need no time.
        notes::leave_at(key, Phase::InCall, 0);
    } else if last.is_some_and(|last| !notes::is_anothers(&last)) {
        notes::leave(key, Phase::Done);
    }
}

pub fn describe(call: &Call) -> Wait {
    let may_wait = match call.action {
        Action::Flock => call.int(1) & (LOCK_NB | LOCK_UN) == 0,
        Action::Lockf => call.int(1) == F_LOCK,
        _ => change(call).is_none_or(|(_, is_taken)| is_taken),
    };
    let outcome = if may_wait { outcome_of(call.error()) } else { Outcome::DidNotWait };
    let wake = call.replaced.and_then(|wake| notes::judge(call, wake)).map(|wake| Wake { tick: 0, ..wake });
    let file = Wait::on_descriptor(call.int(0));
    Wait { kind: ObjectKind::FileLock, ..file }.ended(outcome, wake)
}
