//! What a wait on one descriptor is a wait on.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use forkline_formats::model::{ObjectKind, privacy, text};
use forkline_tracer::Pid;
use forkline_tracer::proc::{Dir, FileId, FileType, OWN, OpenFile};

use super::call::Interest;
use super::look::Look;
use super::wait::{Reach, Resource, Target};
use crate::sources::waits::sockets::address;

/// The device of every pipe that is no FIFO.
static PIPE_DEVICE: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let (reader, _writer) = std::io::pipe().ok()?;
    Some(OpenFile::at(&OWN.path.join(format!("fd/{}", reader.as_raw_fd())))?.id.device)
});

pub fn target(interest: Interest, look: &mut Look) -> Target {
    look.dir.open_file(interest.fd).map_or(Target::of_kind(ObjectKind::Unknown), |file| describe(file, interest, look))
}

pub fn describe(file: OpenFile, Interest { fd, is_for_room }: Interest, look: &mut Look) -> Target {
    match file.file_type {
        FileType::Pipe => pipe(file, fd, is_for_room, &look.dir),
        FileType::Socket => socket(file.id, fd, is_for_room, look),
        FileType::Device => Target::of_kind(ObjectKind::Device).named(path_of(fd, &look.dir)),
        FileType::Other => other(file.id, fd, &look.dir),
    }
}

pub fn path_of(fd: u32, dir: &Dir) -> String {
    text::from_bytes(fs::read_link(dir.path(&format!("fd/{fd}"))).unwrap_or_default().as_os_str().as_bytes())
}

/// Whatever a poll asks of one end of a pipe, it is the other end that answers.
fn pipe(file: OpenFile, fd: u32, is_for_room: bool, dir: &Dir) -> Target {
    let is_for_room = if file.can_read == file.can_write { is_for_room } else { file.can_write };
    let other_end = if is_for_room { Resource::ReadEnd(file.id) } else { Resource::WriteEnd(file.id) };
    let mut target = if Some(file.id.device) == *PIPE_DEVICE {
        Target::new(ObjectKind::Pipe, file.id.inode, Reach::Holders(other_end))
    } else {
        Target::new(ObjectKind::Pipe, file.id.inode, Reach::HoldersOrAnyone(other_end)).named(path_of(fd, dir))
    };
    target.object.is_for_room = is_for_room;
    target
}

fn socket(id: FileId, fd: u32, is_for_room: bool, look: &mut Look) -> Target {
    let found = look.tools.sockets.find(id.inode, &look.dir, fd, look.began, &mut look.tools.budget);
    look.is_provisional |= found.is_none();
    let socket = found.unwrap_or_default();
    if socket.is_listener && !is_for_room {
        // Python's multiprocessing makes such addresses up, in a private folder, for its own processes.
        let is_private = socket.address.contains("/pymp-");
        let reach = if is_private { Reach::Family } else { Reach::Anyone };
        return Target::new(ObjectKind::Listener, id.inode, reach).named(socket.address);
    }
    let peer = Resource::Socket(FileId { inode: socket.peer, ..id });
    let reach = if socket.peer == 0 { Reach::Anyone } else { Reach::Holders(peer) };
    let mut target = Target::new(ObjectKind::Socket, id.inode, reach).named(socket.peer_address);
    target.object.is_for_room = is_for_room;
    target
}

fn other(id: FileId, fd: u32, dir: &Dir) -> Target {
    let path = path_of(fd, dir);
    Target::of_kind(match path.strip_prefix("anon_inode:") {
        // The kernel writes to these too, for asynchronous I/O and for devices.
        Some("[eventfd]") => ObjectKind::EventFd,
        Some("[timerfd]") => ObjectKind::Timer,
        Some("[signalfd]") => ObjectKind::Signal,
        Some("[eventpoll]") => ObjectKind::Descriptors,
        Some("[pidfd]") => return process(fd, dir).unwrap_or(Target::of_kind(ObjectKind::Child)),
        None if path.starts_with('/') => return Target::new(ObjectKind::File, id.inode, Reach::Anyone).named(path),
        _ => ObjectKind::Unknown,
    })
}

/// The process that a pidfd stands for.
fn process(fd: u32, dir: &Dir) -> Option<Target> {
    let info = String::from_utf8(dir.read(&format!("fdinfo/{fd}")).ok()?).ok()?;
    let proc_id = info.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok()?;
    let status = Dir::from_proc_id(proc_id).status().ok()?;
    let depth = dir.status().ok()?.pids().count().checked_sub(1)?;
    let inner_pid = status.pids().nth(depth).map_or(0, Pid::as_raw);
    Some(Target::new(ObjectKind::Child, inner_pid as u64, Reach::Process(status.pid()?)))
}

/// A socket that is being connected.
pub fn connection(fd: u32, at: u64, len: u64, look: &Look) -> Target {
    let name = address::from_sockaddr(&look.memory(at, (len as usize).min(size_of::<libc::sockaddr_storage>())));
    let inode = look.dir.open_file(fd).map_or(0, |file| file.id.inode);
    Target::new(ObjectKind::Socket, inode, Reach::Anyone).named(name.unwrap_or_default())
}

/// A file that is being opened.
pub fn opened(folder: i32, at: u64, is_for_room: bool, look: &Look) -> Target {
    let bytes = look.memory(at, libc::PATH_MAX as usize);
    let path = Path::new(OsStr::from_bytes(bytes.split(|&byte| byte == 0).next().unwrap_or_default()));
    let (start, rest) = match path.strip_prefix("/") {
        Ok(rest) => (look.dir.path("root"), rest),
        Err(_) if folder == libc::AT_FDCWD => (look.dir.path("cwd"), path),
        Err(_) => (look.dir.path(&format!("fd/{folder}")), path),
    };
    let name = privacy::mask_path(fs::read_link(&start).unwrap_or_default().join(rest).as_os_str().as_bytes());
    // If it is the path's file system that holds the thread up, to follow the path would hold us up too.
    let function = look.dir.read("wchan").unwrap_or_default();
    let is_at_fifo = [&b"wait_for_partner"[..], b"fifo_open", b"pipe_wait"].iter().any(|it| function.starts_with(it));
    let Some(fifo) = is_at_fifo.then(|| OpenFile::at(&start.join(rest))).flatten() else {
        return Target::of_kind(ObjectKind::File).named(name);
    };
    let mut target = Target::new(ObjectKind::Pipe, fifo.id.inode, Reach::Anyone).named(name);
    target.object.is_for_room = is_for_room;
    target
}
