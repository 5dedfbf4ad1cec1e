//! The state of one process's timeline while it is recorded. `records`, `leaf`, `python_records` and `endings` add to
//! it.

use forkline_wire::osrt::InFlight;
use forkline_wire::{RawLabel, TimeSource};

use super::calls::BlockingLabels;
use super::cuda::{CudaAssembler, CudaTracing};
use super::gpu_counters::GpuCounters;
use super::labels::Labels;
use super::lane::{Lane, LaneId};
use super::metadata::Metadata;
use super::open::OpenEvent;
use super::opengl::GlSpans;
use super::output::Output;
use super::python::Spans;
use super::ranges::StartedRanges;
use super::timebase::Timebase;
use super::waits::Waits;
use crate::file::Chunk;
use crate::model::cuda::Cuda;
use crate::model::{Kind, LossCounters, ProcessId, Time, Value};

/// Builds the events chunks of one process.
pub struct Assembler {
    pub(super) lanes: Vec<Lane>,
    pub(super) free_lanes: Vec<LaneId>,
    pub(super) labels: Labels,
    pub(super) blocking_labels: BlockingLabels,
    pub(super) waits: Waits,
    pub(super) started: StartedRanges,
    pub(super) spans: Spans,
    /// Open ranges, calls and debug groups, which together are limited to `MAX_OPEN_RANGES`.
    pub(super) open_count: usize,
    pub(super) cuda: Option<Box<CudaAssembler>>,
    gpu_counters: GpuCounters,
    pub(super) gl_spans: GlSpans,
    pub(super) output: Output,
    pub(super) metadata: Vec<Metadata>,
    /// Whether anything has happened since the last chunk.
    pub(super) dirty: bool,
}

impl Assembler {
    /// An assembler with no lanes, whose chunks belong to `process`.
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            lanes: Vec::new(),
            free_lanes: Vec::new(),
            labels: Labels::default(),
            blocking_labels: BlockingLabels::default(),
            waits: Waits::default(),
            started: StartedRanges::default(),
            spans: Spans::default(),
            open_count: 0,
            cuda: None,
            gpu_counters: GpuCounters::default(),
            gl_spans: GlSpans::default(),
            output: Output::new(process, pid),
            metadata: Vec::new(),
            dirty: false,
        }
    }

    /// Adds the lane of the thread `tid`. It lasts until [`Self::close_lane`].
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

    /// Notes which blocking call the lane's thread is in, from its status word as that was after its last record.
    #[inline]
    pub fn set_in_flight(&mut self, lane: LaneId, call: InFlight, timebase: &mut impl Timebase) {
        let lane = &mut self.lanes[lane.0];
        if std::mem::replace(&mut lane.in_flight, call) != call {
            let start = if call.0 == 0 { None } else { timebase.convert(TimeSource::Ticks, call.tick()) };
            lane.calls.blocked =
                start.and_then(|start| self.blocking_labels.call(call.function(), lane.tid, start, None));
            self.dirty = true;
        }
    }

    /// Adds a reading of a counter, such as CPU use, that was taken from outside the process.
    pub fn sample_counter(&mut self, kind: Kind, time: Time, value: Value) {
        let label = self.labels.intern(kind, RawLabel::nameless(kind as u8));
        let tid = self.output.pid;
        self.output.range(&OpenEvent { label, tid, start: time, depth: 0, extras: value.into() }, time, None);
        self.dirty = true;
    }

    /// Adds a reading of the whole GPU that has the label `device`.
    pub fn sample_gpu_metric(&mut self, device: String, name: &'static str, time: Time, value: u64) {
        self.gpu_counters.write(&mut self.output, (Kind::GpuMetric, device, name), time, value);
        self.dirty = true;
    }

    /// Writes the CUDA events that have nothing more to wait for. Call it after feeding, and after
    /// [`Self::end_program`]. `translate_tid` gives forkline's id for a thread's id in its own PID namespace.
    pub fn write_pending_cuda(&mut self, translate_tid: impl Fn(u32) -> u32) {
        if let Some(cuda) = &mut self.cuda {
            self.dirty |= cuda.write_pending(&mut self.output, translate_tid);
        }
    }

    /// Forgets the ends of ranges whose starts never came. Call it whenever a pass has emptied every lane.
    pub fn caught_up(&mut self) {
        self.started.expire_early_ends();
        self.gl_spans.groups.expire_early_ends();
        self.dirty |= self.spans.end_pass(&mut self.output);
    }

    /// Makes the next [`Self::flush`] list the open ranges even if they have not changed.
    pub fn restate(&mut self) {
        self.dirty |= self.open_count > 0 || self.lanes.iter().any(|lane| lane.calls.blocked.is_some());
        self.dirty |= self.spans.suspended_coroutines().next().is_some();
    }

    /// Ends the current chunk with a list of the open ranges, which stands in for them if the file ends here.
    pub fn flush(&mut self) {
        if std::mem::take(&mut self.dirty) {
            let pushed = self.lanes.iter().flat_map(Lane::open_events).map(|open| (None, open));
            let suspended = self.spans.suspended_coroutines().map(|open| (None, open));
            let started = self.started.iter().chain(self.gl_spans.groups.iter());
            self.output.flush(pushed.chain(started.map(|(id, open)| (Some(id), open))).chain(suspended));
            self.labels.trim();
        }
    }

    /// Takes the chunks that have filled up or been flushed.
    pub fn take_chunks(&mut self) -> Vec<Chunk> {
        let chunks = std::mem::take(&mut self.output.chunks);
        if !chunks.is_empty() {
            self.labels.trim();
        }
        chunks
    }

    /// Takes what the process has said about itself since the last call.
    pub fn take_metadata(&mut self) -> Vec<Metadata> {
        std::mem::take(&mut self.metadata)
    }

    /// How many counted events have finished in this recording.
    pub fn events(&self) -> u64 {
        self.output.events
    }

    /// The process's use of CUDA, if it has started CUDA.
    pub fn cuda(&self) -> Option<&Cuda> {
        self.cuda.as_ref().map(|cuda| &cuda.info)
    }

    /// Whether CUPTI is recording in the process.
    pub fn cuda_tracing(&self) -> CudaTracing {
        self.cuda.as_ref().map_or(CudaTracing::Absent, |cuda| cuda.tracing())
    }

    /// The process's loss counters, to which the reader of its rings adds too.
    pub fn losses(&mut self) -> &mut LossCounters {
        &mut self.output.losses
    }
}
