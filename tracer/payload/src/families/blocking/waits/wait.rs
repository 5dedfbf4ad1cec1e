//! The description of one wait, on its way into a record.

use core::ffi::c_int;

use forkline_shm_ring::links::Wake;
use forkline_wire::wait::{ObjectKind, Outcome, Summary};

use crate::families::blocking::call::{EAGAIN, EINTR, ETIMEDOUT};
use crate::runtime::descriptors::{self, Name};

pub struct Wait {
    pub kind: ObjectKind,
    pub id: u64,
    pub name: Name,
    pub is_for_room: bool,
    pub outcome: Outcome,
    /// Its tick is 0 if the wake was as good as the wait's end.
    pub wake: Option<Wake>,
}

impl Wait {
    pub fn on(kind: ObjectKind, id: u64) -> Self {
        Self { kind, id, name: Name::EMPTY, is_for_room: false, outcome: Outcome::Returned, wake: None }
    }

    pub fn on_descriptor(fd: i32) -> Self {
        let descriptor = descriptors::get(fd).unwrap_or_default();
        Self { name: descriptors::name(fd), ..Self::on(descriptor.kind, descriptor.inode) }
    }

    /// Sets the outcome. Only a wait that got what it waited for was ended by the object's waker.
    pub fn ended(self, outcome: Outcome, wake: Option<Wake>) -> Self {
        Self { outcome, wake: wake.filter(|_| outcome == Outcome::Returned), ..self }
    }

    pub fn summary(&self) -> Summary {
        Summary {
            kind: self.kind,
            id: self.id,
            is_for_room: self.is_for_room,
            is_address: matches!(self.kind, ObjectKind::Socket | ObjectKind::Listener),
            name_len: self.name.bytes().len() as u8,
            outcome: self.outcome,
            waker: self.wake.map_or(0, |wake| wake.tid),
            woken_at: self.wake.map_or(0, |wake| wake.tick),
        }
    }
}

/// What an error number, or 0, says of a wait.
pub fn outcome_of(error: c_int) -> Outcome {
    match error {
        EINTR => Outcome::Interrupted,
        ETIMEDOUT => Outcome::TimedOut,
        EAGAIN => Outcome::DidNotWait,
        _ => Outcome::Returned,
    }
}

/// The same for the result of a pthread or C11 function, neither of which a signal interrupts.
pub fn outcome_of_thread_call(result: c_int) -> Outcome {
    const THRD_TIMEDOUT: c_int = 4;
    if [ETIMEDOUT, THRD_TIMEDOUT].contains(&result) { Outcome::TimedOut } else { Outcome::Returned }
}
