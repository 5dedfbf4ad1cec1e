//! Tells a file that is being written from one that was cut short. Each writer holds a lock, which dies with it.

use std::fs::File;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

/// Where there are no locks, a file that was modified this recently counts as being written. Even a quiet recording is
/// written to each second.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

/// A lock on the file's last possible byte. Where locks are mandatory, as on SMB, one on any real byte would block
/// reads and writes.
fn lock_of_type(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: libc::off_t::MAX - 1, l_len: 1, l_pid: 0 }
}

/// Takes the writer's lock, which lasts until `file` and all its clones are closed. Where the file system refuses,
/// readers go by the modification time.
pub fn mark_as_being_written(file: &File) {
    // Several launches share a session's file, but a shared lock needs a descriptor that can read.
    if fcntl(file, FcntlArg::F_OFD_SETLK(&lock_of_type(libc::F_RDLCK))).is_err() {
        let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&lock_of_type(libc::F_WRLCK)));
    }
}

/// Tests for a writer's lock without taking one, so readers never disturb a writer or each other.
pub(crate) fn is_being_written(file: &File) -> bool {
    let mut lock = lock_of_type(libc::F_WRLCK);
    if fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok() {
        return libc::c_int::from(lock.l_type) != libc::F_UNLCK;
    }
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() < LONGEST_SILENCE)
}
