//! The body of an events chunk: its labels, then one column of varints for each part of an event.
//! Like values stand together, so a steady loop compresses to little more than its timing jitter.

use std::mem::replace;

use forkline_wire::{RawValue, ValueType};

use super::chunk::{Chunk, ChunkKind, Header, MAX_ROWS};
use super::cuda_columns::{self, CudaColumns};
use super::varint::{put, put_all, put_bytes, put_repeatedly, take, take_bytes, take_text, unzigzag, zigzag};
use super::wait_columns::{self, WaitColumns};
use crate::model::{Batch, Detail, Event, Kind, Label, MAX_TIME, ProcessId, Time, Value};

const UNFINISHED: u64 = 1;
const HAS_RANGE: u64 = 2;
const HAS_VALUE: u64 = 4;
const HAS_FIELDS: u64 = 8;
const DEPTH_SHIFT: u32 = 4;

/// An [`Event`] that borrows its fields.
#[derive(Clone, Copy, Default)]
pub(crate) struct EventRow<'a> {
    pub label: u32,
    pub tid: u32,
    pub start: Time,
    pub end: Time,
    pub depth: u32,
    pub unfinished: bool,
    pub range: Option<(u64, u32)>,
    pub extras: Option<&'a Extras>,
}

/// A row's start and end.
pub(crate) type Span = [Time; 2];
/// The most rows that [`Columns::add_repeats`] takes at once.
pub(crate) const MAX_REPEATS: usize = 64;

/// An event's value and fields.
pub(crate) type Extras = (Option<Value>, Option<String>);

/// An events chunk in the making.
#[derive(Default)]
pub(crate) struct Columns {
    labels: Vec<u8>,
    label_count: u32,
    label_of: Vec<u8>,
    /// Runs of rows from one thread: its id and the run's length.
    threads: Vec<u8>,
    run: (u32, u32),
    /// Each row's depth and flags. The specification calls this column "shapes".
    flags: Vec<u8>,
    ends: Vec<u8>,
    durations: Vec<u8>,
    extras: Vec<u8>,
    cuda: CudaColumns,
    waits: WaitColumns,
    rows: u32,
    previous_end: Time,
    first: Time,
    last: Time,
}

impl Columns {
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// The bytes that do not grow in step with the rows.
    pub fn variable_bytes(&self) -> usize {
        self.labels.len() + self.extras.len() + self.cuda.symbol_bytes() + self.waits.bytes()
    }

    /// Returns the label's index.
    #[inline(never)]
    pub fn add_label(&mut self, label: &Label) -> u32 {
        put(&mut self.labels, label.kind as u64);
        put(&mut self.labels, u64::from(label.category) | u64::from(label.is_registered) << 32);
        put(&mut self.labels, label.color.map_or(0, |color| u64::from(color) + 1));
        put_bytes(&mut self.labels, label.domain.as_bytes());
        put_bytes(&mut self.labels, label.name.as_bytes());
        self.cuda.add_label(label);
        self.label_count += 1;
        self.label_count - 1
    }

    #[inline(always)]
    pub fn add(&mut self, row: EventRow) {
        if self.run.0 != row.tid {
            self.end_run();
            self.run.0 = row.tid;
        }
        self.run.1 += 1;
        self.rows += 1;
        let mut flags = u64::from(row.depth) << DEPTH_SHIFT | u64::from(row.unfinished);
        if row.range.is_some() || row.extras.is_some() {
            flags |= self.add_extras(row.range, row.extras);
        }
        put(&mut self.label_of, row.label.into());
        put(&mut self.flags, flags);
        put(&mut self.ends, zigzag(row.end.wrapping_sub(self.previous_end)));
        put(&mut self.durations, row.end - row.start);
        self.previous_end = row.end;
        self.first = if self.rows == 1 { row.start } else { self.first.min(row.start) };
        self.last = self.last.max(row.end);
    }

    /// Adds finished rows with no extras, in order, from the thread of the last row. `shift` is added to their times.
    #[inline(always)]
    pub fn add_repeats(&mut self, label: u32, depth: u32, spans: &[Span], shift: i64) {
        let Some(&[_, last_end]) = spans.last() else { return };
        put_repeatedly(&mut self.label_of, label.into(), spans.len());
        put_repeatedly(&mut self.flags, u64::from(depth) << DEPTH_SHIFT, spans.len());
        let mut previous_end = self.previous_end.wrapping_sub(shift as u64);
        put_all(
            &mut self.ends,
            spans.iter().map(|&[_, end]| zigzag(end.wrapping_sub(replace(&mut previous_end, end)))),
        );
        put_all(&mut self.durations, spans.iter().map(|[start, end]| end - start));
        self.run.1 += spans.len() as u32;
        self.rows += spans.len() as u32;
        self.previous_end = last_end.wrapping_add_signed(shift);
        self.last = self.last.max(self.previous_end);
    }

    /// Stores the detail of the row that is added next, in the columns that only its kind has.
    pub fn add_detail(&mut self, detail: &Detail) {
        match detail {
            Detail::None => {}
            Detail::CudaCall { correlation } => self.cuda.add(*correlation, None),
            Detail::CudaWork { correlation, work } => self.cuda.add(*correlation, Some(work)),
            Detail::Wait(wait) => self.waits.add_wait(self.rows, wait),
        }
    }

    /// Returns the flags that announce what it stored.
    fn add_extras(&mut self, range: Option<(u64, u32)>, extras: Option<&Extras>) -> u64 {
        let (value, fields) = extras.unwrap_or(&(None, None));
        let mut flags = 0;
        if let Some((id, end_tid)) = range {
            flags |= HAS_RANGE;
            put(&mut self.extras, id);
            put(&mut self.extras, end_tid.into());
        }
        if let Some(RawValue { of_type, bits }) = value.map(RawValue::from) {
            flags |= HAS_VALUE;
            put(&mut self.extras, of_type as u64);
            put(&mut self.extras, bits);
        }
        if let Some(fields) = fields {
            flags |= HAS_FIELDS;
            put_bytes(&mut self.extras, fields.as_bytes());
        }
        flags
    }

    fn end_run(&mut self) {
        if self.run.1 > 0 {
            put(&mut self.threads, self.run.0.into());
            put(&mut self.threads, std::mem::take(&mut self.run.1).into());
        }
    }

    /// `events` of the rows are counted, and the last `open` are ranges that have yet to end.
    pub fn finish(mut self, process: ProcessId, pid: u32, events: u32, open: u32) -> Chunk {
        self.end_run();
        let columns = [self.labels, self.threads, self.label_of, self.flags, self.ends, self.durations, self.extras];
        let mut body = Vec::with_capacity(columns.iter().map(|column| column.len() + 5).sum());
        for column in &columns {
            put_bytes(&mut body, column);
        }
        self.cuda.finish(&mut body, !self.waits.is_empty());
        self.waits.finish(&mut body);
        let (first, last) = (self.first, self.last);
        Chunk { header: Header { process, pid, events, open, ..Header::new(ChunkKind::EVENTS, first, last) }, body }
    }
}

/// Refills `batch` from a chunk's body. The ranges that were open are left out, unless `open_until` says when to end
/// them. Returns `None` if the body is malformed.
pub(crate) fn decode(header: &Header, mut body: &[u8], open_until: Option<Time>, batch: &mut Batch) -> Option<()> {
    let mut column = || take_bytes(&mut body);
    let (labels, mut threads, mut label_of, mut all_flags) = (column()?, column()?, column()?, column()?);
    let (mut ends, mut durations, mut extras) = (column()?, column()?, column()?);
    let indexes = decode_labels(labels, &mut batch.labels)?;
    batch.events.clear();
    let mut end: Time = 0;
    while !threads.is_empty() {
        let (tid, run) = (take(&mut threads)? as u32, take(&mut threads)?);
        if run > u64::from(MAX_ROWS) - batch.events.len() as u64 {
            return None;
        }
        for _ in 0..run {
            let flags = take(&mut all_flags)?;
            end = end.wrapping_add(unzigzag(take(&mut ends)?));
            let mut event = Event {
                label: *indexes.get(take(&mut label_of)? as usize)?,
                tid,
                start: end.checked_sub(take(&mut durations)?).filter(|_| end <= MAX_TIME)?,
                end,
                depth: (flags >> DEPTH_SHIFT) as u32,
                unfinished: flags & UNFINISHED != 0,
                ..Event::default()
            };
            if flags & (HAS_RANGE | HAS_VALUE | HAS_FIELDS) != 0 {
                decode_extras(flags, &mut extras, &mut event)?;
            }
            batch.events.push(event);
        }
    }
    wait_columns::decode_waits(cuda_columns::skip(body)?, &mut batch.events)?;
    let finished = batch.events.len().checked_sub(header.open as usize)?;
    match open_until {
        Some(time) => {
            for event in &mut batch.events[finished..] {
                event.end = event.end.max(time);
            }
        }
        None => batch.events.truncate(finished),
    }
    if indexes.len() != batch.labels.len() {
        batch.events.retain(|event| event.label != UNKNOWN_KIND);
    }
    cuda_columns::decode(body, batch)
}

/// Whether the chunk with this body is known to have no event of this kind.
pub(crate) fn lacks(mut body: &[u8], kind: Kind) -> bool {
    let mut labels = Vec::new();
    let is_decoded = take_bytes(&mut body).and_then(|column| decode_labels(column, &mut labels)).is_some();
    is_decoded && labels.iter().all(|label| label.kind != kind)
}

/// In place of a label's index, for events that a later version added.
const UNKNOWN_KIND: u32 = u32::MAX;

/// Returns where each stored label is in `labels`.
fn decode_labels(mut bytes: &[u8], labels: &mut Vec<Label>) -> Option<Vec<u32>> {
    labels.clear();
    let mut indexes = Vec::new();
    while !bytes.is_empty() && indexes.len() < MAX_ROWS as usize {
        let (kind, category, color) = (take(&mut bytes)?, take(&mut bytes)?, take(&mut bytes)?);
        let (domain, name) = (take_text(&mut bytes)?.to_owned(), take_text(&mut bytes)?.to_owned());
        let Some(kind) = Kind::from_number(kind) else {
            indexes.push(UNKNOWN_KIND);
            continue;
        };
        indexes.push(labels.len() as u32);
        let color = color.checked_sub(1).map(|color| color as u32);
        let (category, is_registered) = (category as u32, category >> 32 & 1 != 0);
        labels.push(Label { domain, category, color, is_registered, ..Label::plain(kind, name) });
    }
    Some(indexes)
}

fn decode_extras(flags: u64, extras: &mut &[u8], event: &mut Event) -> Option<()> {
    if flags & HAS_RANGE != 0 {
        event.range = Some((take(extras)?, take(extras)? as u32));
    }
    if flags & HAS_VALUE != 0 {
        event.value = Some(RawValue { of_type: ValueType::from_number(take(extras)?)?, bits: take(extras)? }.into());
    }
    if flags & HAS_FIELDS != 0 {
        event.fields = Some(take_text(extras)?.into());
    }
    Some(())
}
