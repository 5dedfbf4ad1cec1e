//! Turns the records from one process's lanes into whole events, in chunks that each decode alone.

mod calls;
mod cuda;
mod endings;
mod fields;
mod labels;
mod leaf;
mod open;
mod opengl;
mod output;
mod python;
mod ranges;
mod records;
mod statement;

use forkline_wire::osrt::InFlight;
use forkline_wire::{RawLabel, TimeSource};

use self::calls::{BlockingLabels, Calls};
use self::cuda::CudaAssembler;
pub use self::cuda::CudaTracing;
use self::labels::Labels;
use self::leaf::Leaf;
use self::open::Open;
use self::opengl::GlSpans;
use self::output::Output;
use self::ranges::{Stacks, Started};
pub use self::statement::Statement;
use crate::cuda::Cuda;
use crate::file::Chunk;
use crate::process::Tally;
use crate::{Kind, ProcessId, Time, Value};

/// Ranges begun while this many are open in one process are counted as lost.
pub const MAX_OPEN_RANGES: usize = 1 << 20;

/// Puts a target's timestamps on the recording's time axis.
pub trait Timebase {
    /// Returns `None` for a time at which nothing can have happened.
    fn convert(&mut self, source: TimeSource, stamp: u64) -> Option<Time>;
}

/// A record that no hook would have written.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(usize);

#[derive(Default)]
struct Lane {
    tid: u32,
    last_time: Time,
    last_swap: Time,
    stacks: Stacks,
    calls: Calls,
    in_flight: InFlight,
}

pub struct Assembler {
    lanes: Vec<Lane>,
    free_lanes: Vec<LaneId>,
    labels: Labels,
    blocking_labels: BlockingLabels,
    started: Started,
    open_count: usize,
    cuda: Option<Box<CudaAssembler>>,
    gl_spans: GlSpans,
    python: python::Frames,
    output: Output,
    statements: Vec<Statement>,
    /// Whether anything has happened since the last chunk.
    dirty: bool,
}

impl Assembler {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            lanes: Vec::new(),
            free_lanes: Vec::new(),
            labels: Labels::default(),
            blocking_labels: BlockingLabels::default(),
            started: Started::default(),
            open_count: 0,
            cuda: None,
            gl_spans: GlSpans::default(),
            python: python::Frames::default(),
            output: Output::new(process, pid),
            statements: Vec::new(),
            dirty: false,
        }
    }

    pub fn open_lane(&mut self, tid: u32) -> LaneId {
        let id = self.free_lanes.pop().unwrap_or_else(|| {
            // Most processes have one thread.
            self.lanes.reserve_exact(usize::from(self.lanes.is_empty()));
            self.lanes.push(Lane::default());
            LaneId(self.lanes.len() - 1)
        });
        self.lanes[id.0] = Lane { tid, ..Lane::default() };
        id
    }

    pub fn feed_all<'a>(
        &mut self,
        lane: LaneId,
        records: &mut (impl Iterator<Item = &'a [u64]> + Clone),
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        // A local copy stays in registers.
        let mut rest = records.clone();
        while let Some(words) = rest.next() {
            let mut after_pair = rest.clone();
            match after_pair.next().and_then(|next| Leaf::of(words, next)) {
                Some(leaf) if self.open_count < MAX_OPEN_RANGES => {
                    rest = after_pair;
                    self.take_leaves(lane, leaf, &mut rest, timebase)?;
                }
                _ => self.feed(lane, words, timebase)?,
            }
        }
        *records = rest;
        Ok(())
    }

    /// Takes the lane's status word, as it was after its last record.
    #[inline]
    pub fn set_in_flight(&mut self, lane: LaneId, call: InFlight, timebase: &mut impl Timebase) {
        let lane = &mut self.lanes[lane.0];
        if std::mem::replace(&mut lane.in_flight, call) != call {
            let start =
                Some(call).filter(|call| call.0 != 0).and_then(|it| timebase.convert(TimeSource::Ticks, it.tick()));
            lane.calls.blocked =
                start.and_then(|start| self.blocking_labels.call(call.function(), lane.tid, start, None));
            self.dirty = true;
        }
    }

    /// Adds a measurement that was taken of the process from outside.
    pub fn sample(&mut self, kind: Kind, time: Time, value: Value) {
        let label = self.labels.intern(kind, RawLabel::nameless(kind as u8));
        let tid = self.output.pid;
        self.output.range(&Open { label, tid, start: time, depth: 0, attachments: value.into() }, time, None);
        self.dirty = true;
    }

    /// To be called after feeding, and after [`Self::end_program`]. `translate_tid` gives our id for a thread's own.
    pub fn settle_cuda(&mut self, translate_tid: impl Fn(u32) -> u32) {
        if let Some(cuda) = &mut self.cuda {
            self.dirty |= cuda.settle(&mut self.output, translate_tid);
        }
    }

    /// To be called whenever a pass has emptied every lane.
    pub fn caught_up(&mut self) {
        self.started.expire_early_ends();
        self.gl_spans.groups.expire_early_ends();
    }

    /// Makes the next [`Self::flush`] list the open ranges even if they have not changed.
    pub fn restate(&mut self) {
        self.dirty |= self.open_count > 0 || self.lanes.iter().any(|lane| lane.calls.blocked.is_some());
        self.dirty |= self.python.has_open();
    }

    /// Ends the current chunk with a list of the open ranges, which stands in for them if the file ends here.
    pub fn flush(&mut self) {
        if std::mem::take(&mut self.dirty) {
            let pushed =
                self.lanes.iter().flat_map(|lane| lane.stacks.outermost_first().chain(lane.calls.outermost_first()));
            let pushed = pushed.map(|open| (None, open));
            let started = self.started.iter().chain(self.gl_spans.groups.iter());
            let sampled = self.python.list_open().map(|open| (None, open));
            self.output.flush(pushed.chain(started.map(|(id, open)| (Some(id), open))).chain(sampled));
            self.labels.trim();
        }
    }

    /// The chunks that have filled up or been flushed.
    pub fn take_chunks(&mut self) -> Vec<Chunk> {
        let chunks = std::mem::take(&mut self.output.chunks);
        if !chunks.is_empty() {
            self.labels.trim();
        }
        chunks
    }

    pub fn take_statements(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.statements)
    }

    /// Finished events so far.
    pub fn events(&self) -> u64 {
        self.output.events
    }

    pub fn cuda(&self) -> Option<&Cuda> {
        self.cuda.as_ref().map(|cuda| &cuda.facts)
    }

    pub fn cuda_tracing(&self) -> CudaTracing {
        self.cuda.as_ref().map_or(CudaTracing::Absent, |cuda| cuda.tracing())
    }

    pub fn tally(&mut self) -> &mut Tally {
        &mut self.output.tally
    }
}
