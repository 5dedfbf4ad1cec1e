//! The programs that a process ran, and whether each got the hooks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::arguments::Arguments;
use super::thread::ThreadTimes;
use super::time::Time;

/// Whether a program got the hooks, or why not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hooks {
    /// The tracer injected the hooks.
    Injected,
    /// `-t` asked for no hooks.
    Off,
    /// It matched `--no-hook`.
    Excluded,
    /// It is statically linked, so no loader can preload the hooks.
    Static,
    /// It is built for an architecture that the hooks are not.
    UnsupportedArch,
    /// It gains privilege, so its loader refuses preloads.
    Setuid,
    /// Its executable may be run but not read.
    Unreadable,
    /// The injection failed, for this reason.
    Failed(String),
    /// No tracer was there, so it has the hooks only if it inherited the injection variable.
    #[default]
    Inherited,
}

/// What an exec did to an environment variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VariableChange {
    /// The new program lacks the variable.
    Cleared,
    /// The new program has another value for the variable.
    Replaced,
}

/// What one exec loaded. Forked children share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    /// Its arguments, with secrets masked.
    pub argv: Arguments,
    /// The path of its executable.
    pub executable: String,
    /// The index in `argv` of the script whose `#!` line named the executable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_index: Option<usize>,
    /// Whether it got the hooks.
    pub hooks: Hooks,
    /// The values of the [`KEPT_VARIABLES`](crate::model::privacy::KEPT_VARIABLES) at its exec.
    pub environment: BTreeMap<String, String>,
    /// The variables that profilers rely on, and that this exec cleared or changed.
    pub changed_variables: BTreeMap<String, VariableChange>,
    /// `NVTX_DISABLE` was set.
    pub nvtx_disabled: bool,
    /// The injection variables that named another tool, whose place forkline took.
    pub injection_replaced: Vec<String>,
}

impl Program {
    /// The last part of `argv[0]`, or of the executable's path. For a script, that is its interpreter.
    pub fn invoked_name(&self) -> &str {
        let paths = self.argv.get(0).into_iter().chain([&*self.executable]);
        paths.filter_map(|path| Path::new(path).file_name()?.to_str()).next().unwrap_or("?")
    }

    /// What the kernel names its first thread after: the file that was given to the exec.
    pub(super) fn kernel_name(&self) -> &str {
        let script = self.script_index.and_then(|index| Path::new(self.argv.get(index)?).file_name()?.to_str());
        script.unwrap_or(self.invoked_name())
    }
}

/// A stretch of a process's life in which it ran one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    /// When the process began to run the program.
    pub time: Time,
    /// Whether the program is the parent's, from a fork, rather than the result of an exec.
    pub inherited: bool,
    /// The working directory at that time.
    pub cwd: String,
    /// The program that it ran.
    pub program: Arc<Program>,
    /// What the process had used before it loaded the program, if the tracer saw the exec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_before: Option<UsedBefore>,
    /// The highest resident size that a snapshot showed, once an exec has replaced the program.
    #[serde(skip)]
    pub seen_peak_rss_bytes: Option<u64>,
}

/// A process's running totals at an exec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsedBefore {
    /// The CPU time of all its threads.
    pub cpu_ns: u64,
    /// The times of the thread that made the exec, which lives on.
    pub thread: Option<ThreadTimes>,
}

/// A pattern of `--hook` or `--python-functions` that matched no function in any process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnmatchedHook {
    /// The pattern, as typed.
    pub pattern: String,
    /// The functions that nearly matched, as `LIB:SYMBOL` or `module.qualname`, the nearest first.
    pub near_misses: Vec<String>,
}
