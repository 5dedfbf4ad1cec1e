//! Tells whether a process that has no tracer of ours is still there, and how it ended.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use forkline_formats::model::Status;
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, Dir};
use procfs::ProcError;

use super::describe;

pub(super) struct ExitWatch {
    pub pid: Pid,
    /// Tells the process from a later one with its pid. `None` if it was gone before the watch began.
    start_time: Option<u64>,
    pidfd: Option<OwnedFd>,
    /// The number of its program, from its latest announcement. An exec makes that larger.
    pub image: Option<u32>,
}

impl ExitWatch {
    pub fn new(pid: Pid) -> Self {
        Self { pid, start_time: Dir::of(pid).start_time(), pidfd: proc::open_pidfd(pid, 0), image: None }
    }

    /// `None` while the process runs.
    pub fn exit_status(&self) -> Option<Status> {
        let stat = Dir::of(self.pid).process().and_then(|process| process.stat());
        // Any other failure, such as a lack of descriptors, says nothing of the process.
        if matches!(&stat, Err(ProcError::Io(error, _)) if error.raw_os_error() != Some(libc::ESRCH)) {
            return None;
        }
        let raw_status = match stat.ok().filter(|stat| Some(stat.starttime) == self.start_time) {
            Some(stat) if stat.state != 'Z' || stat.num_threads > 1 => return None,
            // A zombie shows 0 in place of its status to those who may not trace it.
            Some(zombie) => zombie.exit_code.filter(|&code| code != 0 || zombie.wchan != 0),
            None => self.status_after_reaping(),
        };
        Some(raw_status.map_or(Status::Unknown, |raw| describe::status(ExitStatus::from_raw(raw))))
    }

    /// Linux 6.15 and later keep the status for the holder of a pidfd.
    fn status_after_reaping(&self) -> Option<i32> {
        /// `_IOWR(0xff, 11, struct pidfd_info)`, for the 64 bytes of that struct's first version.
        const PIDFD_GET_INFO: u32 = 0xc040_ff0b;
        const PIDFD_INFO_EXIT: u32 = 1 << 3;
        // The first version of `struct pidfd_info` starts with a mask and ends with the status.
        let mut info = [0; 16];
        info[0] = PIDFD_INFO_EXIT;
        // SAFETY: the request's number includes the size, which is that of `info`.
        let result = unsafe { libc::ioctl(self.pidfd.as_ref()?.as_raw_fd(), PIDFD_GET_INFO as _, &mut info) };
        (result == 0 && info[0] & PIDFD_INFO_EXIT != 0).then_some(info[15] as i32)
    }
}
