//! The fields of one frame, and the place of a thread's innermost one.

use super::layout::{FrameLayout, Layout, Liveness};
use super::memory::{Copies, Fields, Memory, Span};

/// Values of `owner`. Higher ones are those of shims, which have no function.
const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_GENERATOR: u8 = 1;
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

    pub fn is_in_generator(&self) -> bool {
        self.owner == OWNED_BY_GENERATOR
    }

    /// Whether both could be the same call, at any instruction.
    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.previous, self.code, self.owner) == (other.previous, other.code, other.owner)
    }
}

/// Where a thread was: its innermost frame, and what pointed to that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub state: u64,
    pub cframe: Option<u64>,
    pub frame: u64,
    pub raw: RawFrame,
}

impl Position {
    /// From 3.11 the eval loop points to the instruction, or just past it and its caches. Before that a frame has only
    /// an index, but also an eval loop of its own, which points to the frame and its code.
    pub fn is_marked_by(&self, word: u64) -> bool {
        const LONGEST_INSTRUCTION_BYTES: u64 = 24;
        match self.raw.owner {
            OWNED_BY_FRAME_OBJECT => word == self.frame || word == self.raw.code,
            _ => word.wrapping_sub(self.raw.instruction) <= LONGEST_INSTRUCTION_BYTES,
        }
    }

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
