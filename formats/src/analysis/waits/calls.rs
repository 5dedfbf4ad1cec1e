//! The waits that hooks timed, read backwards in time. Only a stretch around the reader is in memory.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::threads::{ThreadId, Threads};
use super::wait::{ThreadWait, kind_of_call};
use crate::model::{Batch, Kind, Outcome, Process, Time, WaitObject};

/// Chunks are read until this many waits are in memory.
const LOADED_WAITS: usize = 300_000;

struct Chunk<'a> {
    /// No wait in it or in an earlier chunk of its process ends later.
    last: Time,
    first: Time,
    process: &'a Process,
    number: usize,
}

pub(super) struct Calls<'a> {
    threads: &'a Threads<'a>,
    /// The chunks that are yet to be read, the latest last.
    unread: Vec<Chunk<'a>>,
    /// For each thread, the latest first. They do not overlap.
    by_thread: Vec<VecDeque<ThreadWait>>,
    /// The threads that have any in memory.
    pub loaded_threads: Vec<ThreadId>,
    loaded: usize,
    /// Nothing is read or dropped until the reader is before this.
    refill_before: Time,
    /// Whether any wait has been read.
    pub has_any: bool,
}

impl<'a> Calls<'a> {
    /// It will have the waits that overlap `window`.
    pub fn new(threads: &'a Threads<'a>, window: RangeInclusive<Time>) -> Self {
        let mut unread = Vec::new();
        for &process in &threads.processes {
            let mut last = 0;
            for (number, times) in threads.recording.chunk_times(process).enumerate() {
                last = last.max(*times.end());
                if last >= *window.start() && times.start() <= window.end() {
                    unread.push(Chunk { last, first: *times.start(), process, number });
                }
            }
        }
        unread.sort_by_key(|chunk| chunk.last);
        let by_thread = vec![VecDeque::new(); threads.len()];
        Self {
            threads,
            unread,
            by_thread,
            loaded_threads: Vec::new(),
            loaded: 0,
            refill_before: Time::MAX,
            has_any: false,
        }
    }

    /// Every wait that ends after this, and that the reader has not passed, is in memory.
    pub fn frontier(&self) -> Time {
        self.unread.last().map_or(0, |chunk| chunk.last)
    }

    /// Moves the reader back to `time`. The frontier is then before that, unless it is 0.
    pub fn seek(&mut self, time: Time) -> io::Result<()> {
        if time >= self.refill_before {
            return Ok(());
        }
        self.drop_from(time);
        let mut batch = Batch::default();
        while let Some(chunk) = self.unread.pop_if(|chunk| chunk.last >= time || self.loaded < LOADED_WAITS) {
            let recording = self.threads.recording;
            if chunk.first <= time
                && recording.read_chunk(chunk.process, chunk.number, Kind::BlockingCall, &mut batch)?
            {
                self.add(chunk.process, &batch, time);
            }
        }
        self.refill_before = if self.unread.is_empty() { 0 } else { self.frontier().midpoint(time) + 1 };
        Ok(())
    }

    fn drop_from(&mut self, time: Time) {
        self.loaded_threads.retain(|thread| {
            let waits = &mut self.by_thread[thread.0 as usize];
            let passed = waits.partition_point(|wait| wait.start > time);
            waits.drain(..passed);
            if waits.len() < waits.capacity() / 4 {
                waits.shrink_to_fit();
            }
            self.loaded -= passed;
            !waits.is_empty()
        });
    }

    fn add(&mut self, process: &Process, batch: &Batch, until: Time) {
        let by_name = Vec::from_iter(batch.labels.iter().map(|label| {
            (label.kind == Kind::BlockingCall).then(|| Arc::new(WaitObject::new(kind_of_call(&label.name), 0)))
        }));
        for event in batch.events.iter().rev().filter(|event| event.start <= until && event.start < event.end) {
            let Some(by_name) = &by_name[event.label as usize] else { continue };
            let Some(thread) = self.threads.find_in(process, event.tid, event.start) else { continue };
            let (wait, waits) = (ThreadWait::of_call(process, event, by_name), &mut self.by_thread[thread.0 as usize]);
            self.has_any = true;
            // A call that overlaps a later one was made by a signal handler within that.
            if wait.outcome == Outcome::DidNotWait || waits.back().is_some_and(|later| wait.end > later.start) {
                continue;
            }
            if waits.is_empty() {
                self.loaded_threads.push(thread);
                waits.reserve_exact(1);
            }
            waits.push_back(wait);
            self.loaded += 1;
        }
    }

    /// The thread's waits that began before `time`, the latest first.
    pub fn before(&self, thread: ThreadId, time: Time) -> impl Iterator<Item = &ThreadWait> + Clone {
        let waits = &self.by_thread[thread.0 as usize];
        waits.range(waits.partition_point(|wait| wait.start >= time)..)
    }

    /// Those that began at `time` or later and are still in memory, the earliest first.
    pub fn from(&self, thread: ThreadId, time: Time) -> impl Iterator<Item = &ThreadWait> {
        let waits = &self.by_thread[thread.0 as usize];
        waits.range(..waits.partition_point(|wait| wait.start >= time)).rev()
    }
}
