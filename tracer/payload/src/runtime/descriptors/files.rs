//! Finds out what a descriptor is, from its file.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::wait::ObjectKind;

use super::sockets;
use super::table::{self, Descriptor, Name};
use crate::runtime::links::mix;
use crate::runtime::{identity, mailbox};
use crate::sys::descriptor;

const S_IFMT: u32 = 0o170000;
const S_IFIFO: u32 = 0o010000;
const S_IFCHR: u32 = 0o020000;
const S_IFSOCK: u32 = 0o140000;
const O_ACCMODE: usize = 3;
const O_RDONLY: usize = 0;
const O_WRONLY: usize = 1;

/// Fills in the entry of any descriptor. `path` is the one that it was opened by, if that is known.
#[inline(never)]
pub fn learn(fd: i32, path: Option<&[u8]>) -> Option<()> {
    table::erase(fd);
    // A file that the program has not opened itself may be one that it never touches.
    let cached = if path.is_none() { descriptor::cached_status(fd) } else { None };
    let status = cached.or_else(|| descriptor::status(fd))?;
    let plain = |kind| Descriptor { kind, inode: status.inode, ..Descriptor::default() };
    let found = match status.mode & S_IFMT {
        S_IFSOCK => return sockets::learn_socket(fd, None).map(drop),
        S_IFIFO => {
            let (access, channel) = (descriptor::flags(fd)? & O_ACCMODE, mix(status.device, status.inode));
            let unless = |mode| if access == mode { 0 } else { channel };
            Descriptor { incoming: unless(O_WRONLY), outgoing: unless(O_RDONLY), ..plain(ObjectKind::Pipe) }
        }
        S_IFCHR => plain(ObjectKind::Device),
        _ => plain(ObjectKind::File),
    };
    match path {
        // A path such as /dev/stdin or /dev/fd/63 is only another name for a descriptor.
        Some(path) if found.kind != ObjectKind::Pipe || !path.starts_with(b"/dev/") => {
            table::set(fd, found, &Name::of(path));
        }
        _ => name_from_proc(fd, found),
    }
    Some(())
}

#[inline(never)]
fn name_from_proc(fd: i32, found: Descriptor) {
    let mut buffer = [0; 1024];
    match descriptor::target(fd, &mut buffer).unwrap_or(&[]) {
        b"anon_inode:[eventfd]" => learn_anonymous(fd, ObjectKind::EventFd),
        b"anon_inode:[eventpoll]" => learn_anonymous(fd, ObjectKind::Descriptors),
        b"anon_inode:[timerfd]" => learn_anonymous(fd, ObjectKind::Timer),
        b"anon_inode:[signalfd]" => learn_anonymous(fd, ObjectKind::Signal),
        path @ [b'/', ..] => table::set(fd, found, &Name::of(path)),
        // Any other anonymous file, such as a pidfd, is of no known kind.
        [_, ..] if found.kind == ObjectKind::File => {}
        _ => table::set(fd, found, &Name::EMPTY),
    }
}

pub fn learn_pipe([reader, writer]: [i32; 2]) -> Option<()> {
    let status = descriptor::status(reader)?;
    let (end, channel) = (
        Descriptor { kind: ObjectKind::Pipe, inode: status.inode, incoming: 0, outgoing: 0 },
        mix(status.device, status.inode),
    );
    table::set(reader, Descriptor { incoming: channel, ..end }, &Name::EMPTY);
    table::set(writer, Descriptor { outgoing: channel, ..end }, &Name::EMPTY);
    Some(())
}

/// For a file that has no inode of its own. It gets a new channel, which only its copies and a fork's will share.
pub fn learn_anonymous(fd: i32, kind: ObjectKind) {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let program = mailbox::get().map_or(0, |mailbox| mailbox.identity.load(Relaxed));
    let channel = mix(program, u64::from(identity::pid()) << 32 ^ COUNT.fetch_add(1, Relaxed));
    table::set(fd, Descriptor { kind, inode: 0, incoming: channel, outgoing: channel }, &Name::EMPTY);
}
