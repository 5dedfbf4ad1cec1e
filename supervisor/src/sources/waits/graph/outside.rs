//! The ways out of a deadlock that are too costly to look for until there seems to be one.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};

use forkline_formats::model::ObjectKind;
use forkline_tracer::proc::{self, Dir, FileId};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::stat::{major, minor};
use nix::sys::time::TimeValLike;
use rustc_hash::FxHashSet;

use super::holdings::Class;
use super::process::Processes;
use super::thread::Waiting;
use crate::sources::waits::thread::{Resource, timeout_option};

/// A machine may have millions of descriptors and mappings, so the search outside the tree ends after this many.
const TOTAL_ENTRIES: usize = 10_000;
const DESCRIPTORS_EACH: usize = 512;
const MAX_ANCESTORS: usize = 64;

/// The pipes and sockets that this process has. What it was given came from outside, where it may be held unseen.
pub fn own_channels() -> Vec<FileId> {
    let dir = Dir::of(nix::unistd::getpid());
    let files = dir.descriptors().into_iter().flatten().filter_map(|fd| dir.open_file(fd));
    files.filter(|file| file.is_channel()).map(|file| file.id).collect()
}

/// Those of `resources` that something outside the tree has, or could open.
pub fn reachable(resources: &FxHashSet<Resource>, tree: &Processes, inherited: &[FileId]) -> FxHashSet<Resource> {
    let is_open = |resource: &Resource| match resource {
        Resource::ReadEnd(file) | Resource::WriteEnd(file) | Resource::Socket(file) => inherited.contains(file),
        Resource::Mapping(file) => is_public_semaphore(*file),
        Resource::Lock(_) => false,
    };
    let mut found = FxHashSet::from_iter(resources.iter().copied().filter(is_open));
    let is_needed = |class: &Class| resources.difference(&found).any(|&resource| Class::of(resource) == *class);
    let classes = Vec::from_iter(Class::ALL.into_iter().filter(is_needed));
    if classes.is_empty() {
        return found;
    }
    let mut credit = TOTAL_ENTRIES;
    for dir in nearest_first(tree).into_iter().map(Dir::from_proc_id) {
        if dir.status().is_ok_and(|status| status.pid().is_none_or(|pid| !tree.contains_key(&pid))) {
            for listing in classes.iter().filter_map(|class| class.read(&dir, DESCRIPTORS_EACH)) {
                found.extend(listing.resources.into_iter().filter(|resource| resources.contains(resource)));
                credit = credit.saturating_sub(listing.entries);
            }
        }
        if credit == 0 {
            log::debug!("not every process was searched for a way out of a deadlock: there are too many");
            break;
        }
    }
    found
}

/// The processes in `/proc`. What a tree shares it has mostly from its ancestors, and with those born at its time.
fn nearest_first(tree: &Processes) -> Vec<u64> {
    let parent = |&id: &u64| Dir::from_proc_id(id).status().ok()?.number("PPid");
    let first = tree.values().find_map(|process| process.pids().next()).map_or(0, |id| id.as_raw() as u64);
    let ancestors = Vec::from_iter(std::iter::successors(Some(first), parent).take(MAX_ANCESTORS));
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut ids = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u64>().ok()));
    ids.sort_by_cached_key(|id| (!ancestors.contains(id), id.abs_diff(first)));
    ids
}

/// Whether the file is a semaphore with a name. Python's multiprocessing makes up names that only its processes know.
fn is_public_semaphore(file: FileId) -> bool {
    let is_on_device = |device| (major(device) as u32, minor(device) as u32) == file.device;
    let mut entries = fs::read_dir("/dev/shm").into_iter().flatten().flatten();
    fs::metadata("/dev/shm").is_ok_and(|folder| is_on_device(folder.dev()))
        && entries.any(|it| it.ino() == file.inode && !it.file_name().as_encoded_bytes().starts_with(b"sem.mp-"))
}

/// Whether the thread waits on a socket that has a timeout of its own. Only a copy of the descriptor can say. The
/// thread's call holds the socket open as long as it lasts, so the copy delays no close.
pub fn has_socket_timeout(waiting: &Waiting) -> bool {
    let timeout = || {
        let (fd, option) = timeout_option(&waiting.call).filter(|_| waiting.wait.is_on(ObjectKind::Socket))?;
        let pidfd = proc::open_pidfd(waiting.ids.pid, 0)?;
        // SAFETY: the call takes no pointer, and a result that is not negative is a new descriptor that nothing owns.
        let socket = unsafe {
            let copy = libc::syscall(libc::SYS_pidfd_getfd, pidfd.as_raw_fd(), fd, 0);
            (copy >= 0).then(|| OwnedFd::from_raw_fd(copy as i32))?
        };
        match option {
            libc::SO_SNDTIMEO => getsockopt(&socket, sockopt::SendTimeout).ok(),
            _ => getsockopt(&socket, sockopt::ReceiveTimeout).ok(),
        }
    };
    timeout().is_some_and(|timeout| timeout.num_microseconds() != 0)
}
