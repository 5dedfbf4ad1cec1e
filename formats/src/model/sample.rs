//! Samples of threads: the one model for stacks, in every language.
//!
//! A thread has two series. Its *wall* samples divide its life into stretches, each with one state and one stack. Its
//! *CPU* samples are taken more often and only while it runs, and each stands for some CPU time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::time::Time;
use super::wait::Blocked;

/// The language of a frame's function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    /// Machine code, a JIT's included.
    #[default]
    Native,
    /// A function of CPython's.
    Python,
}

/// Who wrote a Python function, as far as the place of its file says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeOrigin {
    /// The user. Native frames have this too, since nothing is known of them.
    #[default]
    Own,
    /// It is of an installed package.
    Package,
    /// It is of the standard library.
    Standard,
}

/// One level of a stack. It has names and no addresses, so it means the same on another machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// The function's language.
    pub language: Language,
    /// Who wrote the function.
    pub origin: CodeOrigin,
    /// The function's name, demangled.
    pub function: String,
    /// The file name of the program or library, for a native function.
    pub module: String,
    /// The source file, if that is known.
    pub file: String,
    /// The line at which the function begins, or 0.
    pub first_line: u32,
    /// The line that the frame was at, or 0.
    pub line: u32,
}

impl Frame {
    /// The module of a system call, and of CPU time in the kernel.
    pub const KERNEL: &str = "[kernel]";
    /// The outermost frame of a stack whose callers could not be found.
    pub const TRUNCATED: &str = "[truncated]";
    /// The only frame of CPU time that no sampler saw.
    pub const NOT_SAMPLED: &str = "[not sampled]";

    /// The frame, under the innermost Python one, of a thread that is running Python's garbage collector.
    pub const GARBAGE_COLLECTION: &str = "[garbage collection]";

    /// A native frame with no source.
    pub fn native(function: impl Into<String>, module: impl Into<String>) -> Self {
        Self { function: function.into(), module: module.into(), ..Self::default() }
    }

    /// Whether it stands for CPU time that has no stack, rather than for a function.
    pub(crate) fn is_placeholder(&self) -> bool {
        [Self::NOT_SAMPLED, Self::KERNEL].contains(&self.function.as_str())
    }

    /// Whether it is code with no symbol, which goes by its module and its address there.
    pub fn is_unnamed(&self) -> bool {
        self.function.strip_prefix(&self.module).is_some_and(|rest| rest.starts_with("+0x"))
    }

    /// The function's name, which is the same at each of its lines: `function (file:first line)` in Python.
    pub fn name(&self) -> String {
        self.name_at(self.first_line)
    }

    /// The same with the line that the frame was at.
    pub fn name_with_line(&self) -> String {
        self.name_at(self.line)
    }

    fn name_at(&self, line: u32) -> String {
        match self.language {
            Language::Python => format!("{} ({}:{line})", self.function, self.file),
            Language::Native => self.function.clone(),
        }
    }
}

/// Frames, outermost first. Samplers share a frame among all the stacks that have it.
pub type Stack = Vec<Arc<Frame>>;

/// What a thread was doing. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ThreadState {
    /// It had a CPU.
    OnCpu = 1,
    /// It was ready to run, and had no CPU.
    Queued = 2,
    /// It was blocked in a way that a signal can end.
    Sleeping = 3,
    /// It was blocked in a way that no signal can end, as for a disk.
    Uninterruptible = 4,
    /// Job control or a tracer had stopped it.
    Stopped = 5,
    /// It was blocked, waiting for Python's GIL.
    GilWait = 6,
}

impl ThreadState {
    /// What exports and the page call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::OnCpu => "on CPU",
            Self::Queued => "queued",
            Self::Sleeping => "sleeping",
            Self::Uninterruptible => "uninterruptible",
            Self::Stopped => "stopped",
            Self::GilWait => "GIL wait",
        }
    }

    /// Whether the thread had a CPU or was queued for one.
    pub fn is_running(self) -> bool {
        matches!(self, Self::OnCpu | Self::Queued)
    }
}

/// What a sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The thread's time from this sample to its next wall sample or end, all in this state.
    Wall(ThreadState),
    /// This many nanoseconds of CPU time, up to the sample.
    Cpu(u64),
    /// The end of the thread's last wall sample, as when the thread or a window ends. It has no stack.
    End,
}

/// One look at one thread. Each of a thread's two series is in order of time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The thread's id, as forkline sees it.
    pub tid: u32,
    /// When it was taken.
    pub time: Time,
    /// What it stands for.
    pub measure: Measure,
    /// Empty if the thread has no frames that could be read.
    pub stack: Stack,
    /// For a wall sample of a thread in a system call that waits, what it waits on.
    pub blocked: Option<Arc<Blocked>>,
}

impl Sample {
    /// A `tid` from here up is the number of one of the process's asyncio tasks. A task has wall samples while it is
    /// suspended, whose stack is its chain of awaits.
    pub const FIRST_TASK: u32 = 1 << 31;
}
