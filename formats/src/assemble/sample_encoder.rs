//! Collects one process's samples into chunks, which name each frame and each stack once.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::file::{Chunk, Link, MAX_NAME_BYTES, SampleColumns, SampleRow};
use crate::model::{
    Blocked, Frame, FrameId, MAX_STACK_DEPTH, MAX_TIME, Measure, ProcessId, Sample, StackId, StackTable, ThreadState,
    Time, text,
};

const FULL_ROWS: usize = 1 << 16;
const FULL_TABLE_BYTES: usize = 1 << 20;
/// Tables that have grown by this much start afresh: a program may generate functions without end.
const MAX_GROWTH_BYTES: usize = 8 << 20;
/// A sampler that shares no frames must not make the cache of their addresses grow without end.
const MAX_CACHED_FRAMES: usize = 1 << 15;

/// Builds the samples chunks of one process.
pub struct SampleEncoder {
    process: ProcessId,
    pid: u32,
    shift: i64,
    tables: Tables,
    /// Each thread's last wall sample, until the thread's [`Measure::End`].
    held: BTreeMap<u32, (ThreadState, StackId, Option<Arc<Blocked>>)>,
    /// The time of the latest wall sample, with the shift.
    latest: Time,
    /// The time of the sample that was added last, with the shift.
    now: Time,
    columns: SampleColumns,
    link: Link,
    chunks: Vec<Chunk>,
}

/// What the chunks since the last fresh start have defined.
#[derive(Default)]
struct Tables {
    names: FxHashMap<Box<str>, u32>,
    stacks: StackTable,
    /// Frames by their address. Holding each one keeps its address from being reused.
    cache: FxHashMap<usize, (Arc<Frame>, FrameId)>,
    /// The size of the restated stacks, which starting afresh again would not save.
    initial_bytes: usize,
}

impl SampleEncoder {
    /// An encoder whose chunks belong to `process`. It adds `shift` to each time, and puts at 0 what would be earlier.
    pub fn new(process: ProcessId, pid: u32, shift: i64) -> Self {
        let (tables, held, columns, link, chunks) = Default::default();
        Self { process, pid, shift, tables, held, latest: 0, now: 0, columns, link, chunks }
    }

    /// Adds a sample, unless it is a wall sample that repeats its thread's last. Give each thread a [`Measure::End`]
    /// when it ends, so that its sample is no longer restated, nor taken for that of a later thread with its id.
    pub fn add(&mut self, sample: &Sample) {
        if self.tables.stacks.bytes() > 2 * self.tables.initial_bytes + MAX_GROWTH_BYTES {
            self.start_afresh(self.latest);
        }
        let (tid, time) = (sample.tid, self.shifted(sample.time));
        self.now = time;
        let (measure, stack) = match sample.measure {
            Measure::End => match self.held.remove(&tid) {
                Some(_) => (Measure::End, StackId::EMPTY),
                None => return,
            },
            Measure::Wall(state) => {
                let stack = self.intern_stack(&sample.stack);
                self.latest = self.latest.max(time);
                let held = (state, stack, sample.blocked.clone());
                if self.held.insert(tid, held.clone()) == Some(held) {
                    return;
                }
                (sample.measure, stack)
            }
            Measure::Cpu(ns) => {
                // CPU time from before a session's recording began is no part of it.
                let ns = if self.shift < 0 { ns.min(time) } else { ns };
                if ns == 0 {
                    return;
                }
                (Measure::Cpu(ns), self.intern_stack(&sample.stack))
            }
        };
        self.add_row(SampleRow { tid, time, measure, stack, blocked: sample.blocked.clone(), is_restated: false });
    }

    /// Begins a segment: what follows needs no earlier chunk, and repeats each wall sample that still holds at `now`.
    pub fn restate(&mut self, now: Time) {
        self.start_afresh(self.shifted(now));
    }

    /// Ends the chunk in the making, and takes every chunk since the last call.
    pub fn flush(&mut self) -> Vec<Chunk> {
        self.end_chunk();
        std::mem::take(&mut self.chunks)
    }

    fn shifted(&self, time: Time) -> Time {
        time.saturating_add_signed(self.shift).min(MAX_TIME)
    }

    fn start_afresh(&mut self, time: Time) {
        self.end_chunk();
        self.link.continues_tables = false;
        let old = std::mem::take(&mut self.tables).stacks;
        for (tid, (state, old_stack, blocked)) in std::mem::take(&mut self.held) {
            let mut frames = Vec::from_iter(old.walk(old_stack).map(|frame| old.frame(frame).clone()));
            frames.reverse();
            let stack = self.intern_stack(&frames);
            self.held.insert(tid, (state, stack, blocked.clone()));
            self.add_row(SampleRow { tid, time, measure: Measure::Wall(state), stack, blocked, is_restated: true });
        }
        self.tables.initial_bytes = self.tables.stacks.bytes();
    }

    /// A stack that is too deep keeps its innermost frames.
    fn intern_stack(&mut self, mut frames: &[Arc<Frame>]) -> StackId {
        let mut stack = StackId::EMPTY;
        if frames.len() > MAX_STACK_DEPTH {
            stack = self.intern_call(stack, &Arc::new(Frame::native(Frame::TRUNCATED, "")));
            frames = &frames[frames.len() - (MAX_STACK_DEPTH - 1)..];
        }
        for frame in frames {
            stack = self.intern_call(stack, frame);
        }
        stack
    }

    fn intern_call(&mut self, callers: StackId, frame: &Arc<Frame>) -> StackId {
        let frame = match self.tables.cache.get(&Arc::as_ptr(frame).addr()) {
            Some(&(_, id)) => id,
            None => self.intern_frame(frame),
        };
        let (frames, stacks) = (self.tables.stacks.frames().len(), self.tables.stacks.stacks().len());
        let stack = self.tables.stacks.intern_stack(callers, frame);
        if let Some((callers, frame)) = self.tables.stacks.split(stack).filter(|_| stack.0 as usize > stacks) {
            // A full table answers with a frame of its own.
            if frame.0 as usize == frames {
                self.store_frame(frame);
            }
            self.columns.add_stack(stack, callers, frame);
            if self.columns.table_bytes() >= FULL_TABLE_BYTES {
                self.end_chunk();
            }
        }
        stack
    }

    fn intern_frame(&mut self, frame: &Arc<Frame>) -> FrameId {
        let known = self.tables.stacks.frames().len();
        let id = self.tables.stacks.intern_frame(frame.clone());
        if id.0 as usize == known {
            self.store_frame(id);
        }
        if self.tables.cache.len() >= MAX_CACHED_FRAMES {
            self.tables.cache.clear();
        }
        self.tables.cache.insert(Arc::as_ptr(frame).addr(), (frame.clone(), id));
        id
    }

    fn store_frame(&mut self, id: FrameId) {
        let frame = self.tables.stacks.frame(id).clone();
        let names = [&frame.function, &frame.module, &frame.file].map(|name| self.intern_name(name));
        self.columns.add_frame(&frame, names);
    }

    fn intern_name(&mut self, name: &str) -> u32 {
        let name = text::truncate(name, MAX_NAME_BYTES);
        if let Some(&number) = self.tables.names.get(name) {
            return number;
        }
        let number = self.tables.names.len() as u32;
        self.tables.names.insert(name.into(), number);
        self.columns.add_name(name);
        number
    }

    fn add_row(&mut self, row: SampleRow) {
        self.columns.add_row(row);
        if self.columns.rows() >= FULL_ROWS || self.columns.table_bytes() >= FULL_TABLE_BYTES {
            self.end_chunk();
        }
    }

    fn end_chunk(&mut self) {
        if self.columns.rows() > 0 || self.columns.table_bytes() > 0 {
            let chunk = std::mem::take(&mut self.columns).finish(self.process, self.pid, self.link, self.now);
            self.link = Link { previous: crc32fast::hash(&chunk.body), continues_tables: true };
            self.chunks.push(chunk);
        }
    }
}
