//! Logs the failures that the tracer survives.
//!
//! A tracee can be killed at any moment, even in a ptrace stop, and then every operation on it fails. That is routine,
//! and the wait status reports the death, so such failures are not logged.

use std::fmt::Display;
use std::io;

use nix::errno::Errno;
use procfs::ProcError;

/// An error from an operation on another process.
pub(crate) trait ProcessError: Display {
    /// Whether the error says only that the process has died.
    fn is_death(&self) -> bool;
}

impl ProcessError for Errno {
    fn is_death(&self) -> bool {
        *self == Errno::ESRCH
    }
}

impl ProcessError for io::Error {
    /// The files of a dead process vanish from `/proc`.
    fn is_death(&self) -> bool {
        matches!(self.raw_os_error(), Some(libc::ESRCH | libc::ENOENT))
    }
}

impl ProcessError for ProcError {
    fn is_death(&self) -> bool {
        match self {
            Self::NotFound(_) => true,
            Self::Io(error, _) => error.is_death(),
            _ => false,
        }
    }
}

pub(crate) trait OrLog<T> {
    /// Like `ok`, but logs the error. `operation` completes "cannot ...". Never call this between fork and exec.
    fn or_log(self, pid: impl Display, operation: &str) -> Option<T>;
}

impl<T, E: ProcessError> OrLog<T> for Result<T, E> {
    fn or_log(self, pid: impl Display, operation: &str) -> Option<T> {
        if let Err(error) = &self
            && !error.is_death()
        {
            log::debug!("pid {pid}: cannot {operation}: {error}");
        }
        self.ok()
    }
}
