//! Collects finished events into chunks.

use super::open::OpenEvent;
use crate::file::{Chunk, Columns, EventRow, MAX_REPEATS, Span};
use crate::model::{Detail, Kind, LossCounters, ProcessId, Time};

const FULL_ROWS: u32 = 1 << 16;
const FULL_VARIABLE_BYTES: usize = 1 << 20;
/// Every flush lists the open ranges again, so a target that leaks them must not make the list long.
const MAX_LISTED_OPEN: usize = 4096;
/// That list also stops once its chunk has this many bytes of names and payloads.
const MAX_VARIABLE_BYTES: usize = 4 * FULL_VARIABLE_BYTES;

pub(super) struct Output {
    process: ProcessId,
    pub pid: u32,
    /// Added to each time. What would then begin before 0 belongs to an earlier recording, and is left out.
    pub shift: i64,
    columns: Columns,
    /// The number of the chunk in the making, from 1.
    chunk_number: u64,
    events_before_chunk: u64,
    pub chunks: Vec<Chunk>,
    pub events: u64,
    pub losses: LossCounters,
}

impl Output {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        let (columns, chunks, losses) = Default::default();
        Self { process, pid, shift: 0, columns, chunk_number: 1, events_before_chunk: 0, chunks, events: 0, losses }
    }

    #[inline(always)]
    pub fn range(&mut self, open: &OpenEvent, end: Time, range: Option<(u64, u32)>) {
        self.finished_row(open, end, range, false);
    }

    /// How many [`Self::repeats`] may follow `first`, which was the last range given.
    #[inline(always)]
    pub fn room_for_repeats(&self, first: &OpenEvent) -> usize {
        match self.columns.rows() {
            rows @ 1.. if !self.is_too_early(first) => MAX_REPEATS.min((FULL_ROWS - 1 - rows) as usize),
            _ => 0,
        }
    }

    /// Adds later ranges that differ from `first` only in their times.
    #[inline(always)]
    pub fn repeats(&mut self, first: &OpenEvent, spans: &[Span]) {
        self.columns.add_repeats(first.label.stored.get().1, first.stored_depth(), spans, self.shift);
        self.events += spans.len() as u64;
    }

    /// A finished event that has fields specific to its kind.
    pub fn range_with_detail(&mut self, open: &OpenEvent, end: Time, detail: &Detail) {
        if !self.is_too_early(open) {
            self.columns.add_detail(detail);
            self.finished_row(open, end, None, false);
        }
    }

    pub fn unfinished(&mut self, open: &OpenEvent, end: Time, range_id: Option<u64>) {
        self.losses.unfinished += u64::from(matches!(open.label.label.kind, Kind::PushPop | Kind::StartEnd));
        self.finished_row(open, end.max(open.start + 1), range_id.map(|id| (id, 0)), true);
    }

    #[inline(always)]
    fn is_too_early(&self, open: &OpenEvent) -> bool {
        (open.start as i64) < -self.shift
    }

    #[inline(always)]
    fn finished_row(&mut self, open: &OpenEvent, end: Time, range: Option<(u64, u32)>, unfinished: bool) {
        if self.is_too_early(open) {
            return;
        }
        self.row(open, end, range, unfinished);
        self.events += u64::from(open.label.label.kind.is_counted());
        if self.columns.rows() >= FULL_ROWS || self.columns.variable_bytes() >= FULL_VARIABLE_BYTES {
            self.end_chunk(0);
        }
    }

    #[inline(always)]
    fn row(&mut self, open: &OpenEvent, end: Time, range: Option<(u64, u32)>, unfinished: bool) {
        let (stored_in, mut label) = open.label.stored.get();
        if stored_in != self.chunk_number {
            label = self.columns.add_label(&open.label.label);
            open.label.stored.set((self.chunk_number, label));
        }
        let (depth, extras) = (open.stored_depth(), open.extras.get());
        let [start, end] = [open.start, end].map(|time| time.wrapping_add_signed(self.shift));
        self.columns.add(EventRow { label, tid: open.tid, start, end, depth, unfinished, range, extras });
    }

    /// Ends the chunk with a list of the events that are still open, each with its range id if it has one.
    pub fn flush<'a>(&mut self, still_open: impl Iterator<Item = (Option<u64>, &'a OpenEvent)>) {
        let finished_rows = self.columns.rows();
        let listed: Vec<_> = still_open.filter(|(_, open)| !self.is_too_early(open)).take(MAX_LISTED_OPEN).collect();
        for &(range_id, open) in listed.iter().rev() {
            if self.columns.variable_bytes() < MAX_VARIABLE_BYTES {
                self.row(open, open.start + 1, range_id.map(|id| (id, 0)), true);
            }
        }
        self.end_chunk(self.columns.rows() - finished_rows);
    }

    /// Discards the finished chunks and zeroes the count of events. Call it after a flush.
    pub fn forget_chunks(&mut self) {
        self.chunks.clear();
        (self.events, self.events_before_chunk) = (0, 0);
    }

    #[cold]
    fn end_chunk(&mut self, open: u32) {
        let events = self.events - std::mem::replace(&mut self.events_before_chunk, self.events);
        self.chunks.push(std::mem::take(&mut self.columns).finish(self.process, self.pid, events as u32, open));
        self.chunk_number += 1;
    }
}
