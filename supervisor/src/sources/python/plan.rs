//! Which memory the next snapshot of a thread is to copy, and in which order.

use rustc_hash::FxHashSet;

use super::layout::Layout;
use super::memory::{Span, merge};
use super::snapshot::{Pass, Snapshot};

/// How many places to copy besides those of the last stack, and how many more regions they may take. The frames of a
/// program's coroutines are many, but lie close together.
const SPARE_PLACES: usize = 64;
const SPARE_REGIONS: usize = 6;
/// How much of the data stack to copy above its top, for the calls that may be made before the next snapshot.
const HEADROOM: u64 = 768;
/// The copy shrinks by no more than this with each snapshot, since a stack soon grows again.
const MAX_SHRINK: u64 = 32;
/// A chunk has 16 KiB, unless one frame needs more.
const MAX_CHUNK_BYTES: u64 = 64 << 10;
/// For how many samples after one in a generator the thread state is copied first.
const GENERATOR_SAMPLES: u8 = 24;

/// Only what is copied first shows a fair instant. The thread runs on for several calls before the next copy, and it
/// stalls where it next writes to what was copied. So the first copy decides which frame is the innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum First {
    /// It has the address of the innermost frame, but another function may have that address by the next copy.
    ThreadState,
    /// It shows which of its frames are in use and whose they are, but not whether a generator runs above them.
    DataStack,
}

#[derive(Default)]
pub struct Plan {
    /// The used part of the data stack's newest chunk.
    pub chunk: Option<Span>,
    /// Addresses of other frames and of `cframe`s, the most recently used first.
    places: Vec<u64>,
    /// How many of those the last snapshot used.
    used_count: usize,
    generator_samples_left: u8,
}

impl Plan {
    pub fn first(&self) -> First {
        if self.chunk.is_some() && self.generator_samples_left == 0 { First::DataStack } else { First::ThreadState }
    }

    /// The chunk, if there is one, is in the first.
    pub fn regions(&self, layout: &Layout) -> Vec<Span> {
        let merged = |places: &[u64]| {
            merge(self.chunk.into_iter().chain(places.iter().map(|&address| Span::new(address, layout.frame.size))))
        };
        let mut regions = merged(&self.places);
        if regions.len() > SPARE_REGIONS && self.used_count < self.places.len() {
            regions.truncate(merged(&self.places[..self.used_count]).len() + SPARE_REGIONS);
        }
        regions
    }

    pub fn begin_sample(&mut self) {
        self.generator_samples_left = self.generator_samples_left.saturating_sub(1);
    }

    pub fn note_generator(&mut self) {
        self.generator_samples_left = GENERATOR_SAMPLES;
    }

    /// Takes in what a snapshot turned out to need.
    pub fn update(&mut self, snapshot: &Snapshot) {
        let last = self.chunk;
        self.chunk = snapshot.data_stack().and_then(|stack| {
            let last_len = last.filter(|last| last.start == stack.chunk).map_or(0, |last| last.len as u64);
            let len =
                stack.top.checked_sub(stack.chunk)?.saturating_add(HEADROOM).max(last_len.saturating_sub(MAX_SHRINK));
            let len = len.min(stack.limit.checked_sub(stack.chunk)?).min(MAX_CHUNK_BYTES);
            (len > 0).then_some(Span::new(stack.chunk, len as usize))
        });
        let is_outside_chunk = |&address: &u64| !self.chunk.is_some_and(|chunk| chunk.contains(address));
        let mut seen = FxHashSet::default();
        let mut places = Vec::new();
        for address in snapshot.used().iter().copied().filter(is_outside_chunk) {
            if seen.insert(address) {
                places.push(address);
            }
        }
        self.used_count = places.len();
        // Earlier places stay as spares while they are mapped.
        for address in self.places.iter().copied().filter(is_outside_chunk) {
            if places.len() == self.used_count + SPARE_PLACES {
                break;
            }
            if snapshot.copied_frame(Pass::First, address).is_some() && seen.insert(address) {
                places.push(address);
            }
        }
        self.places = places;
    }
}
