//! What one process had its GPUs do, and what that had its threads do.

use std::io;
use std::ops::Range;

use super::operations::{self, Backlog, Operation};
use super::start_up::NewKernels;
use super::stretches::{self, Stretch, Stretches};
use crate::analysis::launches::{Call, Join};
use crate::file::Recording;
use crate::model::cuda::NO_ID;
use crate::model::{Batch, Event, Label, Process, SampleSpan, Shape, StackId, Time};

const US: Time = 1000;
/// A synchronisation with nothing to wait for takes up to this long.
const MIN_WAIT_NS: u64 = 50 * US;
/// A thread whose launches are no further apart than this does little else. The same for synchronisations.
const LAUNCH_GAP_NS: u64 = 250 * US;
const SYNC_GAP_NS: u64 = 500 * US;
/// Even a sampler that has had to slow down takes one sample in this time.
pub(crate) const MAX_SAMPLE_NS: u64 = 250_000 * US;
/// All processes together keep this many operations, and a quarter as many of each kind of stretch.
const MAX_OPERATIONS: usize = 1 << 20;

/// What a thread was doing about a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    /// It was in a call that waited for the GPU, whether it slept or spun.
    Waiting,
    /// It synchronised again and again.
    Syncing,
    /// It launched one operation after another.
    Launching,
}

pub(crate) struct Activity {
    /// In order of end.
    pub operations: Vec<Operation>,
    pub waits: Stretches,
    syncing: Stretches,
    launching: Stretches,
    /// When its start-up ended, and how many kernels ran after that. `None` if its kernels do not repeat.
    pub start_up: Option<(Time, u64)>,
}

impl Activity {
    /// `None` if the process did not use CUDA.
    pub fn read(recording: &Recording, process: &Process) -> io::Result<Option<Self>> {
        if process.cuda.is_none() {
            return Ok(None);
        }
        let users = recording.tree().iter().filter(|it| it.cuda.is_some()).count();
        let max_len = (MAX_OPERATIONS / users).max(1024);
        let (mut calls, mut kernels) = (BlockingCalls::new(max_len / 4), NewKernels::default());
        let join = Join::new(recording, process, |batch| {
            calls.add(batch);
            kernels.add(batch);
        })?;
        let mut operations = operations::Builder::new(max_len);
        let mut launching = stretches::Builder::new(LAUNCH_GAP_NS, MIN_WAIT_NS, max_len / 4);
        join.run(recording, process, operation, |call, mut operation| {
            if let Some(Call { tid, start, end }) = call {
                (operation.tid, operation.launched) = (tid, end.min(operation.start));
                // A launch that takes long is loading its kernel, or waiting for room.
                launching.add(Stretch { tid, start: start.max(end.saturating_sub(LAUNCH_GAP_NS)), end });
            }
            operations.add(operation);
        })?;
        let operations = operations.finish();
        let (waits, syncing) = calls.finish(&operations);
        Ok(Some(Self {
            operations,
            waits,
            syncing,
            launching: launching.finish(),
            start_up: kernels.last_of_start_up(),
        }))
    }

    /// The operation that a wait was for.
    pub fn awaited(&self, during: Range<Time>) -> Option<&Operation> {
        last_to_end(&self.operations, during)
    }

    pub fn mode_at(&self, tid: u32, time: Time) -> Option<Mode> {
        let modes = [(Mode::Waiting, &self.waits), (Mode::Syncing, &self.syncing), (Mode::Launching, &self.launching)];
        modes.into_iter().find(|(_, stretches)| stretches.contain(tid, time)).map(|(mode, _)| mode)
    }

    /// Divides a wall span by what its thread was doing when each of its samples was taken.
    pub fn divide(&self, span: &SampleSpan) -> Vec<(Range<Time>, Option<Mode>)> {
        const MIN_STEP_NS: u64 = 2000 * US;
        const MAX_STEPS: u64 = 100_000;
        let ns = span.end - span.start;
        // A sample that repeats the one before is not stored.
        let has_many = span.stack == StackId::EMPTY || ns > MAX_SAMPLE_NS;
        let step_ns = if has_many { MIN_STEP_NS.max(ns / MAX_STEPS) } else { ns.max(1) };
        let mut pieces = Vec::<(Range<Time>, Option<Mode>)>::new();
        for start in (span.start..span.end).step_by(step_ns as usize) {
            let end = span.end.min(start + step_ns);
            let mode = self.mode_at(span.tid, start);
            match pieces.last_mut() {
                Some((last, last_mode)) if *last_mode == mode => last.end = end,
                _ => pieces.push((start..end, mode)),
            }
        }
        pieces
    }
}

fn operation(_: &Label, event: &Event) -> Operation {
    let (device, stream) = event.detail.gpu_work().map_or((NO_ID, NO_ID), |work| (work.device, work.stream));
    Operation {
        device,
        stream,
        tid: 0,
        launched: event.start,
        start: event.start,
        end: event.end,
        backlog: Backlog::default(),
    }
}

fn last_to_end(operations: &[Operation], during: Range<Time>) -> Option<&Operation> {
    // The GPU's clock may be off by a few microseconds.
    let earlier = &operations[..operations.partition_point(|it| it.end <= during.end + 10 * US)];
    earlier.last().filter(|it| it.end > during.start)
}

/// The calls that may have waited for a GPU.
struct BlockingCalls {
    certain: stretches::Builder,
    possible: stretches::Builder,
    syncing: stretches::Builder,
}

#[derive(Clone, Copy)]
enum Blocks {
    Always,
    /// Only if it takes this long, and ends when an operation does.
    Sometimes(u64),
    Never,
}

impl Blocks {
    fn of(label: &Label) -> Self {
        let has = |word| label.name.contains(word);
        match label.kind.shape() {
            Shape::GpuCall if has("Synchronize") => Self::Always,
            Shape::GpuCall if has("Memcpy") => Self::Sometimes(MIN_WAIT_NS),
            Shape::GpuCall if has("Launch") || has("Free") => Self::Sometimes(1000 * US),
            _ => Self::Never,
        }
    }
}

impl BlockingCalls {
    fn new(max_len: usize) -> Self {
        let builder = |gap_ns, min_ns| stretches::Builder::new(gap_ns, min_ns, max_len);
        Self { certain: builder(0, MIN_WAIT_NS), possible: builder(0, 0), syncing: builder(SYNC_GAP_NS, SYNC_GAP_NS) }
    }

    fn add(&mut self, batch: &Batch) {
        let is_blocking_copy = |label: &Label| label.name.contains("Memcpy") && !label.name.contains("Async");
        let labels = Vec::from_iter(batch.labels.iter().map(|label| (Blocks::of(label), is_blocking_copy(label))));
        for &Event { label, tid, start, end, .. } in &batch.events {
            let (call, (blocks, is_blocking_copy)) = (Stretch { tid, start, end }, labels[label as usize]);
            match blocks {
                Blocks::Never => continue,
                Blocks::Always => self.certain.add(call),
                Blocks::Sometimes(min_ns) if call.duration() >= min_ns => self.possible.add(call),
                Blocks::Sometimes(_) => {}
            }
            if is_blocking_copy || matches!(blocks, Blocks::Always) {
                self.syncing.add(call);
            }
        }
    }

    /// The waits, and the runs of synchronisations.
    fn finish(mut self, operations: &[Operation]) -> (Stretches, Stretches) {
        for call in self.possible.finish().0 {
            let last = last_to_end(operations, call.end - call.duration() / 4..call.end);
            if last.is_some_and(|operation| operation.backlog.since <= call.start.midpoint(call.end)) {
                self.certain.add(call);
            }
        }
        (self.certain.finish(), self.syncing.finish())
    }
}
