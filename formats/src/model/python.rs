//! The notes that only Python sampling writes.

use serde::{Deserialize, Serialize};

/// Why a process's Python stacks are missing, wholly or in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PythonGap {
    /// The process ran this interpreter, such as `PyPy`, which cannot be sampled.
    Unsupported(String),
    /// The kernel refused access to the process's memory.
    Denied,
    /// The process has Python's code, but no interpreter was found. The text is py-spy's error.
    NoInterpreter(String),
    /// The stacks could not be read for a time. The text is py-spy's error.
    Unreadable(String),
    /// The reader process crashed or hung on this process. The text says how.
    ReaderFailed(String),
}
