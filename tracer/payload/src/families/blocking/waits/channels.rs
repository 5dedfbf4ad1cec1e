//! Reads and writes. A write ends a wait for data in its channel, and a read ends a wait for room.

use forkline_shm_ring::links::{Phase, Wake};
use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::wait::{Wait, outcome_of};
use super::{notes, sockets, tasks};
use crate::families::blocking::call::{Call, EAGAIN};
use crate::runtime::descriptors::{self, Descriptor};
use crate::runtime::links::Class;
use crate::sys::libc;

/// A descriptor, and what a thread wants of it.
#[derive(Clone, Copy)]
pub struct End {
    pub fd: i32,
    pub is_for_room: bool,
}

/// Which notes can explain that a descriptor became ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Transfer,
    Close,
    Either,
}

impl End {
    fn channel(self, descriptor: &Descriptor) -> Option<u64> {
        Some(if self.is_for_room { descriptor.outgoing } else { descriptor.incoming }).filter(|&channel| channel != 0)
    }

    pub fn wait(self) -> Wait {
        let wait = Wait::on_descriptor(self.fd);
        Wait { is_for_room: self.is_for_room && matches!(wait.kind, ObjectKind::Pipe | ObjectKind::Socket), ..wait }
    }

    /// Who made it ready during the call.
    pub fn wake(self, call: &Call, cause: Cause) -> Option<Wake> {
        let descriptor = descriptors::get(self.fd)?;
        let channel = self.channel(&descriptor)?;
        let [moved, closed] =
            if self.is_for_room { [Class::Room, Class::ReaderClosed] } else { [Class::Data, Class::WriterClosed] };
        // A reader that was in its call already was waiting for data, so there was room.
        let is_possible = |wake: &Wake| !self.is_for_room || wake.tick != 0;
        let noted = |class: Class| notes::during(call, class.key(channel)).filter(is_possible);
        match (descriptor.kind, cause) {
            (ObjectKind::Signal, _) => tasks::signal_sender(call),
            (ObjectKind::Listener, _) => sockets::caller(call, channel),
            (ObjectKind::EventFd, _) | (_, Cause::Transfer) => noted(moved),
            (_, Cause::Close) => noted(closed),
            (_, Cause::Either) => noted(moved).or_else(|| noted(closed)),
        }
    }
}

/// The descriptors that the call reads from and writes to.
#[inline(always)]
fn ends(call: &Call) -> [Option<End>; 2] {
    let (source, sink) = (|fd| Some(End { fd, is_for_room: false }), |fd| Some(End { fd, is_for_room: true }));
    match call.action {
        Action::Write | Action::SendTo | Action::SendMessage => [None, sink(call.int(0))],
        Action::Transfer(from, to) => [source(call.int(from)), sink(call.int(to))],
        Action::ReadStream(index) => [call.stream(index).and_then(|stream| source(stream.stream_descriptor())), None],
        _ => [source(call.int(0)), None],
    }
}

/// Call it before the call and after it. In between, the call may wake the other side at any time.
pub fn note_transfer(call: &Call) {
    let (phase, tick) = if call.end == 0 { (Phase::InCall, call.start) } else { (Phase::Done, call.end) };
    if tick == 0 {
        return;
    }
    for end in ends(call).into_iter().flatten() {
        if let Some(channel) = descriptors::get(end.fd).and_then(|descriptor| end.channel(&descriptor)) {
            notes::leave_at(if end.is_for_room { Class::Data } else { Class::Room }.key(channel), phase, tick);
        }
    }
}

pub fn describe(call: &Call) -> Wait {
    let (error, cause) = match call.action {
        Action::ReadStream(index) => match call.stream(index) {
            Some(stream) if stream.stream_has_ended() => (0, Cause::Close),
            // A stream stays marked after a failure, so the result has to show one too.
            Some(stream) if stream.stream_has_failed() && matches!(call.result, -1 | 0) => {
                (libc::errno(), Cause::Close)
            }
            _ => (0, Cause::Transfer),
        },
        _ => (call.error(), if call.status() > 0 { Cause::Transfer } else { Cause::Close }),
    };
    // Of two descriptors, it is the one that somebody made ready, or else one that can keep a thread waiting.
    let candidates = ends(call).into_iter().flatten().map(|end| (end, end.wake(call, cause)));
    let chosen = candidates.max_by_key(|(end, wake)| (wake.is_some(), descriptors::has_channel(end.fd)));
    let Some((end, wake)) = chosen else { return Wait::on(ObjectKind::Unknown, 0) };
    let mut wait = end.wait();
    if wait.kind == ObjectKind::Unknown && call.action == Action::Accept {
        wait.kind = ObjectKind::Listener;
    }
    // An eventfd's counter is never full in practice.
    if wait.kind == ObjectKind::EventFd && end.is_for_room {
        return wait.ended(Outcome::DidNotWait, None);
    }
    let has_timed_out = error == EAGAIN && sockets::may_have_timed_out(call, wait.kind);
    wait.ended(if has_timed_out { Outcome::TimedOut } else { outcome_of(error) }, wake)
}
