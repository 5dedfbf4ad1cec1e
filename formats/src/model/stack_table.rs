//! Interned frames and stacks, so that memory grows with the distinct stacks and not with the samples.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::sample::Frame;

/// No stack in a recording has more frames.
pub const MAX_STACK_DEPTH: usize = 8192;
/// A table of this size takes nothing new, which bounds what a forged file can make a reader allocate.
const MAX_BYTES: usize = 128 << 20;
/// About what a frame takes apart from its names, and what a stack takes.
const FRAME_BYTES: usize = 160;
const STACK_BYTES: usize = 40;
/// The only frame of each stack that a full table had no room for.
const OVERFLOW: &str = "[too many stacks]";

/// A frame's position in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FrameId(pub u32);

/// A stack's position in its table, from 1. It is greater than that of the stack's caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct StackId(pub u32);

impl StackId {
    /// The stack with no frames.
    pub const EMPTY: Self = Self(0);
}

/// A prefix tree: each stack is its innermost frame and the stack of that frame's callers.
#[derive(Default)]
pub(crate) struct StackTable {
    frames: IndexSet<Arc<Frame>, FxBuildHasher>,
    stacks: IndexSet<(StackId, FrameId), FxBuildHasher>,
    depths: Vec<u32>,
    bytes: usize,
}

impl StackTable {
    pub fn intern_frame(&mut self, frame: Arc<Frame>) -> FrameId {
        match self.frames.get_index_of(&frame) {
            Some(index) => FrameId(index as u32),
            None if self.bytes > MAX_BYTES => self.overflow_frame(),
            None => {
                self.bytes += FRAME_BYTES + frame.function.len() + frame.module.len() + frame.file.len();
                FrameId(self.frames.insert_full(frame).0 as u32)
            }
        }
    }

    /// The stack in which `callers` have called `frame`.
    pub fn intern_stack(&mut self, callers: StackId, frame: FrameId) -> StackId {
        if let Some(index) = self.stacks.get_index_of(&(callers, frame)) {
            return StackId(index as u32 + 1);
        }
        let stack = if self.bytes > MAX_BYTES { (StackId::EMPTY, self.overflow_frame()) } else { (callers, frame) };
        let (index, is_new) = self.stacks.insert_full(stack);
        if is_new {
            self.depths.push(self.depth(stack.0) as u32 + 1);
            self.bytes += STACK_BYTES;
        }
        StackId(index as u32 + 1)
    }

    fn overflow_frame(&mut self) -> FrameId {
        FrameId(self.frames.insert_full(Arc::new(Frame::native(OVERFLOW, ""))).0 as u32)
    }

    pub fn frame(&self, id: FrameId) -> &Arc<Frame> {
        &self.frames[id.0 as usize]
    }

    /// Every frame, in order of id.
    pub fn frames(&self) -> impl ExactSizeIterator<Item = &Arc<Frame>> {
        self.frames.iter()
    }

    /// The frames whose id is `first` or more.
    pub fn frames_from(&self, first: usize) -> impl Iterator<Item = &Arc<Frame>> {
        self.frames.as_slice()[first..].iter()
    }

    /// The callers and the innermost frame of every stack but the empty one, in order of id.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = (StackId, FrameId)> {
        self.stacks.iter().copied()
    }

    /// The stack's callers and its innermost frame, unless it is empty.
    pub fn split(&self, stack: StackId) -> Option<(StackId, FrameId)> {
        Some(self.stacks[stack.0.checked_sub(1)? as usize])
    }

    /// The stack's frames, innermost first.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(self.split(stack), |&(callers, _)| self.split(callers)).map(|(_, frame)| frame)
    }

    /// Whether a CPU sample with this stack says which function ran.
    pub fn was_sampled(&self, stack: StackId) -> bool {
        self.split(stack).is_some_and(|(_, frame)| !self.frame(frame).is_placeholder())
    }

    pub fn depth(&self, stack: StackId) -> usize {
        stack.0.checked_sub(1).map_or(0, |index| self.depths[index as usize] as usize)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
