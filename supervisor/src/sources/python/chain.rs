//! A thread's frames as one snapshot links them.

use std::sync::Arc;

use forkline_formats::model::Frame;

use super::frame::RawFrame;
use super::interpreter::PythonFrame;

#[derive(Clone, Debug)]
pub struct Link {
    pub address: u64,
    pub raw: RawFrame,
    /// [`Code::id`](super::code::Code::id), or 0 for a shim.
    pub code_id: u64,
    pub offset: i32,
    /// The address after its locals.
    pub end: u64,
    /// Whether it had not returned when it was copied.
    pub is_live: bool,
    /// `None` for a shim, and for a frame that has not begun.
    pub frame: Option<Arc<Frame>>,
    /// An address in the C stack frame of the call of the eval function that begins with this frame.
    pub native_stack_address: Option<u64>,
}

impl Link {
    pub fn is_on_heap(&self) -> bool {
        !self.raw.is_shim() && !self.raw.is_on_data_stack()
    }
}

/// What lies beyond the outermost link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// Nothing: it is the thread's first frame.
    Reached,
    /// More frames than are read.
    TooDeep,
    /// It is a generator with no caller. Either it has yielded, or C code with no Python above it runs it.
    Generator,
    /// Something that is no frame.
    Broken,
}

#[derive(Clone, Debug)]
pub struct Chain {
    /// Outermost first.
    pub links: Vec<Link>,
    pub root: Root,
}

impl Chain {
    pub fn is_rooted(&self) -> bool {
        matches!(self.root, Root::Reached | Root::TooDeep)
    }

    /// Before 3.11 freed frames are linked in a list, which can look like a stack.
    pub fn has_live_root(&self) -> bool {
        self.is_rooted() && self.links.first().is_some_and(|link| link.is_live)
    }

    pub fn has_frames(&self) -> bool {
        self.links.iter().any(|link| link.frame.is_some())
    }

    pub fn innermost(&self) -> Option<&Link> {
        self.links.last()
    }

    pub fn into_frames(self) -> Vec<PythonFrame> {
        let mut frames = Vec::with_capacity(self.links.len() + 1);
        if self.root == Root::TooDeep {
            let frame = Arc::new(Frame::native(Frame::TRUNCATED, ""));
            frames.push(PythonFrame { frame, is_entry: false, native_stack_address: None });
        }
        // A hidden frame hands its place as an entry on to the next one that shows.
        let mut entry = None;
        for link in self.links {
            if link.raw.is_shim() || link.raw.is_entry {
                entry = Some(link.native_stack_address);
            }
            if let Some(frame) = link.frame {
                let entry = entry.take();
                frames.push(PythonFrame { frame, is_entry: entry.is_some(), native_stack_address: entry.flatten() });
            }
        }
        frames
    }
}
