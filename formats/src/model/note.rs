//! The facts about a process tree that a recording stores, one JSON line each.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::capture::{Attachment, NeverStarted, Window};
use super::crash::{CrashStack, SignalSource};
use super::cuda::Cuda;
use super::descriptor::Descriptor;
use super::failed_exec::FailedExec;
use super::label::Category;
use super::lifecycle::{Birth, End, ProcessId, Release};
use super::losses::LossCounters;
use super::part::Part;
use super::process::Process;
use super::program::{Image, UnmatchedHook};
use super::python::{PythonArming, PythonGap};
use super::sampling::Sampling;
use super::session::Session;
use super::snapshot::ProcessSnapshot;
use super::thread::ThreadTimes;
use super::time::Time;
use super::wait::Deadlock;

/// One line of a notes chunk. Notes apply in the order of the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    /// Opens a segment.
    Session(Session),
    /// The present state of a live process, so that a segment needs none of those before it.
    Restated(Box<Process>),
    /// Something happened to a process.
    Process(ProcessId, Change),
    /// A capture window. Takes the place of an earlier note on a window with the same start.
    Window(Window),
    /// One of the recordings that were merged. Takes the place of an earlier note with the same number.
    Part(Box<Part>),
    /// A window of the part with that number.
    PartWindow(u32, Window),
    /// The recording was closed in good order.
    Finished(Time),
}

impl Note {
    /// The id of the process that the note is about, and its birth if the note has that. No other field holds a process
    /// id, so renumbering needs only these.
    pub fn subject_mut(&mut self) -> Option<(&mut ProcessId, Option<&mut Birth>)> {
        match self {
            Self::Restated(process) => Some((&mut process.id, Some(&mut process.birth))),
            Self::Process(id, Change::Born(birth)) => Some((id, Some(birth))),
            Self::Process(id, _) => Some((id, None)),
            Self::Session(_) | Self::Window(_) | Self::Part(_) | Self::PartWindow(..) | Self::Finished(_) => None,
        }
    }
}

/// Something that happened to a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// The process started. If it was forked, it has its parent's program, title and categories.
    Born(Birth),
    /// The process loaded a new program, which ended its other threads.
    Exec(Image),
    /// The process could not start a program.
    ExecFailed(Box<FailedExec>),
    /// The present program did not get the hooks after all, for this reason.
    InjectionFailed(String),
    /// The process rewrote its command line.
    Title(String),
    /// Sampling found the name by which the process's Python program knows it.
    WorkerName(String),
    /// A thread was created.
    ThreadStarted {
        /// The new thread.
        tid: u32,
        /// When it was created.
        time: Time,
        /// The thread that created it, if the tracer saw that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        creator: Option<u32>,
    },
    /// A thread ended.
    ThreadEnded {
        /// The latest thread with this id.
        tid: u32,
        /// When it ended.
        time: Time,
    },
    /// The kernel's name for a thread changed.
    ThreadComm {
        /// The latest thread with this id.
        tid: u32,
        /// Its `comm`.
        name: String,
    },
    /// A thread was named through NVTX.
    ThreadNamed {
        /// The latest thread with this id.
        tid: u32,
        /// The name, which takes precedence over any other.
        name: String,
    },
    /// Sampling found the name that Python's `threading` has for a thread.
    ThreadPythonName {
        /// The latest thread with this id.
        tid: u32,
        /// The name, which lasts until an exec.
        name: String,
    },
    /// Replaces a thread's times.
    ThreadTimes {
        /// The latest thread with this id.
        tid: u32,
        /// Its totals so far.
        times: ThreadTimes,
    },
    /// An NVTX category was named.
    CategoryNamed(Category),
    /// forkline examined the process. Fields that are `None` stay as they were.
    #[serde(rename = "checkup")]
    Snapshot(ProcessSnapshot),
    /// Replaces the running totals of losses.
    #[serde(rename = "tally")]
    Losses(LossCounters),
    /// Replaces what is known of the process's use of CUDA.
    Cuda(Box<Cuda>),
    /// These `--hook` patterns matched nowhere in the tree.
    HooksUnmatched(Vec<UnmatchedHook>),
    /// These `--python-functions` patterns matched nowhere in the tree.
    PythonFunctionsUnmatched(Vec<UnmatchedHook>),
    /// Replaces how far `--python-functions` got with the process's interpreter.
    PythonArming(PythonArming),
    /// The delay or the trigger never opened a window.
    NeverStarted(NeverStarted),
    /// Replaces what is known of the attach to the process.
    Attached(Attachment),
    /// The process's first Python frame is on its timeline.
    PythonSampled,
    /// Replaces the reason why Python samples are missing.
    PythonGap(Option<PythonGap>),
    /// Replaces the running totals of how sampling went.
    Sampling(Box<Sampling>),
    /// The process is dying of a signal, which it took here.
    CrashStack(Box<CrashStack>),
    /// Replaces what is known of where the signal came from that the process is dying of.
    SignalSource(Box<SignalSource>),
    /// The process's pipes and sockets were looked at.
    Descriptors {
        /// When that was.
        time: Time,
        /// All that it was seen to have.
        held: Vec<Descriptor>,
    },
    /// Python keeps a GIL at these addresses of the process, and of its forks.
    Gil(Range<u64>),
    /// A deadlock has a member in the process. Takes the place of an earlier note on one that was found at that time.
    Deadlock(Box<Deadlock>),
    /// forkline stopped tracing the process.
    Released(Release),
    /// The process ended, and so did its threads.
    Ended(End),
}
