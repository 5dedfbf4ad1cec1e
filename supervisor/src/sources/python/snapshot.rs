//! Two copies of a thread's state and of the memory where its frames were lately, made in one system call.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::chunks::Chunks;
use super::frame::{Position, RawFrame};
use super::layout::Layout;
use super::memory::{Copies, Fields, Memory, PAGE, ReadError, Result, Span};
use super::plan::{First, Plan};
use super::threads::Identity;

/// After this many frames a stack is taken to be deep, and the pages below each new one in its chunk are read with it.
const DEEP_FRAMES: usize = 48;
const PAGES_AT_ONCE: u64 = 8;
/// With five levels of page tables, an address has 57 bits.
const USER_ADDRESSES: Range<u64> = PAGE..1 << 57;

/// The newest chunk of a thread's data stack, on which frames other than generators' lie end to end from 3.11.
#[derive(Clone, Copy)]
pub struct DataStack {
    pub chunk: u64,
    pub top: u64,
    pub limit: u64,
}

#[derive(Clone, Copy)]
pub enum Pass {
    First,
    Second,
}

pub struct Snapshot<'a> {
    memory: &'a dyn Memory,
    layout: &'a Layout,
    state_address: u64,
    pub first: First,
    /// For each pass: the thread state, and then the regions.
    copies: Copies,
    region_count: usize,
    chunk: Option<Span>,
    /// Pages that the plan lacked, and that were read afterwards. One may have the start of the next too.
    late_pages: FxHashMap<u64, Vec<u8>>,
    /// `None` until the stack turns out to be deep.
    chunks: Option<Chunks>,
    used: Vec<u64>,
}

impl<'a> Snapshot<'a> {
    pub fn take(memory: &'a dyn Memory, layout: &'a Layout, state_address: u64, plan: &Plan) -> Result<Self> {
        let regions = plan.regions(layout);
        let state = [Span::new(state_address, layout.thread.size())];
        let mut spans = [&state[..], &regions, &state, &regions].concat();
        let first = plan.first();
        // The kernel copies in order, so the chunk trades places with the state for the read only.
        let index_of_first = usize::from(first == First::DataStack);
        spans.swap(0, index_of_first);
        let mut copies = Copies::read(memory, &spans)?;
        copies.swap(0, index_of_first);
        let mut snapshot = Self {
            memory,
            layout,
            state_address,
            first,
            copies,
            region_count: regions.len(),
            chunk: plan.chunk,
            late_pages: FxHashMap::default(),
            chunks: None,
            used: Vec::with_capacity(32),
        };
        for pass in [Pass::First, Pass::Second] {
            snapshot.copies.sort(snapshot.regions(pass));
        }
        Ok(snapshot)
    }

    fn regions(&self, pass: Pass) -> Range<usize> {
        let start = pass as usize * (self.region_count + 1) + 1;
        start..start + self.region_count
    }

    fn state(&self, pass: Pass) -> &[u8] {
        self.copies.part(self.regions(pass).start - 1)
    }

    fn copied(&self, pass: Pass, address: u64) -> Option<&[u8]> {
        self.copies.find_in(self.regions(pass), Span::new(address, self.layout.frame.size))
    }

    /// The places that have been asked for, in that order.
    pub fn used(&self) -> &[u64] {
        &self.used
    }

    pub fn data_stack(&self) -> Option<DataStack> {
        let (state, at) = (self.state(Pass::First), self.layout.thread.datastack_chunk?);
        Some(DataStack { chunk: state.u64_at(at), top: state.u64_at(at + 8), limit: state.u64_at(at + 16) })
    }

    /// Where the frame of the innermost running generator would be, in 3.11 and 3.12. It may be one of Cython's.
    pub fn generator_frame(&self, pass: Pass) -> Option<u64> {
        const EXC_STATE_TO_FRAME: u64 = 32;
        let exc_info = self.state(pass).u64_at(self.layout.thread.exc_info?);
        (!self.is_in_thread_state(exc_info)).then_some(exc_info.wrapping_add(EXC_STATE_TO_FRAME))
    }

    pub fn identity(&self) -> Identity {
        Identity::parse(&self.layout.thread, self.state(Pass::First))
    }

    pub fn cframe(&self, pass: Pass) -> Option<u64> {
        self.layout.thread.cframe.map(|at| self.state(pass).u64_at(at))
    }

    /// The last `cframe` and the last `exc_info` are fields of the thread state, near its end.
    pub fn is_in_thread_state(&self, address: u64) -> bool {
        address.wrapping_sub(self.state_address) < self.layout.thread.size() as u64 + 32
    }

    /// The address of the innermost frame in the first pass.
    pub fn current_frame(&mut self) -> Result<u64> {
        let at = self.layout.thread.current_frame;
        match self.cframe(Pass::First).filter(|_| self.layout.thread.is_frame_in_cframe) {
            Some(cframe) => Ok(self.place(cframe)?.u64_at(at)),
            None => Ok(self.state(Pass::First).u64_at(at)),
        }
    }

    /// Whether both passes have `current` as the innermost frame, and at the same instruction.
    pub fn is_still(&self, current: u64) -> bool {
        let thread = &self.layout.thread;
        let holder = match self.cframe(Pass::Second).filter(|_| thread.is_frame_in_cframe) {
            Some(cframe) => self.copied(Pass::Second, cframe),
            None => Some(self.state(Pass::Second)),
        };
        let frame = self.copied_frame(Pass::First, current);
        holder.is_some_and(|holder| holder.u64_at(thread.current_frame) == current)
            && self.cframe(Pass::First) == self.cframe(Pass::Second)
            && (current == 0 || frame.is_some() && frame == self.copied_frame(Pass::Second, current))
    }

    pub fn position(&mut self, current: u64) -> Option<Position> {
        let (layout, cframe) = (self.layout, self.cframe(Pass::First));
        let raw = RawFrame::parse(&layout.frame, self.place(current).ok()?);
        Some(Position { state: self.state_address, cframe, frame: current, raw })
    }

    /// The address of the first frame of the newest chunk, if that was copied up to its top.
    pub fn chunk_base(&self) -> Option<u64> {
        const CHUNK_HEADER: u64 = 24;
        let stack = self.data_stack()?;
        let chunk = self.chunk.filter(|chunk| chunk.start == stack.chunk && stack.top <= chunk.end())?;
        // The first chunk leaves a word unused, so that it is never seen as empty and freed.
        let is_first = self.copied(Pass::First, chunk.start)?.u64_at(0) == 0;
        chunk.start.checked_add(CHUNK_HEADER + if is_first { 8 } else { 0 })
    }

    pub fn copied_frame(&self, pass: Pass, address: u64) -> Option<RawFrame> {
        self.copied(pass, address).map(|bytes| RawFrame::parse(&self.layout.frame, bytes))
    }

    /// A frame's or a `cframe`'s bytes from the first pass, or else from a new read. The next plan will have it.
    pub fn place(&mut self, address: u64) -> Result<&[u8]> {
        if !address.is_multiple_of(8) || !USER_ADDRESSES.contains(&address) {
            return Err(ReadError::Invalid);
        }
        if self.copied(Pass::First, address).or_else(|| self.late(address)).is_none() {
            self.read_late(address)?;
        }
        self.used.push(address);
        self.copied(Pass::First, address).or_else(|| self.late(address)).ok_or(ReadError::Invalid)
    }

    fn late(&self, address: u64) -> Option<&[u8]> {
        let page = self.late_pages.get(&(address - address % PAGE))?;
        page.get((address % PAGE) as usize..)?.get(..self.layout.frame.size)
    }

    /// A read faults pages in, so it touches only those of the frame itself and of its chunk.
    fn read_late(&mut self, address: u64) -> Result<()> {
        let (page, size) = (address - address % PAGE, self.layout.frame.size);
        let chunk = match self.data_stack().filter(|_| self.used.len() > DEEP_FRAMES) {
            Some(stack) => self.chunks.get_or_insert_with(|| Chunks::new(stack.chunk)).find(self.memory, address)?,
            None => None,
        };
        let below = (1..PAGES_AT_ONCE).filter_map(|count| page.checked_sub(count * PAGE));
        let below = below.filter(|&page| chunk.is_some_and(|chunk| chunk.contains(page)));
        let below = below.filter(|page| !self.late_pages.contains_key(page));
        let mut spans = vec![Span::new(page, (PAGE as usize).max((address - page) as usize + size))];
        spans.extend(below.map(|page| Span::new(page, PAGE as usize + size)));
        let copies = Copies::read(self.memory, &spans)?;
        for (index, span) in spans.iter().enumerate() {
            self.late_pages.insert(span.start, copies.part(index).to_vec());
        }
        Ok(())
    }
}
