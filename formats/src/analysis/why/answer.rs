//! What `why` has found.

use std::ops::Range;

use serde::Serialize;

use crate::model::{ProcessId, Time};

/// The answer for one command: a recording's, a rank's, or a process that was asked about.
#[derive(Debug)]
pub struct Answer {
    /// The command's process, with no stack.
    pub command: Party,
    /// How the command ended, as the rest of a sentence that begins with its name.
    pub outcome: String,
    /// The time that is to be explained.
    pub wall_ns: u64,
    /// For a job that repeats its work on a GPU, the part of that time which is neither its start-up nor its exit.
    pub steady: Option<SteadyPhase>,
    /// What made the command fail or deadlock, and then the rest by their time. Those of a start-up come last.
    pub causes: Vec<Cause>,
    /// What stalled an event loop, and then what tasks awaited, whether or not that was on the critical path.
    pub loop_causes: Vec<LoopCause>,
    /// The time that the recording does not explain.
    pub unexplained_ns: u64,
    /// Where most of that went, if it went to one wait.
    pub unexplained: Option<String>,
    /// When the critical path was in which process, to a thousandth of the wall time.
    pub path: Vec<(ProcessId, Range<Time>)>,
}

impl Answer {
    /// The time of the phase that the cause is in.
    pub fn phase_ns(&self, cause: &Cause) -> u64 {
        match &self.steady {
            Some(steady) if cause.is_start_up => self.wall_ns - steady.time_ns,
            Some(steady) if !cause.kind.is_fault() => steady.time_ns,
            _ => self.wall_ns,
        }
    }
}

/// The time from the end of a GPU job's start-up to its last operation.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SteadyPhase {
    /// Its length.
    pub time_ns: u64,
    /// The part of it for which the busiest device was at work.
    pub gpu_busy_ns: u64,
    /// The part of it that the recording does not explain.
    pub unexplained_ns: u64,
}

/// What a culprit did. The names are those of `why --json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CauseKind {
    /// It ran.
    Cpu,
    /// It was ready to run, and had no CPU.
    Queued,
    /// It slept, or waited out a timeout.
    Sleep,
    /// It was in file I/O.
    Io,
    /// It held the GIL that the path waited for.
    Gil,
    /// It is a program that ran many times, briefly.
    Spawn,
    /// It waited for something outside the tree.
    Outside,
    /// It waited for work on a GPU.
    Gpu,
    /// It launched one GPU operation after another.
    Launch,
    /// It synchronised with a GPU again and again.
    Sync,
    /// It is in a deadlock.
    Deadlock,
    /// It died of a signal.
    Crash,
    /// It exited with a status other than 0.
    Failure,
}

impl CauseKind {
    /// Whether it kept the command from succeeding, rather than slowed it.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Deadlock | Self::Crash | Self::Failure)
    }
}

/// One reason for a command's time or its failure.
#[derive(Debug)]
pub struct Cause {
    /// What the culprit did.
    pub kind: CauseKind,
    /// Its time on the critical path. A crash or a failure has none.
    pub time_ns: u64,
    /// Of equal work in several threads, this is the one with most of it.
    pub culprit: Party,
    /// The user's function that it was in, if it was in one.
    pub function: Option<String>,
    /// Whether it lies outside the answer's [`SteadyPhase`].
    pub is_start_up: bool,
    /// Whether it was importing Python modules.
    pub is_import: bool,
    /// From the start of the culprit's first stretch of it to the end of its last, if samples show that.
    pub during: Option<Range<Time>>,
    /// The thread that waited for the culprit, the one that waited for that, and so on.
    pub waiters: Vec<Party>,
    /// The members of a deadlock.
    pub cycle: Vec<Party>,
    /// Whether any link between the command and the culprit was worked out rather than seen.
    pub is_inferred: bool,
    /// A sentence that says who did what.
    pub headline: String,
    /// Lines that say more, such as who waited.
    pub details: Vec<String>,
    /// What would help.
    pub advice: &'static str,
}

/// What code did to its event loop. The names are those of `why --json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LoopCauseKind {
    /// It kept the loop from polling.
    Stall,
    /// It was suspended.
    Await,
}

/// One reason why an asyncio program was slow to answer.
#[derive(Debug, Serialize)]
pub struct LoopCause {
    /// What the code did.
    pub kind: LoopCauseKind,
    /// Its time, in all processes and tasks together.
    pub time_ns: u64,
    /// How many stalls it caused, or how often a task was seen to arrive at the await.
    pub count: u64,
    /// The longest of those.
    pub longest_ns: u64,
    /// Where most of the time was.
    #[serde(flatten)]
    pub culprit: Party,
    /// A sentence that says who did what.
    #[serde(rename = "text")]
    pub headline: String,
    /// A line that says more, or nothing.
    #[serde(skip)]
    pub detail: String,
}

/// A thread that has a part in a cause.
#[derive(Clone, Debug, Serialize)]
pub struct Party {
    /// Its process.
    #[serde(skip)]
    pub id: ProcessId,
    /// Its process's pid.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
    /// Its process's label.
    pub process: String,
    /// Its frames, innermost first.
    pub stack: Vec<String>,
    /// What it waited on, if it waited.
    pub waits_on: Option<String>,
}
