//! Reads what one blocked thread waits on, from its system call's arguments, its descriptors and its memory.

mod call;
mod file_locks;
mod files;
mod futex;
mod look;
mod mappings;
mod polls;
#[cfg(test)]
mod tests;
mod wait;

use forkline_formats::model::ObjectKind;

pub use self::call::{BlockedAt, SystemCall};
use self::call::{Interest, Request};
pub use self::look::{Effort, Look, ThreadIds, WaitTools};
use self::mappings::Mappings;
pub use self::mappings::shared_files;
use self::polls::Polls;
pub use self::wait::{Holder, Reach, Resource, Target, Wait};

/// Reads the waits of one program's threads, and remembers what is costly to find.
#[derive(Default)]
pub struct WaitReader {
    mappings: Mappings,
    polls: Polls,
}

impl WaitReader {
    /// `None` for a call that is not one that waits.
    pub fn read(&mut self, call: &SystemCall, look: &mut Look) -> Option<Wait> {
        let (request, is_timed) = call.request()?;
        // A poll of no descriptors is a sleep, or a pause.
        let of_poll = |targets: Vec<Target>| {
            if targets.is_empty() {
                Wait::on(Target::of_kind(if is_timed { ObjectKind::Timer } else { ObjectKind::Signal }))
            } else {
                Wait { targets, ..Wait::default() }
            }
        };
        let wait = match request {
            Request::Descriptor(interest) => Wait::on(files::target(interest, look)),
            Request::Copy { from, to } => Wait { targets: copy_targets(from, to, look), ..Wait::default() },
            Request::Connect { fd, address, len } => Wait::on(files::connection(fd, address, len, look)),
            Request::Open { folder, path, is_for_room } => Wait::on(files::opened(folder, path, is_for_room, look)),
            Request::Poll { .. } | Request::Select { .. } | Request::Epoll(_) => {
                of_poll(self.polls.targets(request, look))
            }
            Request::Child(pid) => Wait::on(Target::new(ObjectKind::Child, pid.into(), Reach::Children)),
            Request::Sleep => Wait::on(Target::of_kind(ObjectKind::Timer)),
            Request::Signal => Wait::on(Target::of_kind(ObjectKind::Signal)),
            Request::FileLock(fd) => file_locks::wait(fd, look),
            Request::SystemVSemaphore(id) => {
                Wait::on(Target::new(ObjectKind::SharedSemaphore, id.into(), Reach::Anyone))
            }
            Request::Futex { address, operation, expected } => {
                futex::wait(address, operation, expected, &mut self.mappings, look)
            }
            Request::Unknown => Wait::on(Target::of_kind(ObjectKind::Unknown)),
        };
        Some(Wait { is_timed, ..wait })
    }
}

/// A file is always ready, so it counts only if both sides are files.
fn copy_targets(from: u32, to: u32, look: &mut Look) -> Vec<Target> {
    let sides = [Interest { fd: from, is_for_room: false }, Interest { fd: to, is_for_room: true }];
    let (mut files, others): (Vec<_>, Vec<_>) =
        sides.into_iter().map(|side| files::target(side, look)).partition(|it| it.object.kind == ObjectKind::File);
    files.truncate(1);
    if others.is_empty() { files } else { others }
}

/// The socket that a call reads or writes, and the option that holds its timeout for that.
pub fn timeout_option(call: &SystemCall) -> Option<(u32, i32)> {
    let (Request::Descriptor(Interest { fd, is_for_room }), _) = call.request()? else { return None };
    Some((fd, if is_for_room { libc::SO_SNDTIMEO } else { libc::SO_RCVTIMEO }))
}

/// Whether the call is an epoll, to whose set another thread can add at any time.
pub fn is_epoll(call: &SystemCall) -> bool {
    matches!(call.request(), Some((Request::Epoll(_), _)))
}
