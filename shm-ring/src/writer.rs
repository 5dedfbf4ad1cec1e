//! The target's end of a lane.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::ring::{Block, Owner, Ring, header, lane};
use crate::word::Word;

/// Why a lane could not be opened. Either may pass once the reader catches up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLane {
    /// Every lane is taken.
    TableFull,
    /// There is no block to start the lane with.
    PoolEmpty,
}

/// The only writer of one lane. It does not hold its [`Ring`], to stay small enough for thread-local storage.
pub struct LaneWriter<'a, W = AtomicU64> {
    block: Block<'a, W>,
    entry: &'a [W; lane::WORDS],
    head: u64,
    /// Blocks that are linked after the current one and not yet written.
    spare: usize,
}

impl<'a, W: Word> LaneWriter<'a, W> {
    /// Claims a lane and its first block, and shows the lane to the reader.
    pub fn open(ring: &Ring<'a, W>, owner: Owner) -> Result<Self, NoLane> {
        let index = ring.lane_bitmap().claim().ok_or(NoLane::TableFull)?;
        let entry = ring.lane(index).ok_or(NoLane::TableFull)?;
        let Some((first, block)) = claim_block(ring) else {
            ring.lane_bitmap().release(index);
            return Err(NoLane::PoolEmpty);
        };
        entry[lane::FIRST].store(first as u64, Relaxed);
        entry[lane::BORN].store(owner.born, Relaxed);
        entry[lane::OWNER].store(lane::OPEN | u64::from(owner.tid), Release);
        ring.header[header::OPENED].fetch_add(1, Release);
        Ok(Self { block, entry, head: 0, spare: 0 })
    }

    /// The hot path: if a record of `len` words fits in the current block, lets `fill` store it and publishes it.
    #[inline(always)]
    pub fn try_write(&mut self, len: usize, fill: impl FnOnce(&[W])) -> bool {
        let Some((record, rest)) = self.block.room.split_at_checked(len) else { return false };
        fill(record);
        self.block.room = rest;
        self.publish(len);
        true
    }

    /// Goes back to the last published word, after a call that never finished. That must not have been [`Self::write`].
    pub fn recover(&mut self, ring: &Ring<'a, W>) {
        self.head = self.entry[lane::HEAD].load(Relaxed);
        let Some(Block { room, .. }) = ring.block_ending_in(self.block.link) else { return };
        // Records lie end to end, and a full block is left only for the next word.
        let used = self.head.checked_sub(1).and_then(|last| last.checked_rem(room.len() as u64)).map_or(0, |at| at + 1);
        self.block.room = room.get(used as usize..).unwrap_or(&[]);
    }

    /// Makes sure that [`Self::write`] has room for `len` more words. On failure the pool is left as it was,
    /// so that writers of long records cannot starve each other.
    pub fn reserve(&mut self, ring: &Ring<'a, W>, len: usize) -> bool {
        let missing = len.saturating_sub(self.block.room.len());
        let wanted = missing.div_ceil(ring.geometry().block_words.saturating_sub(1).max(1));
        if wanted <= self.spare {
            return true;
        }
        self.release_spares(ring);
        let mut link = self.block.link;
        while self.spare < wanted {
            let Some((index, block)) = claim_block(ring) else {
                self.release_spares(ring);
                return false;
            };
            link.store(index as u64, Relaxed);
            link = block.link;
            self.spare += 1;
        }
        true
    }

    fn release_spares(&mut self, ring: &Ring<'a, W>) {
        let mut index = self.block.link.load(Relaxed) as usize;
        for _ in 0..core::mem::take(&mut self.spare) {
            let Some(block) = ring.block(index) else { return };
            let next = block.link.load(Relaxed) as usize;
            ring.block_bitmap().release(index);
            index = next;
        }
    }

    /// Publishes the record that `fill` feeds to its argument word by word. It must have been reserved.
    pub fn write(&mut self, ring: &Ring<'a, W>, fill: impl FnOnce(&mut dyn FnMut(u64))) {
        let mut len = 0;
        fill(&mut |word| {
            len += 1;
            if self.block.room.is_empty() && self.spare > 0 {
                self.spare -= 1;
                if let Some(next) = ring.block(self.block.link.load(Relaxed) as usize) {
                    self.block = next;
                }
            }
            if let Some((cell, rest)) = self.block.room.split_first() {
                cell.store(word, Relaxed);
                self.block.room = rest;
            }
        });
        self.publish(len);
    }

    #[inline(always)]
    fn publish(&mut self, len: usize) {
        self.head = self.head.wrapping_add(len as u64);
        self.entry[lane::HEAD].store(self.head, Release);
    }

    /// Sets the word that [`crate::LaneReader::status`] reads, and returns what it was.
    #[inline(always)]
    pub fn swap_status(&mut self, status: u64) -> u64 {
        let old = self.entry[lane::STATUS].load(Relaxed);
        self.entry[lane::STATUS].store(status, Relaxed);
        old
    }

    /// What [`crate::LaneReader::set_outer_tid`] has said, if the reader has found the lane yet.
    #[inline(always)]
    pub fn outer_tid(&self) -> Option<u32> {
        Some(self.entry[lane::OUTER_TID].load(Relaxed) as u32).filter(|&tid| tid != 0)
    }

    /// Words that the reader has yet to consume.
    pub fn backlog(&self) -> u64 {
        self.head.wrapping_sub(self.entry[lane::TAIL].load(Relaxed))
    }

    /// Asks the reader whether this thread may call the kernel to sleep, and returns a ticket for [`Self::may_sleep`].
    /// Only the reader can find out without risk: a seccomp filter may punish any system call with death.
    pub fn ask_to_sleep(&self) -> u64 {
        self.entry[lane::ASKED].fetch_add(1, Release).wrapping_add(1)
    }

    /// Whether the reader has granted the request with this ticket.
    pub fn may_sleep(&self, ticket: u64) -> bool {
        self.entry[lane::GRANTED].load(Acquire) == ticket
    }
}

fn claim_block<'a, W: Word>(ring: &Ring<'a, W>) -> Option<(usize, Block<'a, W>)> {
    let index = ring.block_bitmap().claim()?;
    Some((index, ring.block(index)?))
}
