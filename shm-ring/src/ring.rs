//! Where things are in one process's ring.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::bitmap::{self, Bitmap};
use crate::word::Word;

/// The low bits of a record's first word: its length in words, that word included.
pub const LENGTH_MASK: u64 = 0x7fff;
/// The most words in one record.
pub const MAX_RECORD_WORDS: usize = LENGTH_MASK as usize;

/// Words of the ring's header. Writers and the reader store to separate cache lines.
pub(crate) mod header {
    /// [`super::SEAL`], as evidence that nothing has overwritten the counters beside it.
    pub const SEAL: usize = 0;
    /// Lanes opened so far.
    pub const OPENED: usize = 1;
    /// Events that found no room.
    pub const DROPPED: usize = 2;
    /// Records other than events that found no room, and that the caller wants counted separately.
    pub const DROPPED_EXTRAS: usize = 3;
    /// Changes when the reader returns blocks.
    pub const BLOCKS_FREED: usize = 8;
    /// Changes when the reader returns a lane.
    pub const LANES_FREED: usize = 9;
    pub const WORDS: usize = 16;
}

/// Words of a lane's entry in the lane table.
pub(crate) mod lane {
    /// Words published so far.
    pub const HEAD: usize = 0;
    /// [`OPEN`] and the writer's thread id. Stored last, it publishes `FIRST` and `BORN`.
    pub const OWNER: usize = 1;
    pub const FIRST: usize = 2;
    pub const BORN: usize = 3;
    /// The writer's latest request for permission to sleep.
    pub const ASKED: usize = 4;
    /// A word of the writer's that says what it is doing now.
    pub const STATUS: usize = 5;
    /// The writer's thread id as the reader sees it, or 0. The reader stores it once.
    pub const OUTER_TID: usize = 6;
    /// Words consumed so far.
    pub const TAIL: usize = 8;
    /// The latest request that the reader has granted.
    pub const GRANTED: usize = 9;
    pub const WORDS: usize = 16;

    pub const OPEN: u64 = 1 << 32;
}

const SEAL: u64 = u64::from_le_bytes(*b"fl-ring1");
/// CPUs prefetch cache lines in pairs, so each lane's entry has a pair to itself.
const CACHE_LINE_PAIR_WORDS: usize = 16;
/// A ring is cut into about this many blocks, within these limits on their size.
const PREFERRED_BLOCKS: usize = 4096;
const MIN_BLOCK_WORDS: usize = 32;
const MAX_BLOCK_WORDS: usize = 256;

/// The thread that writes a lane, as it reports itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its id, in its own PID namespace.
    pub tid: u32,
    /// When it opened the lane, which tells it from an earlier thread with the same id.
    pub born: u64,
}

/// How a ring is divided. Both sides derive it from the ring's size, so neither reads it from shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The most writers at one time.
    pub lanes: usize,
    /// The size of the pool.
    pub blocks: usize,
    /// The size of a block, whose last word links to the next block.
    pub block_words: usize,
}

impl Geometry {
    /// Divides `words` so that there are two blocks for each lane: idle lanes can then hold only half of the pool.
    fn fitting(words: usize) -> Self {
        let block_words = (words / PREFERRED_BLOCKS).clamp(MIN_BLOCK_WORDS, MAX_BLOCK_WORDS);
        let lanes = words / (2 * block_words + lane::WORDS);
        let upper_bound = Self { lanes, blocks: words / block_words, block_words };
        Self { blocks: words.saturating_sub(upper_bound.blocks_at()) / block_words, ..upper_bound }
    }

    /// The size of the whole ring.
    pub fn words(&self) -> usize {
        self.blocks_at() + self.blocks * self.block_words
    }

    /// The longest record that is sure to fit once the reader catches up.
    pub fn max_record_words(&self) -> usize {
        (self.blocks.saturating_sub(self.lanes) * self.block_words.saturating_sub(1) / 2).min(MAX_RECORD_WORDS)
    }

    fn block_bitmap_at(&self) -> usize {
        header::WORDS + bitmap::words_for(self.lanes)
    }

    fn lane_table_at(&self) -> usize {
        (self.block_bitmap_at() + bitmap::words_for(self.blocks)).next_multiple_of(CACHE_LINE_PAIR_WORDS)
    }

    fn blocks_at(&self) -> usize {
        self.lane_table_at() + self.lanes * lane::WORDS
    }
}

/// A view of one process's ring.
pub struct Ring<'a, W = AtomicU64> {
    pub(crate) header: &'a [W; header::WORDS],
    words: &'a [W],
    geometry: Geometry,
}

impl<W> Clone for Ring<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Ring<'_, W> {}

/// One block: room for records, and the link to its successor.
pub(crate) struct Block<'a, W> {
    pub room: &'a [W],
    pub link: &'a W,
}

impl<'a, W: Word> Ring<'a, W> {
    /// Returns `None` if `words` is too short for a lane.
    pub fn new(words: &'a [W]) -> Option<Self> {
        Self::with_geometry(words, Geometry::fitting(words.len()))
    }

    /// Returns `None` if `geometry` has no lane or does not fit in `words`.
    pub fn with_geometry(words: &'a [W], geometry: Geometry) -> Option<Self> {
        let usable = geometry.lanes > 0 && geometry.block_words > 1 && geometry.words() <= words.len();
        usable.then_some(Self { header: words.first_chunk()?, words, geometry })
    }

    /// How the ring is divided.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Called once by the writing side, before it announces the ring.
    pub fn seal(&self) {
        self.header[header::SEAL].store(SEAL, Relaxed);
    }

    /// Counts events that found no room.
    pub fn count_dropped(&self, events: u64) {
        self.header[header::DROPPED].fetch_add(events, Relaxed);
    }

    /// Counts a dropped record separately from events. The payload uses this for blocking calls.
    pub fn count_dropped_extra(&self) {
        self.header[header::DROPPED_EXTRAS].fetch_add(1, Relaxed);
    }

    /// The count that [`Self::count_dropped_extra`] keeps.
    pub fn dropped_extras(&self) -> u64 {
        self.header[header::DROPPED_EXTRAS].load(Relaxed)
    }

    /// Events dropped so far, or `None` if the header has been overwritten.
    pub fn dropped(&self) -> Option<u64> {
        let dropped = self.header[header::DROPPED].load(Relaxed);
        (self.header[header::SEAL].load(Relaxed) == SEAL).then_some(dropped)
    }

    /// Changes whenever a lane is opened: the cue to look at [`Self::open_lanes`].
    pub fn lanes_opened(&self) -> u64 {
        self.header[header::OPENED].load(Acquire)
    }

    /// The lanes that writers have claimed.
    pub fn open_lanes(&self) -> impl Iterator<Item = usize> + 'a {
        self.open_lanes_except(&[])
    }

    /// Like [`Self::open_lanes`], but skips the lanes whose bit is set in `known`, a word at a time.
    pub fn open_lanes_except(&self, known: &'a [u64]) -> impl Iterator<Item = usize> + 'a {
        self.lane_bitmap().taken_except(known)
    }

    /// The index and value of each word that a writer would change. While they all keep these values, a reader that has
    /// caught up since this call will find nothing new.
    pub fn watched_words(&self) -> impl Iterator<Item = (usize, u64)> + 'a {
        // The count comes first: a lane that the list misses is counted later.
        let opened = (header::OPENED, self.lanes_opened());
        let (words, table) = (self.words, self.geometry.lane_table_at());
        let of_lane = move |index| [lane::HEAD, lane::STATUS].map(|word| table + index * lane::WORDS + word);
        let others = [header::SEAL, header::DROPPED, header::DROPPED_EXTRAS].into_iter();
        let others = others.chain(self.open_lanes().flat_map(of_lane));
        [opened].into_iter().chain(others.filter_map(move |at| Some((at, words.get(at)?.load(Acquire)))))
    }

    /// Changes whenever the reader returns blocks to the pool.
    pub fn blocks_freed(&self) -> u64 {
        self.header[header::BLOCKS_FREED].load(Relaxed)
    }

    /// Changes whenever the reader retires a lane.
    pub fn lanes_freed(&self) -> u64 {
        self.header[header::LANES_FREED].load(Relaxed)
    }

    pub(crate) fn lane_bitmap(&self) -> Bitmap<'a, W> {
        self.bitmap(header::WORDS, self.geometry.lanes)
    }

    pub(crate) fn block_bitmap(&self) -> Bitmap<'a, W> {
        self.bitmap(self.geometry.block_bitmap_at(), self.geometry.blocks)
    }

    fn bitmap(&self, at: usize, len: usize) -> Bitmap<'a, W> {
        Bitmap { words: self.words.get(at..at + bitmap::words_for(len)).unwrap_or(&[]), len }
    }

    pub(crate) fn lane(&self, index: usize) -> Option<&'a [W; lane::WORDS]> {
        if index >= self.geometry.lanes {
            return None;
        }
        self.words.get(self.geometry.lane_table_at() + index * lane::WORDS..)?.first_chunk()
    }

    pub(crate) fn block_ending_in(&self, link: &W) -> Option<Block<'a, W>> {
        let at = (link as *const W).addr().checked_sub(self.words.as_ptr().addr())? / size_of::<W>();
        self.block(at.checked_sub(self.geometry.blocks_at())?.checked_div(self.geometry.block_words)?)
    }

    pub(crate) fn block(&self, index: usize) -> Option<Block<'a, W>> {
        if index >= self.geometry.blocks {
            return None;
        }
        let at = self.geometry.blocks_at() + index * self.geometry.block_words;
        let (link, room) = self.words.get(at..at + self.geometry.block_words)?.split_last()?;
        Some(Block { room, link })
    }
}
