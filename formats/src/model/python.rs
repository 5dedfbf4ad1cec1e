//! The notes on Python interpreters.

use serde::{Deserialize, Serialize};

/// Whether `--python-functions` times the calls in an interpreter, or why not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PythonArming {
    /// Its calls are timed.
    Armed,
    /// It was running at the attach, and its main thread has run no Python code since.
    Pending,
    /// It has this version.
    UnsupportedVersion(String),
    /// It is a Python 3.10 that was running at the attach.
    StartedEarlier,
    /// Other tools have every id of `sys.monitoring` that forkline may use.
    NoToolId,
    /// It lacks a function of the C API, or one failed.
    Failed,
}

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
