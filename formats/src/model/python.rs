//! What sampling finds in a Python process.

use serde::{Deserialize, Serialize};

/// One thread in one sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStack {
    pub tid: u32,
    /// Its name in Python, if that was looked up.
    pub name: Option<String>,
    /// It had a CPU or was queued for one. A thread that waits for the GIL is not running.
    pub is_running: bool,
    /// Outermost first.
    pub frames: Vec<String>,
}

/// Why a process's Python stacks are missing, wholly or in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PythonGap {
    /// What it ran, such as `PyPy`.
    Unsupported(String),
    /// The kernel refused access to its memory.
    Denied,
    /// It has Python's code, but no interpreter was found. This and the next have py-spy's error.
    NoInterpreter(String),
    Unreadable(String),
    /// What the reader process did when it was given this one.
    ReaderFailed(String),
}
