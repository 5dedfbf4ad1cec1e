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
        let mut undoubted = chain.links.len();
        for call in calls(chain, proven) {
            if call.lacks_mention(codes) {
                let sightings = self.sightings.entry(call.callee.code_id).or_default();
                *sightings = sightings.saturating_add(1);
                if *sightings <= FIRST_SIGHTINGS || self.has_rival(&call, codes) {
                    undoubted = undoubted.min(call.index);
                }
            }
            self.add_rivals(call.callee.address, [call.callee.raw.code, call.caller.raw.code]);
        }
        undoubted
    }

    /// Whether a chain that was trusted is doubted by what has been seen since.
    pub fn speak_against(&self, chain: &Chain, proven: usize, codes: &CodeCache) -> bool {
        calls(chain, proven).any(|call| call.lacks_mention(codes) && self.has_rival(&call, codes))
    }

    fn has_rival(&self, call: &Call, codes: &CodeCache) -> bool {
        let mut rivals = self.rivals.get(&call.caller.address).into_iter().flatten();
        rivals
            .any(|&(code, seen)| self.snapshots - seen < RIVAL_SNAPSHOTS && codes.mentions(code, call.callee.raw.code))
    }

    fn add_rivals(&mut self, address: u64, codes: [u64; 2]) {
        let rivals = self.rivals.entry(address).or_default();
        rivals.retain(|(code, _)| !codes.contains(code));
        rivals.drain(..rivals.len().saturating_sub(MAX_RIVALS - codes.len()));
        rivals.extend(codes.map(|code| (code, self.snapshots)));
    }
}

struct Call<'a> {
    /// The callee's, in the chain.
    index: usize,
    callee: &'a Link,
    caller: &'a Link,
    /// It names what a wrapper calls.
    callers_caller: Option<&'a Link>,
}

impl Call<'_> {
    /// Two frames on the data stack need none, since they are copied together.
    fn lacks_mention(&self, codes: &CodeCache) -> bool {
        let mentions = |caller: &Link| codes.mentions(caller.raw.code, self.callee.raw.code);
        let is_one_copy = self.caller.raw.is_on_data_stack() && self.callee.raw.is_on_data_stack();
        !is_one_copy && !mentions(self.caller) && !self.callers_caller.is_some_and(mentions)
    }
}

/// The calls that made the links after the first `proven`.
fn calls(chain: &Chain, proven: usize) -> impl Iterator<Item = Call<'_>> {
    let links = chain.links.iter().enumerate().skip(proven).filter(|(_, link)| link.code_id != 0);
    links.filter_map(|(index, callee)| {
        let mut callers = chain.links[..index].iter().rev().filter(|link| link.code_id != 0);
        Some(Call { index, callee, caller: callers.next()?, callers_caller: callers.next() })
    })
}
