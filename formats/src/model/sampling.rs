//! How well a process's stacks could be sampled.

use serde::{Deserialize, Serialize};

/// Running totals for one process, over all of its programs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    /// How often a thread's Python stack was read.
    pub python_reads: u64,
    /// How many of those reads gave no stack that could be trusted.
    pub python_failures: u64,
    /// CPU time that has no native samples because of `native_gap`, without that of threads that were running Python.
    pub unsampled_cpu_ns: u64,
    /// Why running threads have no native stacks, if they should have had some.
    pub native_gap: Option<NativeGap>,
    /// The programs and libraries that had samples and could not be read, each as `PATH: error`.
    pub unreadable_modules: Vec<String>,
}

/// Why a process's native stacks are missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NativeGap {
    /// The machine gives this user no perf events. The text says why.
    PerfDenied(String),
    /// This process could not be sampled. The text is the error.
    Unreadable(String),
}

impl NativeGap {
    /// What to tell a user who may have no perf events, for this reason.
    pub fn advice_if_denied(why: &str) -> String {
        format!("Perf events are denied: {why}. --sample=process-tree gets the stacks by briefly interrupting threads")
    }
}
