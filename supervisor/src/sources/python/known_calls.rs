//! What each call site has been seen to call, which tells a torn chain from one that merely changed soon after.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::chain::{Chain, Link};

/// How many call sites above a call tell it from others. More than one, so that the callers of a shared function, such
/// as a decorator's wrapper, are not mixed up with its callees.
const CONTEXT_SITES: usize = 4;
const PROVING_SNAPSHOTS: u8 = 3;
const LONG_COUNT: u8 = 32;
const MAX_KNOWN_SITES: usize = 1 << 16;

/// How often a site was seen to call its usual function, and others. Two copies can be torn alike, so a few sightings
/// of another function do not open the site to all.
#[derive(Default)]
struct Callees {
    usual: u64,
    usual_count: u8,
    other_count: u8,
}

impl Callees {
    fn add(&mut self, code_id: u64) {
        if self.usual_count.max(self.other_count) == u8::MAX {
            (self.usual_count, self.other_count) = (self.usual_count / 2, self.other_count / 2);
        }
        if self.usual_count == 0 {
            self.usual = code_id;
        }
        if self.usual == code_id { self.usual_count += 1 } else { self.other_count += 1 }
    }

    fn allows(&self, code_id: u64) -> bool {
        self.usual == code_id || self.other_count > self.usual_count / 3
    }
}

/// By a hash of the site and of those above it.
#[derive(Default)]
pub struct KnownCalls(FxHashMap<u64, Callees>);

impl KnownCalls {
    /// Learns from the first `stable` links, which were the same in both passes of a snapshot.
    pub fn learn(&mut self, chain: &Chain, stable: usize) {
        if self.0.len() >= MAX_KNOWN_SITES {
            self.0.clear();
        }
        for (_, link, context) in calls(chain).take_while(|&(index, ..)| index < stable) {
            self.0.entry(context).or_default().add(link.code_id);
        }
    }

    /// How many links can be trusted. Each must be live or among the first `stable`, and must fit its site or be among
    /// the first `proven`.
    pub fn trusted_len(&self, chain: &Chain, stable: usize, proven: usize) -> usize {
        let is_untrusted = |&(index, link, context): &(usize, &Link, u64)| {
            let fits = self.0.get(&context).is_none_or(|known| known.allows(link.code_id));
            !((link.is_live || index < stable) && (fits || index < proven))
        };
        calls(chain).find(is_untrusted).map_or(chain.links.len(), |(index, ..)| index)
    }
}

/// A thread's outer calls, with the count of snapshots in a row in which each was stable.
#[derive(Default)]
pub struct LastingCalls(Vec<(Call, u8)>);

/// A frame's address and code, and its caller's instruction.
type Call = (u64, u64, i32);

impl LastingCalls {
    pub fn add(&mut self, chain: &Chain, stable: usize) {
        let same = self.common(chain).count().min(stable);
        self.0.truncate(same);
        for (_, count) in &mut self.0 {
            *count = count.saturating_add(1);
        }
        self.0.extend(Self::calls(chain).take(stable).skip(same).map(|call| (call, 1)));
    }

    /// How many of the chain's links have lasted for so long that they are real, whatever their sites called before.
    pub fn proven_len(&self, chain: &Chain) -> usize {
        self.common(chain).take_while(|&count| count >= PROVING_SNAPSHOTS).count()
    }

    /// Whether the chain has all of the calls that are proven, of which there must be one.
    pub fn is_within(&self, chain: &Chain) -> bool {
        let proven = self.0.iter().take_while(|&&(_, count)| count >= PROVING_SNAPSHOTS).count();
        proven > 0 && self.proven_len(chain) == proven
    }

    /// Whether the chain lacks a call that has lasted too long for that to have been chance.
    pub fn lacks_any(&self, chain: &Chain) -> bool {
        self.0.get(self.common(chain).count()).is_some_and(|&(_, count)| count >= LONG_COUNT)
    }

    fn common(&self, chain: &Chain) -> impl Iterator<Item = u8> {
        self.0.iter().zip(Self::calls(chain)).map_while(|(&(known, count), call)| (known == call).then_some(count))
    }

    fn calls(chain: &Chain) -> impl Iterator<Item = Call> {
        let caller_offsets = [0].into_iter().chain(chain.links.iter().map(|link| link.offset));
        chain.links.iter().zip(caller_offsets).map(|(link, offset)| (link.address, link.code_id, offset))
    }
}

/// Each link that has a function, with its index and a hash of the sites that called it.
fn calls(chain: &Chain) -> impl Iterator<Item = (usize, &Link, u64)> {
    let mut sites = [(0, 0); CONTEXT_SITES];
    chain.links.iter().enumerate().filter(|(_, link)| link.code_id != 0).map(move |(index, link)| {
        let context = FxBuildHasher.hash_one(sites);
        sites.rotate_left(1);
        sites[CONTEXT_SITES - 1] = (link.code_id, link.offset);
        (index, link, context)
    })
}
