//! Calls that close descriptors. Entries are erased beforehand, since afterwards the number may be another thread's.

use core::ops::RangeInclusive;

use forkline_shm_ring::links::Phase;
use forkline_wire::action::Action;
use forkline_wire::wait::ObjectKind;

use super::access::{Access, access};
use super::notes;
use crate::arch::LibcObject;
use crate::families::blocking::call::Call;
use crate::runtime::descriptors;
use crate::runtime::links::Class;

const SHUT_RD: i32 = 0;
const SHUT_WR: i32 = 1;
const CLOSE_RANGE_CLOEXEC: u32 = 4;

pub fn before(call: &mut Call) {
    let stream_descriptor = |index| call.stream(index).map_or(-1, LibcObject::stream_descriptor);
    match call.action {
        Action::Close => close(call.int(0)),
        Action::CloseStream => close(stream_descriptor(0)),
        Action::ReopenStream => close(stream_descriptor(2)),
        Action::CloseDirectory => close(call.stream(0).map_or(-1, LibcObject::directory_descriptor)),
        Action::CloseRange => close_range(call.int(0) as u32..=call.int(1) as u32, call.int(2) as u32),
        Action::CloseFrom => close_range(call.int(0).max(0) as u32..=u32::MAX, 0),
        Action::Pclose => {
            let fd = stream_descriptor(0);
            // Some programs close every stream this way.
            call.saved = descriptors::get(fd).is_some_and(|descriptor| descriptor.kind == ObjectKind::File).into();
            close(fd);
        }
        _ => {}
    }
}

pub fn close(fd: i32) {
    let Some(descriptor) = descriptors::get(fd).filter(|_| access() != Access::None) else { return };
    descriptors::erase(fd);
    if matches!(descriptor.kind, ObjectKind::Pipe | ObjectKind::Socket) {
        note(Class::WriterClosed, descriptor.outgoing, Phase::Closed);
        note(Class::ReaderClosed, descriptor.incoming, Phase::Closed);
    }
}

pub fn close_range(fds: RangeInclusive<u32>, flags: u32) {
    if flags & CLOSE_RANGE_CLOEXEC == 0 && access() != Access::None {
        descriptors::erase_range(fds);
    }
}

/// Unlike a close, this takes effect however many copies the descriptor has, and ends waits on this end too.
pub fn shut_down(call: &Call) {
    let Some(socket) = descriptors::get(call.int(0)) else { return };
    if call.int(1) != SHUT_RD {
        note(Class::WriterClosed, socket.outgoing, Phase::Done);
        note(Class::ReaderClosed, socket.outgoing, Phase::Done);
    }
    if call.int(1) != SHUT_WR {
        note(Class::WriterClosed, socket.incoming, Phase::Done);
        note(Class::ReaderClosed, socket.incoming, Phase::Done);
    }
}

fn note(class: Class, channel: u64, phase: Phase) {
    if channel != 0 {
        notes::leave(class.key(channel), phase);
    }
}
