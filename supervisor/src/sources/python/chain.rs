//! A thread's frames as one snapshot links them, and the calls that are known to happen.

use std::hash::BuildHasher;
use std::sync::Arc;

use forkline_formats::model::Frame;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::frame::RawFrame;
use super::interpreter::PythonFrame;

/// How many call sites above a call tell it from others. More than one, so that the callers of a shared function, such
/// as a decorator's wrapper, are not mixed up with its callees.
const CONTEXT_SITES: usize = 4;
const MAX_KNOWN_CALLS: usize = 1 << 16;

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
    pub fn is_same_site(&self, other: &Self) -> bool {
        (self.address, self.code_id, self.offset) == (other.address, other.code_id, other.offset)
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

    pub fn has_frames(&self) -> bool {
        self.links.iter().any(|link| link.frame.is_some())
    }

    pub fn innermost(&self) -> Option<&Link> {
        self.links.last()
    }

    /// A hash of each link's code with the sites that called it.
    fn calls(&self) -> impl Iterator<Item = u64> {
        let mut sites = [(0, 0); CONTEXT_SITES];
        self.links.iter().map(move |link| {
            let call = FxBuildHasher.hash_one((sites, link.code_id));
            if link.code_id != 0 {
                sites.rotate_left(1);
                sites[CONTEXT_SITES - 1] = (link.code_id, link.offset);
            }
            call
        })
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

/// The calls that have been seen in frames that did not change between two copies.
#[derive(Default)]
pub struct KnownCalls(FxHashSet<u64>);

impl KnownCalls {
    /// Learns from the chain's first `stable` links, and returns how many links can be trusted: those, and the live
    /// ones after them whose calls are known.
    pub fn trusted_len(&mut self, chain: &Chain, stable: usize) -> usize {
        if self.0.len() >= MAX_KNOWN_CALLS {
            self.0.clear();
        }
        for (index, (link, call)) in chain.links.iter().zip(chain.calls()).enumerate() {
            if index < stable {
                self.0.insert(call);
            } else if !link.is_live || link.code_id != 0 && !self.0.contains(&call) {
                return index;
            }
        }
        chain.links.len()
    }
}
