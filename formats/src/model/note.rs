//! The facts about a process tree that a recording stores, one JSON line each.

use serde::{Deserialize, Serialize};

use crate::capture::{Attachment, NeverStarted, Window};
use crate::cuda::Cuda;
use crate::process::{Birth, Category, Checkup, End, Image, Release, Tally, UnmatchedHook};
use crate::python::PythonGap;
use crate::{Part, Process, ProcessId, Session, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    /// Opens a segment.
    Session(Session),
    /// The present state of a live process, so that a segment needs none of those before it.
    Restated(Box<Process>),
    Process(ProcessId, Change),
    /// Takes the place of an earlier note on a window with the same start.
    Window(Window),
    /// One of the recordings that were merged. Takes the place of an earlier note with the same number.
    Part(Box<Part>),
    /// A window of the part with that number.
    PartWindow(u32, Window),
    /// The recording was closed in good order.
    Finished(Time),
}

impl Note {
    /// The process that it is about, if any, and that one's birth if it tells of it: all that holds process ids.
    pub fn subject_mut(&mut self) -> Option<(&mut ProcessId, Option<&mut Birth>)> {
        match self {
            Self::Restated(process) => Some((&mut process.id, Some(&mut process.birth))),
            Self::Process(id, Change::Born(birth)) => Some((id, Some(birth))),
            Self::Process(id, _) => Some((id, None)),
            Self::Session(_) | Self::Window(_) | Self::Part(_) | Self::PartWindow(..) | Self::Finished(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// If it was forked, it starts out with its parent's program, title and categories.
    Born(Birth),
    Exec(Image),
    /// Its present program did not get the hooks after all, for this reason.
    InjectionFailed(String),
    Title(String),
    ThreadStarted {
        tid: u32,
        time: Time,
    },
    ThreadEnded {
        tid: u32,
        time: Time,
    },
    ThreadComm {
        tid: u32,
        name: String,
    },
    ThreadNamed {
        tid: u32,
        name: String,
    },
    ThreadPythonName {
        tid: u32,
        name: String,
    },
    CategoryNamed(Category),
    /// What it leaves out stays as it was.
    Checkup(Checkup),
    Tally(Tally),
    Cuda(Box<Cuda>),
    HooksUnmatched(Vec<UnmatchedHook>),
    NeverStarted(NeverStarted),
    Attached(Attachment),
    /// Its first Python frame is on its timeline.
    PythonSampled,
    PythonGap(Option<PythonGap>),
    Released(Release),
    Ended(End),
}
