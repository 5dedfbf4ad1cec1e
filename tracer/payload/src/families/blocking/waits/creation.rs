//! Calls that create descriptors. These alone are followed by system calls of the payload's.

use forkline_shm_ring::links::Phase;
use forkline_wire::action::Action;
use forkline_wire::wait::ObjectKind;

use super::access::{Access, access};
use super::notes;
use super::wait::{Wait, outcome_of};
use crate::arch::LibcObject;
use crate::families::blocking::call::{Call, EACCES, EEXIST, EINTR, ENOENT};
use crate::runtime::descriptors::{self, Name};
use crate::runtime::links::Class;
use crate::runtime::mailbox::must_avoid_syscalls;
use crate::runtime::thread::Thread;
use crate::runtime::{config, process, ring};
use crate::sys::libc;

/// Whether this command of `fcntl` is `F_DUPFD` or `F_DUPFD_CLOEXEC`.
pub fn is_dup_command(command: i32) -> bool {
    matches!(command, 0 | 1030)
}

/// For a call whose meaning could not be found out later, when a blocking call gets the ring.
pub fn get_ring() {
    if process::ring_token() == 0 && config::get().osrt && !must_avoid_syscalls() {
        let thread = Thread::current();
        if !thread.is_in_profiler.get() && !thread.is_shared() {
            ring::acquire_early();
        }
    }
}

/// The descriptor that the call has returned, or a negative number.
fn returned(call: &Call) -> i32 {
    match (call.action, call.result) {
        (Action::OpenStream | Action::ReopenStream | Action::Popen, 0) => -1,
        (Action::OpenStream | Action::ReopenStream | Action::Popen, stream) => {
            // SAFETY: these return a `FILE`.
            unsafe { LibcObject::new(stream as usize, libc::is_glibc()) }.stream_descriptor()
        }
        _ => call.status(),
    }
}

fn path_index(call: &Call) -> u8 {
    if let Action::Open(index) = call.action { index } else { 0 }
}

pub fn after(call: &mut Call) {
    let fd @ 0.. = returned(call) else { return };
    if matches!(call.action, Action::SocketPair | Action::CreateEventFd | Action::CreateEpoll) {
        get_ring();
    }
    match (access(), call.action) {
        (Access::Full, _) => learn(call, fd),
        (Access::Erase, Action::Dup) if fd != call.int(0) => descriptors::erase(fd),
        _ => {}
    }
}

fn learn(call: &mut Call, fd: i32) {
    match call.action {
        Action::Open(_) | Action::OpenStream => {
            // SAFETY: the kernel has read the path.
            descriptors::learn(fd, Some(unsafe { call.text(path_index(call)) }));
            note_opened_fifo(call, fd);
        }
        Action::ReopenStream | Action::Popen => drop(descriptors::learn(fd, None)),
        // SAFETY: the kernel has written both descriptors.
        Action::Pipe => drop(unsafe { call.read(0) }.and_then(descriptors::learn_pipe)),
        // SAFETY: the kernel has written both descriptors.
        Action::SocketPair => drop(unsafe { call.read(3) }.and_then(descriptors::learn_pair)),
        Action::Bind => drop(descriptors::learn_socket(call.int(0), None)),
        Action::Accept => descriptors::learn_accepted(fd),
        Action::CreateEventFd => descriptors::learn_anonymous(fd, ObjectKind::EventFd),
        Action::CreateSignalFd => descriptors::learn_anonymous(fd, ObjectKind::Signal),
        Action::CreateTimer => descriptors::learn_anonymous(fd, ObjectKind::Timer),
        Action::CreateEpoll => descriptors::learn_anonymous(fd, ObjectKind::Descriptors),
        _ => descriptors::copy(call.int(0), fd),
    }
}

/// Opening one end of a FIFO ends a wait to open the other.
fn note_opened_fifo(call: &mut Call, fd: i32) {
    if let Some(fifo) = descriptors::get(fd).filter(|descriptor| descriptor.kind == ObjectKind::Pipe) {
        let key = Class::Opened.key(fifo.incoming | fifo.outgoing);
        call.replaced = notes::last(key);
        // With the tick of its start, the call that waited cannot seem to have ended the other.
        notes::leave_at(key, Phase::Done, call.start);
    }
}

pub fn describe_open(call: &Call) -> Wait {
    let fd = returned(call);
    let error = if fd < 0 { libc::errno() } else { 0 };
    let wait = match descriptors::get(fd) {
        Some(descriptor) => {
            Wait { is_for_room: descriptor.incoming == 0 && descriptor.outgoing != 0, ..Wait::on_descriptor(fd) }
        }
        None if [0, ENOENT, EACCES, EEXIST, EINTR].contains(&error) => {
            // SAFETY: these results show that the kernel has read the path.
            Wait { name: Name::of(unsafe { call.text(path_index(call)) }), ..Wait::on(ObjectKind::File, 0) }
        }
        None => Wait::on(ObjectKind::File, 0),
    };
    wait.ended(outcome_of(error), call.replaced.and_then(|wake| notes::judge(call, wake)))
}
