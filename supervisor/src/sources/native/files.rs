//! Opens the files that a process has mapped, whatever its root and mounts.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use forkline_tracer::proc::Dir;

use super::elf::{Elf, Stamp};
use super::headers::{Headers, malformed};
use super::maps::Region;
use crate::sources::process_memory::Process;

/// Opening a FIFO or a device may block or have effects, so the file is looked at before it is opened for reading.
pub fn open_regular(path: &Path, flags: i32) -> io::Result<File> {
    let handle = OpenOptions::new().read(true).custom_flags(libc::O_PATH | flags).open(path)?;
    if !handle.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "not a regular file"));
    }
    // A lease on the file would otherwise hold up the open.
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

/// The way to a file through a process's root. `path` is as its `maps` has it, which includes the folder of a `chroot`.
pub fn through_root(dir: &Dir, path: &Path) -> PathBuf {
    let root = dir.path("root");
    let inside = fs::read_link(&root).ok().and_then(|prefix| path.strip_prefix(prefix).ok());
    root.join(inside.or(path.strip_prefix("/").ok()).unwrap_or(path))
}

/// That of the file at the region's path, which costs less than opening it.
pub fn stamp_of_mapped(process: Process, region: &Region) -> Option<Stamp> {
    if region.is_deleted || region.is_vdso() {
        return None;
    }
    fs::metadata(through_root(&process.dir(), &region.path)).ok().map(|metadata| Stamp::of(&metadata))
}

/// Opens the file that is mapped at `region`. `expected` are its headers, if the process's memory showed them.
pub fn open_mapped(process: Process, region: &Region, expected: Option<&Headers>) -> io::Result<Elf> {
    let dir = process.dir();
    let by_path = |path: &Path| {
        let file = open_regular(path, 0)?;
        let is_same_inode = file.metadata()?.ino() == region.inode;
        // On overlayfs the inodes may differ. Without a build id, a rebuilt file may have the same headers.
        let is_told_by_headers = expected.is_some_and(|headers| !headers.build_id.is_empty() || !region.is_deleted);
        if is_same_inode || is_told_by_headers { checked(file, expected) } else { Err(replaced()) }
    };
    let by_link = |name: &str| checked(open_regular(&dir.path(name), 0)?, expected);
    let as_program = || {
        let link = fs::read_link(dir.path("exe"))?;
        let suffix = link.as_os_str().as_encoded_bytes().strip_prefix(region.path.as_os_str().as_encoded_bytes());
        if matches!(suffix, Some(b"" | b" (deleted)")) { by_link("exe") } else { Err(replaced()) }
    };
    let by_paths =
        || by_path(&through_root(&dir, &region.path)).or_else(|error| by_path(&region.path).map_err(|_| error));
    let in_map_files = || by_link(&format!("map_files/{:x}-{:x}", region.addresses.start, region.addresses.end));
    let by_links = || as_program().or_else(|_| in_map_files());
    // The file that has taken a deleted one's place may be the same build with other symbols.
    if region.is_deleted {
        by_links().or_else(|_| by_paths())
    } else {
        by_paths().or_else(|error| by_links().map_err(|_| error))
    }
}

/// Whether the file is on our root mount, or on that of the process's container. A descriptor of a file on any other
/// mount could make the program's `umount` fail.
pub fn is_on_root_mount(process: Process, file: &File) -> bool {
    let Some(mount) = mount_id(file) else { return false };
    let is_mount_of = |folder: &Path| {
        let folder = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(folder);
        folder.is_ok_and(|folder| mount_id(&folder) == Some(mount))
    };
    // After a `chroot` the link names the folder, which is often unmounted next.
    let (ours, theirs) = (Path::new("/"), process.dir().path("root"));
    is_mount_of(ours) || fs::read_link(&theirs).is_ok_and(|link| link == ours) && is_mount_of(&theirs)
}

fn mount_id(file: &File) -> Option<u64> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
}

fn checked(file: File, expected: Option<&Headers>) -> io::Result<Elf> {
    let elf = Elf::from_file(file)?;
    if expected.is_none_or(|mapped| mapped.agree_with(&elf.headers)) { Ok(elf) } else { Err(replaced()) }
}

pub fn replaced() -> io::Error {
    malformed("another file has taken its place")
}
