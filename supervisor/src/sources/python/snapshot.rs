//! Two copies of a thread's state and of the memory where its frames were lately, made in one system call.

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{FrameLayout, Layout, Liveness};
use super::memory::{Copies, Fields, Memory, PAGE, ReadError, Result, Span, merge};
use super::threads::Identity;

/// How many places to copy besides those of the last stack.
const SPARE_PLACES: usize = 12;
/// How much of the data stack to copy above its top, for the calls that may be made before the next snapshot.
const HEADROOM: u64 = 768;
/// A chunk has 16 KiB, unless one frame needs more.
const MAX_CHUNK_BYTES: u64 = 64 << 10;
/// After this many frames a stack is taken to be deep, and the pages below each new one are read with it.
const DEEP_FRAMES: usize = 48;
const PAGES_AT_ONCE: u64 = 8;
/// Values of `owner`. Higher ones than `OWNED_BY_FRAME_OBJECT` are shims, which have no function.
const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_FRAME_OBJECT: u8 = 2;

/// What a frame's own fields say of whether it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Running,
    Finished,
    /// Its instruction must tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub bytecode_index: u32,
    pub mark: Mark,
    pub is_entry: bool,
    owner: u8,
}

impl RawFrame {
    pub fn parse(layout: &FrameLayout, bytes: &[u8]) -> Self {
        // From 3.14 the low bits of a reference are tags.
        let code = bytes.u64_at(layout.code) & !3;
        let mark = match layout.liveness {
            Liveness::NullPointer(at) if bytes.u64_at(at) == 0 => Mark::Running,
            Liveness::Byte(at, running) if bytes.u8_at(at) == running => Mark::Running,
            Liveness::StackTop(at) if bytes.u32_at(at) == u32::MAX => Mark::Running,
            Liveness::StackTop(_) => Mark::Unknown,
            Liveness::HasCode if code != 0 => Mark::Unknown,
            _ => Mark::Finished,
        };
        let is_inline = layout.owner.is_some();
        Self {
            previous: bytes.u64_at(layout.previous),
            code,
            instruction: if is_inline {
                bytes.u64_at(layout.instruction)
            } else {
                bytes.u32_at(layout.instruction).into()
            },
            bytecode_index: layout.bytecode_index.map_or(0, |at| bytes.u32_at(at)),
            mark,
            is_entry: layout.is_entry.map_or(!is_inline, |at| bytes.u8_at(at) != 0),
            owner: layout.owner.map_or(OWNED_BY_FRAME_OBJECT, |at| bytes.u8_at(at)),
        }
    }

    pub fn is_shim(&self) -> bool {
        self.owner > OWNED_BY_FRAME_OBJECT
    }

    pub fn is_on_data_stack(&self) -> bool {
        self.owner == OWNED_BY_THREAD
    }

    /// Whether both could be the same call, at any instruction.
    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.previous, self.code, self.owner) == (other.previous, other.code, other.owner)
    }
}

/// Where a thread was, if it did not move during a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    state: u64,
    cframe: Option<u64>,
    frame: u64,
    raw: RawFrame,
}

impl Position {
    /// Whether the thread is there now. It takes one system call.
    pub fn is_current(&self, memory: &dyn Memory, layout: &Layout) -> bool {
        let thread = &layout.thread;
        let holder = self.cframe.filter(|_| thread.is_frame_in_cframe).unwrap_or(self.state);
        let word = |base: u64, offset: usize| Span::new(base.wrapping_add(offset as u64), 8);
        let mut spans = vec![word(holder, thread.current_frame), Span::new(self.frame, layout.frame.size)];
        spans.extend(thread.cframe.map(|offset| word(self.state, offset)));
        Copies::read(memory, &spans).is_ok_and(|copies| {
            copies.part(0).u64_at(0) == self.frame
                && RawFrame::parse(&layout.frame, copies.part(1)) == self.raw
                && self.cframe.is_none_or(|cframe| copies.part(2).u64_at(0) == cframe)
        })
    }
}

/// What the next snapshot of a thread is to copy.
#[derive(Default)]
pub struct Plan {
    /// The `cframe` that was current, and the used part of the data stack's newest chunk. These change the fastest, so
    /// they are copied first.
    cframe: Option<u64>,
    chunk: Option<Span>,
    /// Addresses of frames and `cframe`s, the most recently used first.
    places: Vec<u64>,
}

impl Plan {
    fn regions(&self, layout: &Layout) -> Vec<Span> {
        let place = |&address: &u64| Span::new(address, layout.frame.size);
        merge(self.cframe.iter().map(place).chain(self.chunk).chain(self.places.iter().map(place)))
    }

    /// Takes in what a snapshot turned out to need.
    pub fn update(&mut self, snapshot: &Snapshot) {
        let thread = &snapshot.layout.thread;
        let state = snapshot.state(Pass::First);
        self.cframe = snapshot.cframe(Pass::First).filter(|_| thread.is_frame_in_cframe);
        let last = self.chunk;
        self.chunk = thread.datastack_chunk.and_then(|at| {
            let (start, top, limit) = (state.u64_at(at), state.u64_at(at + 8), state.u64_at(at + 16));
            // The copy shrinks slowly, since a stack soon grows again.
            let last_len = last.filter(|last| last.start == start).map_or(0, |last| last.len as u64);
            let len = top.checked_sub(start)?.saturating_add(HEADROOM).max(last_len.saturating_sub(32));
            let len = len.min(limit.checked_sub(start)?).min(MAX_CHUNK_BYTES);
            (len > 0).then_some(Span::new(start, len as usize))
        });
        let is_in_chunk = |address: u64| self.chunk.is_some_and(|chunk| (chunk.start..chunk.end()).contains(&address));
        let mut seen = FxHashSet::default();
        let mut is_new = |address: &u64| !is_in_chunk(*address) && seen.insert(*address);
        let mut places = Vec::from_iter(snapshot.used.iter().copied().filter(&mut is_new));
        let still_mapped = self.places.iter().copied().filter(|&place| snapshot.copied(Pass::First, place).is_some());
        places.extend(still_mapped.filter(is_new).take(SPARE_PLACES));
        self.places = places;
    }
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
    /// For each pass: the thread state, and then the regions.
    copies: Copies,
    region_count: usize,
    chunk: Option<Span>,
    /// Pages that the plan lacked, and that were read afterwards. Each has the start of the next too.
    late_pages: FxHashMap<u64, Vec<u8>>,
    used: Vec<u64>,
}

impl<'a> Snapshot<'a> {
    pub fn take(memory: &'a dyn Memory, layout: &'a Layout, state_address: u64, plan: &Plan) -> Result<Self> {
        let regions = plan.regions(layout);
        let (state, count) = ([Span::new(state_address, layout.thread.size())], regions.len());
        let mut copies = Copies::read(memory, &[&state[..], &regions, &state, &regions].concat())?;
        copies.sort(1..count + 1);
        copies.sort(count + 2..2 * count + 2);
        let (late_pages, used) = (FxHashMap::default(), Vec::new());
        Ok(Self { memory, layout, state_address, copies, region_count: count, chunk: plan.chunk, late_pages, used })
    }

    fn first_part(&self, pass: Pass) -> usize {
        pass as usize * (self.region_count + 1)
    }

    fn state(&self, pass: Pass) -> &[u8] {
        self.copies.part(self.first_part(pass))
    }

    fn copied(&self, pass: Pass, address: u64) -> Option<&[u8]> {
        let regions = self.first_part(pass) + 1;
        self.copies.find_in(regions..regions + self.region_count, Span::new(address, self.layout.frame.size))
    }

    pub fn identity(&self) -> Identity {
        Identity::parse(&self.layout.thread, self.state(Pass::First))
    }

    pub fn cframe(&self, pass: Pass) -> Option<u64> {
        self.layout.thread.cframe.map(|at| self.state(pass).u64_at(at))
    }

    /// The last `cframe` is a field of the thread state, near its end.
    pub fn is_in_thread_state(&self, address: u64) -> bool {
        address.wrapping_sub(self.state_address) < self.layout.thread.size() as u64 + 32
    }

    /// The address of the innermost frame at the very start of the snapshot.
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

    pub fn position(&self, current: u64) -> Option<Position> {
        let raw = self.copied_frame(Pass::First, current).filter(|_| self.is_still(current))?;
        Some(Position { state: self.state_address, cframe: self.cframe(Pass::First), frame: current, raw })
    }

    /// The address of the first frame of the chunk that was copied, if `frame` is in that.
    pub fn chunk_base_below(&self, frame: u64) -> Option<u64> {
        const CHUNK_HEADER: u64 = 24;
        let chunk = self.chunk.filter(|chunk| (chunk.start..chunk.end()).contains(&frame))?;
        // The first chunk leaves a word unused, so that it is never seen as empty and freed.
        let is_first = self.copied(Pass::First, chunk.start)?.u64_at(0) == 0;
        chunk.start.checked_add(CHUNK_HEADER + if is_first { 8 } else { 0 })
    }

    pub fn copied_frame(&self, pass: Pass, address: u64) -> Option<RawFrame> {
        self.copied(pass, address).map(|bytes| RawFrame::parse(&self.layout.frame, bytes))
    }

    /// A frame's or a `cframe`'s bytes from the first pass, or else from a new read. The next plan will have it.
    pub fn place(&mut self, address: u64) -> Result<&[u8]> {
        if !address.is_multiple_of(8) || !(PAGE..1 << 57).contains(&address) {
            return Err(ReadError::Invalid);
        }
        let page = address & !(PAGE - 1);
        if self.copied(Pass::First, address).is_none() && !self.late_pages.contains_key(&page) {
            self.read_late(page)?;
        }
        self.used.push(address);
        let late = || self.late_pages.get(&page)?.get((address - page) as usize..)?.get(..self.layout.frame.size);
        self.copied(Pass::First, address).or_else(late).ok_or(ReadError::Invalid)
    }

    fn read_late(&mut self, page: u64) -> Result<()> {
        let is_deep = self.layout.thread.datastack_chunk.is_some() && self.used.len() > DEEP_FRAMES;
        let pages = (0..if is_deep { PAGES_AT_ONCE } else { 1 }).filter_map(|below| page.checked_sub(below * PAGE));
        let size = self.layout.frame.size;
        let mut spans = Vec::from_iter(pages.map(|page| Span::new(page, PAGE as usize + size)));
        spans.retain(|span| span.start == page || !self.late_pages.contains_key(&span.start));
        let mut bytes = vec![0; spans.len() * (PAGE as usize + size)];
        let count = self.memory.read_spans(&spans, &mut bytes)?;
        bytes.truncate(count);
        for (span, bytes) in spans.iter().zip(bytes.chunks(PAGE as usize + size)) {
            self.late_pages.insert(span.start, bytes.to_vec());
        }
        Ok(())
    }
}
