//! What the three threads say to each other.

use std::ops::Range;
use std::sync::Arc;

use forkline_formats::model::{Blocked, Frame, Measure, Origin, PythonGap, Sampling, ThreadState};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::{Dying, Pid};

use crate::sources::native::NativeFrame;

/// From the drain to the sampler.
pub enum Command {
    Birth {
        id: ProcessId,
        pid: Pid,
        time: Time,
        origin: Origin,
        parent: Option<ProcessId>,
    },
    Exec {
        id: ProcessId,
        time: Time,
    },
    Dying {
        id: ProcessId,
        dying: Dying,
    },
    End {
        id: ProcessId,
        time: Time,
    },
    Window {
        is_open: bool,
        time: Time,
    },
    /// A new recording counts failures from 0.
    ResetTotals,
    /// Asks for a batch with this mark, which follows all that the earlier commands gave.
    Mark(u64),
    Stop,
}

/// A stretch of a stack.
#[derive(Clone)]
pub enum Part {
    Named(Arc<Frame>),
    /// Innermost first.
    Native(Vec<NativeFrame>),
}

/// A stack whose native frames have yet to be named, outermost part first.
pub type UnnamedStack = Vec<Part>;

/// Something that was seen of one program. `S` is its kind of stack.
pub struct Report<S> {
    pub id: ProcessId,
    pub program_start: Time,
    pub item: Item<S>,
}

pub enum Item<S> {
    Sample { tid: u32, time: Time, measure: Measure, stack: S, blocked: Option<Arc<Blocked>> },
    Crash { tid: u32, stack: S },
    Note(Note),
}

pub enum Note {
    ThreadName {
        tid: u32,
        name: String,
    },
    WorkerName(String),
    PythonGap(Option<PythonGap>),
    Gil(Range<u64>),
    Totals(Box<Sampling>),
    /// Nothing more follows for this process.
    Done,
}

/// From the sampler to the naming thread, and from there to the drain.
pub struct Batch<S> {
    /// No report is later.
    pub time: Time,
    pub reports: Vec<Report<S>>,
    /// The last [`Command::Mark`] that the sampler has had.
    pub mark: u64,
}

/// Where one program's reports go.
pub struct Outbox<'a> {
    pub id: ProcessId,
    pub program_start: Time,
    pub reports: &'a mut Vec<Report<UnnamedStack>>,
}

impl Outbox<'_> {
    pub fn push(&mut self, item: Item<UnnamedStack>) {
        self.reports.push(Report { id: self.id, program_start: self.program_start, item });
    }

    pub fn note(&mut self, note: Note) {
        self.push(Item::Note(note));
    }

    pub fn sample(&mut self, tid: Pid, time: Time, measure: Measure, stack: UnnamedStack) {
        self.push(Item::Sample { tid: tid.as_raw() as u32, time, measure, stack, blocked: None });
    }

    pub fn wall_sample(
        &mut self,
        tid: Pid,
        time: Time,
        state: ThreadState,
        stack: UnnamedStack,
        blocked: Option<Blocked>,
    ) {
        let (measure, blocked) = (Measure::Wall(state), blocked.map(Arc::new));
        self.push(Item::Sample { tid: tid.as_raw() as u32, time, measure, stack, blocked });
    }
}
