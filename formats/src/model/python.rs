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
    /// The process has Python's code, but no interpreter was found. The text says why.
    NoInterpreter(String),
    /// The stacks could not be read for a time. The text says why.
    Unreadable(String),
    /// The reader crashed or hung on this process, and the text says how. Only older recordings have it: their stacks
    /// were read by a child process.
    ReaderFailed(String),
}
