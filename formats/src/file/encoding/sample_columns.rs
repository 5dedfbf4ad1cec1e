//! The body of a samples chunk: what it adds to its process's tables of names, frames and stacks, then a column of
//! varints for each part of a sample. Times count from the header's `first`, so a merge changes only the header.

use std::sync::Arc;

use super::chunk::{Chunk, ChunkKind, Header, MAX_ROWS};
use super::varint::{put, put_bytes, take, take_bytes, take_text, unzigzag, zigzag};
use super::wait_columns::{self, WaitColumns};
use crate::model::{
    Blocked, CodeOrigin, Frame, FrameId, Language, MAX_STACK_DEPTH, MAX_TIME, Measure, ProcessId, StackId, StackTable,
    ThreadState, Time,
};

/// No name in a samples chunk is longer.
pub(crate) const MAX_NAME_BYTES: usize = 4096;
/// Bounds what a forged series of chunks can make a reader keep. A writer starts afresh long before.
const MAX_TABLE_BYTES: usize = 128 << 20;
/// What an entry counts for against that bound, apart from its text.
const ENTRY_BYTES: usize = 32;

/// A row's type is one of these, or else the number of a wall sample's state.
const END: u64 = 0;
const CPU: u64 = 32;
/// Added to the number of a state.
const RESTATED: u64 = 64;

const NATIVE: u64 = 0;
const PYTHON: u64 = 1;
const PYTHON_PACKAGE: u64 = 2;
const PYTHON_STANDARD: u64 = 3;

/// A sample whose stack is interned.
#[derive(Clone, Debug)]
pub(crate) struct SampleRow {
    pub tid: u32,
    pub time: Time,
    pub measure: Measure,
    pub stack: StackId,
    pub blocked: Option<Arc<Blocked>>,
    /// Whether it repeats a wall sample of an earlier chunk, for a reader that lacks that chunk.
    pub is_restated: bool,
}

/// How a chunk follows from the one before it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link {
    /// The CRC-32 of the body of its process's previous samples chunk, or 0 for the first.
    pub previous: u32,
    /// Whether it adds to that chunk's tables. If not, it starts with empty ones.
    pub continues_tables: bool,
}

impl Link {
    /// Takes the link from the start of a body.
    pub fn take(body: &mut &[u8]) -> Option<Self> {
        Some(Self { previous: u32::try_from(take(body)?).ok()?, continues_tables: take(body)? != 0 })
    }
}

/// A samples chunk in the making.
#[derive(Default)]
pub(crate) struct SampleColumns {
    names: Vec<u8>,
    frames: Vec<u8>,
    stacks: Vec<u8>,
    rows: Vec<SampleRow>,
    waits: WaitColumns,
}

impl SampleColumns {
    pub fn add_name(&mut self, name: &str) {
        put_bytes(&mut self.names, name.as_bytes());
    }

    /// `names` are the numbers of the frame's function, module and file.
    pub fn add_frame(&mut self, frame: &Frame, names: [u32; 3]) {
        let code = match (frame.language, frame.origin) {
            (Language::Native, _) => NATIVE,
            (Language::Python, CodeOrigin::Own) => PYTHON,
            (Language::Python, CodeOrigin::Package) => PYTHON_PACKAGE,
            (Language::Python, CodeOrigin::Standard) => PYTHON_STANDARD,
        };
        put(&mut self.frames, code);
        for number in names.into_iter().chain([frame.first_line, frame.line]) {
            put(&mut self.frames, number.into());
        }
    }

    /// A stack's callers are most often the stack before it, so their id is stored as a distance.
    pub fn add_stack(&mut self, id: StackId, callers: StackId, frame: FrameId) {
        put(&mut self.stacks, (id.0 - callers.0).into());
        put(&mut self.stacks, frame.0.into());
    }

    pub fn add_row(&mut self, row: SampleRow) {
        if let Some(blocked) = &row.blocked {
            self.waits.add_blocked(self.rows.len() as u32, blocked);
        }
        self.rows.push(row);
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn table_bytes(&self) -> usize {
        self.names.len() + self.frames.len() + self.stacks.len() + self.waits.bytes()
    }

    /// A chunk that has only table entries is dated `now`.
    pub fn finish(self, process: ProcessId, pid: u32, link: Link, now: Time) -> Chunk {
        let times = || self.rows.iter().map(|row| row.time);
        let (first, last) = (times().min().unwrap_or(now), times().max().unwrap_or(now));
        let [mut tids, mut types, mut steps, mut stacks, mut weights] = [const { Vec::new() }; 5];
        let mut previous = first;
        for row in &self.rows {
            put(&mut tids, row.tid.into());
            put(&mut steps, zigzag(row.time.wrapping_sub(previous)));
            put(&mut stacks, row.stack.0.into());
            previous = row.time;
            match row.measure {
                Measure::End => put(&mut types, END),
                Measure::Wall(state) => put(&mut types, state as u64 + if row.is_restated { RESTATED } else { 0 }),
                Measure::Cpu(ns) => {
                    put(&mut types, CPU);
                    put(&mut weights, ns);
                }
            }
        }
        let mut body = Vec::new();
        put(&mut body, link.previous.into());
        put(&mut body, link.continues_tables.into());
        for column in [self.names, self.frames, self.stacks, tids, types, steps, stacks, weights] {
            put_bytes(&mut body, &column);
        }
        self.waits.finish(&mut body);
        Chunk { header: Header { process, pid, ..Header::new(ChunkKind::SAMPLES, first, last) }, body }
    }
}

/// The tables that a series of chunks has built, with the ids that their entries have in the reader's [`StackTable`].
#[derive(Default)]
pub(crate) struct SampleDecoder {
    names: Vec<Box<str>>,
    frames: Vec<FrameId>,
    /// Without the empty stack.
    stacks: Vec<StackId>,
    bytes: usize,
}

impl SampleDecoder {
    /// Decodes what follows a body's link. Returns `None` if that is malformed, and is of no use from then on.
    pub fn decode(&mut self, header: &Header, mut body: &[u8], table: &mut StackTable) -> Option<Vec<SampleRow>> {
        let mut column = || take_bytes(&mut body);
        self.decode_names(column()?)?;
        self.decode_frames(column()?, table)?;
        self.decode_stacks(column()?, table)?;
        let [mut tids, mut types, mut steps, mut stacks, mut weights] =
            [column()?, column()?, column()?, column()?, column()?];
        let (mut rows, mut time) = (Vec::new(), header.first);
        while !tids.is_empty() {
            let (tid, of_type) = (u32::try_from(take(&mut tids)?).ok()?, take(&mut types)?);
            let stack = self.stack(take(&mut stacks)?)?;
            time = time.wrapping_add(unzigzag(take(&mut steps)?));
            if !(header.first..=header.last).contains(&time) || rows.len() >= MAX_ROWS as usize {
                return None;
            }
            let measure = match of_type {
                CPU => Measure::Cpu(take(&mut weights)?.min(MAX_TIME)),
                // A state that a later version added still ends the sample before it.
                _ => state(of_type & !RESTATED).map_or(Measure::End, Measure::Wall),
            };
            rows.push(SampleRow { tid, time, measure, stack, blocked: None, is_restated: of_type & RESTATED != 0 });
        }
        wait_columns::decode_blocked(body, &mut rows, |row| &mut row.blocked)?;
        Some(rows)
    }

    fn decode_names(&mut self, mut column: &[u8]) -> Option<()> {
        while !column.is_empty() {
            let name = take_text(&mut column).filter(|name| name.len() <= MAX_NAME_BYTES)?;
            self.count_entry(name.len())?;
            self.names.push(name.into());
        }
        Some(())
    }

    fn decode_frames(&mut self, mut column: &[u8], table: &mut StackTable) -> Option<()> {
        while !column.is_empty() {
            let (language, origin) = match take(&mut column)? {
                PYTHON => (Language::Python, CodeOrigin::Own),
                PYTHON_PACKAGE => (Language::Python, CodeOrigin::Package),
                PYTHON_STANDARD => (Language::Python, CodeOrigin::Standard),
                _ => (Language::Native, CodeOrigin::Own),
            };
            let mut name = || Some(self.names.get(take(&mut column)? as usize)?.to_string());
            let (function, module, file) = (name()?, name()?, name()?);
            let (first_line, line) = (take(&mut column)? as u32, take(&mut column)? as u32);
            self.count_entry(function.len() + module.len() + file.len())?;
            let frame = Frame { language, origin, function, module, file, first_line, line };
            self.frames.push(table.intern_frame(Arc::new(frame)));
        }
        Some(())
    }

    fn decode_stacks(&mut self, mut column: &[u8], table: &mut StackTable) -> Option<()> {
        while !column.is_empty() {
            let id = self.stacks.len() as u64 + 1;
            let callers = self.stack(id.checked_sub(take(&mut column)?)?)?;
            let frame = *self.frames.get(take(&mut column)? as usize)?;
            if table.depth(callers) >= MAX_STACK_DEPTH {
                return None;
            }
            self.count_entry(0)?;
            self.stacks.push(table.intern_stack(callers, frame));
        }
        Some(())
    }

    fn stack(&self, stored_id: u64) -> Option<StackId> {
        match stored_id.checked_sub(1) {
            Some(index) => self.stacks.get(index as usize).copied(),
            None => Some(StackId::EMPTY),
        }
    }

    fn count_entry(&mut self, text_bytes: usize) -> Option<()> {
        self.bytes += ENTRY_BYTES + text_bytes;
        (self.bytes <= MAX_TABLE_BYTES).then_some(())
    }
}

fn state(number: u64) -> Option<ThreadState> {
    use ThreadState::{GilWait, OnCpu, Queued, Sleeping, Stopped, Uninterruptible};
    [OnCpu, Queued, Sleeping, Uninterruptible, Stopped, GilWait].into_iter().find(|&state| state as u64 == number)
}
