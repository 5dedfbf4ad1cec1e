//! The supervisor's end of a lane.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::ring::{LENGTH_MASK, MAX_RECORD_WORDS, Owner, Ring, header, lane};
use crate::word::Word;

/// The lane holds something that no writer following the protocol would have left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corrupt {
    /// More is published than the ring can hold, or less than was already read.
    Head,
    /// A link leads outside the pool.
    Link,
    /// A record is empty or runs past the head.
    Length,
}

/// Whole records that have been copied out of a lane, in order.
#[derive(Clone)]
pub struct Records<'a>(&'a [u64]);

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u64];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u64]> {
        let len = (self.0.first()? & LENGTH_MASK) as usize;
        if len == 0 { None } else { self.0.split_off(..len) }
    }
}

/// The reader's position in one lane. It borrows nothing, so it can live beside the mapping that it reads.
#[derive(Debug)]
pub struct LaneReader {
    index: usize,
    owner: Owner,
    block: usize,
    offset: usize,
    tail: u64,
    answered: u64,
}

impl LaneReader {
    /// Returns `None` while the lane's writer is still setting it up.
    pub fn open<W: Word>(ring: &Ring<W>, index: usize) -> Option<Self> {
        let entry = ring.lane(index)?;
        let owner = entry[lane::OWNER].load(Acquire);
        (owner != 0).then(|| Self {
            index,
            owner: Owner { tid: owner as u32, born: entry[lane::BORN].load(Relaxed) },
            block: entry[lane::FIRST].load(Relaxed) as usize,
            offset: 0,
            tail: 0,
            answered: 0,
        })
    }

    /// The thread that writes the lane.
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// Tells the writer by which id the reader knows its thread.
    pub fn set_outer_tid<W: Word>(&self, ring: &Ring<W>, tid: u32) {
        if let Some(entry) = ring.lane(self.index) {
            entry[lane::OUTER_TID].store(tid.into(), Relaxed);
        }
    }

    /// The writer's status word, which is no older than the records that have been read.
    pub fn status<W: Word>(&self, ring: &Ring<W>) -> u64 {
        ring.lane(self.index).map_or(0, |entry| entry[lane::STATUS].load(Relaxed))
    }

    /// Copies published records to `scratch` a block at a time and hands them to `visit`, until none is left or at
    /// least `budget` words are read. Returns the words read.
    pub fn read<W: Word>(
        &mut self,
        ring: &Ring<W>,
        budget: usize,
        scratch: &mut [u64; MAX_RECORD_WORDS],
        mut visit: impl FnMut(&mut Records),
    ) -> Result<usize, Corrupt> {
        let entry = ring.lane(self.index).ok_or(Corrupt::Head)?;
        let published = entry[lane::HEAD].load(Acquire).wrapping_sub(self.tail) as usize;
        if published == 0 {
            return Ok(0);
        }
        if published > ring.geometry().words() {
            return Err(Corrupt::Head);
        }
        let mut room = ring.block(self.block).and_then(|block| block.room.get(self.offset..)).ok_or(Corrupt::Link)?;
        // A record that is cut by a link or by the budget waits at the start of `scratch` for its missing words.
        let (mut read, mut carried, mut missing) = (0, 0, 0);
        while read < published.min(budget) || missing > 0 {
            if room.is_empty() {
                room = self.next_block(ring)?;
            }
            let wanted = published.min(budget).saturating_sub(read).max(missing).min(scratch.len() - carried);
            let piece;
            (piece, room) = room.split_at(wanted.min(room.len()));
            let filled = carried + piece.len();
            for (copy, word) in scratch[carried..filled].iter_mut().zip(piece) {
                *copy = word.load(Relaxed);
            }
            read += piece.len();

            let mut records = Records(&scratch[..filled]);
            visit(&mut records);
            // Skip what `visit` has left, to find the incomplete record at the end.
            records.by_ref().for_each(drop);
            carried = records.0.len();
            missing = records.0.first().map_or(0, |first| ((first & LENGTH_MASK) as usize).saturating_sub(carried));
            if carried > 0 && (missing == 0 || missing > published - read) {
                return Err(Corrupt::Length);
            }
            if carried < filled {
                scratch.copy_within(filled - carried..filled, 0);
            }
        }
        self.offset = ring.geometry().block_words - 1 - room.len();
        self.tail = self.tail.wrapping_add(read as u64);
        entry[lane::TAIL].store(self.tail, Relaxed);
        ring.header[header::BLOCKS_FREED].fetch_add(1, Relaxed);
        Ok(read)
    }

    /// Leaves a finished block. Its link is valid only because a word beyond it is published.
    #[inline(never)]
    fn next_block<'a, W: Word>(&mut self, ring: &Ring<'a, W>) -> Result<&'a [W], Corrupt> {
        let next = ring.block(self.block).ok_or(Corrupt::Link)?.link.load(Relaxed) as usize;
        let room = ring.block(next).ok_or(Corrupt::Link)?.room;
        ring.block_bitmap().release(core::mem::replace(&mut self.block, next));
        Ok(room)
    }

    /// If the writer has newly asked for permission to sleep, grants it if `is_safe` says so.
    pub fn answer_sleeper<W: Word>(&mut self, ring: &Ring<W>, is_safe: impl FnOnce() -> bool) {
        let Some(entry) = ring.lane(self.index) else { return };
        let ticket = entry[lane::ASKED].load(Acquire);
        if core::mem::replace(&mut self.answered, ticket) != ticket && is_safe() {
            entry[lane::GRANTED].store(ticket, Release);
        }
    }

    /// Frees the lane for another thread. Its writer must be gone, and its records read.
    pub fn retire<W: Word>(self, ring: &Ring<W>) {
        let Some(entry) = ring.lane(self.index) else { return };
        for word in [lane::HEAD, lane::OWNER, lane::ASKED, lane::STATUS, lane::OUTER_TID, lane::TAIL, lane::GRANTED] {
            entry[word].store(0, Relaxed);
        }
        ring.block_bitmap().release(self.block);
        ring.lane_bitmap().release(self.index);
        ring.header[header::BLOCKS_FREED].fetch_add(1, Relaxed);
        ring.header[header::LANES_FREED].fetch_add(1, Relaxed);
    }
}
