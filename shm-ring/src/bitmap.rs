//! A lock-free allocator of indexes.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::word::Word;

/// Which of `len` things are taken. The lowest free one goes first, which keeps the touched pages few and warm.
pub(crate) struct Bitmap<'a, W> {
    pub words: &'a [W],
    pub len: usize,
}

pub(crate) const fn words_for(len: usize) -> usize {
    len.div_ceil(64)
}

impl<'a, W: Word> Bitmap<'a, W> {
    /// Takes a free index. Whatever its last holder did before `release` is visible afterwards.
    pub fn claim(&self) -> Option<usize> {
        for (group, word) in self.words.iter().enumerate() {
            let mut taken = word.load(Relaxed);
            while taken != u64::MAX {
                let bit = taken.trailing_ones() as usize;
                if group * 64 + bit >= self.len {
                    return None;
                }
                taken = word.fetch_or(1 << bit, Acquire);
                if taken & (1 << bit) == 0 {
                    return Some(group * 64 + bit);
                }
            }
        }
        None
    }

    pub fn release(&self, index: usize) {
        if let Some(word) = self.words.get(index / 64) {
            word.fetch_and(!(1 << (index % 64)), Release);
        }
    }

    /// `known` has a bit for each index to leave out, and may be short.
    pub fn taken_except(self, known: &'a [u64]) -> impl Iterator<Item = usize> + 'a {
        let groups = self.words.iter().enumerate().flat_map(|(group, word)| {
            let first = Some(word.load(Relaxed) & !known.get(group).unwrap_or(&0)).filter(|&bits| bits != 0);
            core::iter::successors(first, |bits| Some(bits & (bits - 1)).filter(|&rest| rest != 0))
                .map(move |bits| group * 64 + bits.trailing_zeros() as usize)
        });
        groups.take_while(move |&index| index < self.len)
    }
}
