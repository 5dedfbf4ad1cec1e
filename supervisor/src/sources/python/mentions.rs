//! Tells true calls from torn ones where timing cannot.
//!
//! A frame on the heap is copied at another instant than its caller. If `a` and `b` take turns at one address every
//! microsecond, a generator that only `a` runs is seen below `b` as often as below `a`, however many copies are made.
//! But `a` has that generator's name in its source. So a brief call is doubted if its callers do not mention it, and
//! others that were lately in their place do.

use rustc_hash::FxHashMap;

use super::chain::{Chain, Link};
use super::code_cache::CodeCache;

/// For how many snapshots a function counts as having been in a place lately, and how many do.
const RIVAL_SNAPSHOTS: u64 = 1024;
const MAX_RIVALS: usize = 12;
/// So many of a function's calls without a mention are doubted anyway, which gives a rival time to be seen.
const FIRST_SIGHTINGS: u8 = 4;
const MAX_ENTRIES: usize = 4096;

#[derive(Default)]
pub struct Mentions {
    /// By a frame's address: the addresses of the codes that it and its caller have had, and when. Newest last.
    rivals: FxHashMap<u64, Vec<(u64, u64)>>,
    /// By a code's id.
    sightings: FxHashMap<u64, u8>,
    snapshots: u64,
}

impl Mentions {
    /// How many of the chain's links come before the first that is doubted. The first `proven` are not.
    pub fn undoubted_len(&mut self, chain: &Chain, proven: usize, codes: &CodeCache) -> usize {
        self.snapshots += 1;
        if self.rivals.len().max(self.sightings.len()) >= MAX_ENTRIES {
            *self = Self::default();
        }
        // The caller's caller counts too, since it names what a wrapper calls.
        let mut callers: [Option<&Link>; 2] = [None; 2];
        let mut undoubted = chain.links.len();
        for (index, link) in chain.links.iter().enumerate().filter(|(_, link)| link.code_id != 0) {
            if let Some(caller) = callers[0].filter(|_| index >= proven) {
                let mentions = |caller: &Link| codes.mentions(caller.raw.code, link.raw.code);
                let is_one_copy = caller.raw.is_on_data_stack() && link.raw.is_on_data_stack();
                if !is_one_copy && !callers.into_iter().flatten().any(mentions) && self.is_doubted(link, caller, codes)
                {
                    undoubted = undoubted.min(index);
                }
                self.add_rivals(link.address, [link.raw.code, caller.raw.code]);
            }
            callers = [Some(link), callers[0]];
        }
        undoubted
    }

    fn is_doubted(&mut self, link: &Link, caller: &Link, codes: &CodeCache) -> bool {
        let sightings = self.sightings.entry(link.code_id).or_default();
        *sightings = sightings.saturating_add(1);
        let mut rivals = self.rivals.get(&caller.address).into_iter().flatten();
        *sightings <= FIRST_SIGHTINGS
            || rivals
                .any(|&(code, seen)| self.snapshots - seen < RIVAL_SNAPSHOTS && codes.mentions(code, link.raw.code))
    }

    fn add_rivals(&mut self, address: u64, codes: [u64; 2]) {
        let rivals = self.rivals.entry(address).or_default();
        rivals.retain(|(code, _)| !codes.contains(code));
        rivals.drain(..rivals.len().saturating_sub(MAX_RIVALS - codes.len()));
        rivals.extend(codes.map(|code| (code, self.snapshots)));
    }
}
