//! One context's outstanding timestamps, and the GPU times that their results become.
//!
//! A span has a *level*: 0 for a frame, and one more than its depth for a group. Results come in the order of their
//! queries, so an end belongs to the latest beginning at its level.

use forkline_wire::opengl::Timing;
use forkline_wire::{Kind, Record, bytes_of};

use super::api::Api;
use super::gpu_clock::{Reading, Skew};
use super::queries::Queries;
use crate::runtime::{clock, emit};
use crate::sys;

pub const FRAME_LEVEL: usize = 0;
/// OpenGL promises 64 groups, of which the default one is the first.
pub const LEVELS: usize = 65;
const CAPACITY: usize = 2048;
/// Some GPUs stop their clock while they are idle, so an older reading says little.
const FRESH_NS: u64 = 100_000_000;
/// Bounds a wait for results: the GPU may itself be waiting for something that this thread has yet to do.
const TIMEOUT_NS: u64 = 1_000_000_000;
const POLL_MICROS: u32 = 100;

/// A query whose result is outstanding.
#[derive(Clone, Copy)]
struct Stamp {
    query: u32,
    level: u32,
    /// The number of the span that the query ends, or 0 if it begins one.
    ends: u64,
    issued: u64,
    reading_before: Reading,
}

/// The timer's large arrays. Any bits are valid.
pub struct Storage {
    stamps: [Stamp; CAPACITY],
    /// A stack, so that the driver sets up only as many queries as are ever outstanding together.
    free_queries: [u32; CAPACITY],
}

pub struct Timer {
    queries: Queries,
    context: u32,
    storage: &'static mut Storage,
    oldest: usize,
    outstanding: usize,
    outstanding_ends: usize,
    reading: Reading,
    beginnings: [Result<u64, Skew>; LEVELS],
    latest_time: u64,
}

impl Timer {
    pub fn new(api: Api, context: u32, storage: &'static mut Storage) -> Option<Self> {
        let queries = Queries::create(api, &mut storage.free_queries)?;
        Some(Self {
            queries,
            context,
            storage,
            oldest: 0,
            outstanding: 0,
            outstanding_ends: 0,
            reading: Reading::default(),
            beginnings: [Ok(0); LEVELS],
            latest_time: 0,
        })
    }

    pub fn api(&self) -> &Api {
        &self.queries.api
    }

    /// Marks the end of the span numbered `ends`, or with 0, a beginning.
    pub fn stamp(&mut self, level: usize, ends: u64) -> Timing {
        // Reading a result may flush, so results are normally read at a swap. A half-full queue suggests that none is
        // coming.
        if self.outstanding >= CAPACITY / 2 {
            self.collect();
        }
        let Some(&query) = self.storage.free_queries.get(self.outstanding) else { return Timing::QueueFull };
        if clock::monotonic_ns().wrapping_sub(self.reading.cpu) > FRESH_NS {
            self.reading = self.queries.read_clocks();
        }
        let stamp =
            Stamp { query, level: level as u32, ends, issued: clock::monotonic_ns(), reading_before: self.reading };
        self.storage.stamps[(self.oldest + self.outstanding) % CAPACITY] = stamp;
        self.outstanding += 1;
        self.outstanding_ends += usize::from(ends != 0);
        self.queries.issue(query);
        Timing::Queued
    }

    /// Records the results that are ready, and waits for none.
    pub fn collect(&mut self) {
        let queries = self.queries;
        let Some(results) = (self.outstanding > 0).then(|| queries.results()).flatten() else { return };
        let query_at = |index: usize| self.storage.stamps[(self.oldest + index) % CAPACITY].query;
        let ready = (0..self.outstanding).take_while(|&index| results.is_ready(query_at(index))).count();
        if ready > 0 {
            self.reading = queries.read_clocks();
        }
        for _ in 0..ready {
            let stamp = self.storage.stamps[self.oldest % CAPACITY];
            (self.oldest, self.outstanding) = (self.oldest + 1, self.outstanding - 1);
            self.storage.free_queries[self.outstanding % CAPACITY] = stamp.query;
            self.record(stamp, results.timestamp(stamp.query));
        }
    }

    pub fn has_pending_ends(&self) -> bool {
        self.outstanding_ends > 0
    }

    /// Waits a bounded time for the spans that have ended.
    pub fn drain(&mut self) {
        let began = clock::monotonic_ns();
        while self.has_pending_ends() && self.api().is_alive() && clock::monotonic_ns() - began < TIMEOUT_NS {
            self.collect();
            if self.has_pending_ends() {
                sys::sleep_micros(POLL_MICROS);
            }
        }
    }

    fn record(&mut self, stamp: Stamp, timestamp: u64) {
        let placed = self.queries.counter.place(timestamp, stamp.issued, [stamp.reading_before, self.reading]);
        // Times alone must settle the nesting, though a GPU may give a whole batch one timestamp.
        let time = placed.map(|time| time.max(self.latest_time + 1));
        self.latest_time = time.unwrap_or(self.latest_time);
        let Some(beginning) = self.beginnings.get_mut(stamp.level as usize) else { return };
        if stamp.ends == 0 {
            *beginning = time;
            return;
        }
        self.outstanding_ends -= 1;
        let kind = if stamp.level as usize == FRAME_LEVEL { Kind::GlGpuFrame } else { Kind::GlGpuGroup };
        let record = |kind| Record { arg: self.context, id: Some(stamp.ends), ..Record::new(kind) };
        match (*beginning, time) {
            (Ok(start), Ok(end)) => emit::record(Record { fields: bytes_of(&[start, end]), ..record(kind) }),
            (Err(Skew(ns)), _) | (_, Err(Skew(ns))) => {
                emit::record(Record { fields: bytes_of(&[ns]), ..record(Kind::GlSkew) })
            }
        };
    }
}
