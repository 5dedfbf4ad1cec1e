//! Programs that a process tried to start, and could not.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// An exec or a `posix_spawn` that failed. A search along `PATH` is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedExec {
    /// When it failed.
    pub time: Time,
    /// The program, as the process named it.
    pub path: String,
    /// The error that the kernel gave.
    pub errno: i32,
}

impl FailedExec {
    /// Why it failed, in a few words.
    pub fn reason(&self) -> String {
        std::io::Error::from_raw_os_error(self.errno).kind().to_string()
    }
}

/// Adds a failure to those of a process.
pub(super) fn add(known: &mut Vec<FailedExec>, failure: FailedExec) {
    known.push(failure);
}
