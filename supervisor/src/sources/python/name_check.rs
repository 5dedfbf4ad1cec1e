//! Tells true calls from torn ones where timing cannot.
//!
//! A frame on the heap is copied at another instant than its caller. If `a` and `b` take turns at one address every
//! microsecond, a generator that only `a` runs is seen below `b` as often as below `a`, however many copies are made.
//! But `a` has that generator's name in its source. So a brief call is inconsistent if its callers do not refer to
//! it, and others that were lately in their place do. If the generators are passed in and take turns too, nothing tells
//! which belongs to which, and the stack ends at the caller.

use rustc_hash::FxHashMap;

use super::chain::{Chain, Link};
use super::code_cache::CodeCache;

/// For how many snapshots a function counts as having been in a place lately, and how many do.
const RECENT_SNAPSHOTS: u64 = 1024;
const MAX_RECENT_CODES: usize = 12;
/// So many of a function's calls with no reference count as inconsistent anyway, which gives its true caller time
/// to be seen.
const FIRST_CALLS: u8 = 4;
const MAX_ENTRIES: usize = 4096;

#[derive(Default)]
pub struct NameCheck {
    /// By a frame's address: the addresses of the codes that it and its caller have had, and when. Newest last.
    recent_codes: FxHashMap<u64, Vec<(u64, u64)>>,
    /// By a code's id.
    call_counts: FxHashMap<u64, u8>,
    /// By the addresses of a caller and a callee that it does not name.
    turns: FxHashMap<[u64; 2], [Occupant; 2]>,
    snapshots: u64,
}

/// The code that was last seen at an address, and when that last changed.
#[derive(Clone, Copy)]
struct Occupant {
    code: u64,
    changed_at: Option<u64>,
}

impl NameCheck {
    /// How many of the chain's links come before the first that is inconsistent. The first `proven` are not.
    pub fn consistent_len(&mut self, chain: &Chain, proven: usize, codes: &CodeCache) -> usize {
        self.snapshots += 1;
        if self.recent_codes.len().max(self.call_counts.len()).max(self.turns.len()) >= MAX_ENTRIES {
            *self = Self::default();
        }
        let mut consistent = chain.links.len();
        for call in calls(chain, proven) {
            if call.is_unnamed_by_caller(codes) {
                self.note_turn(&call);
                if self.is_ambiguous(&call) {
                    consistent = consistent.min(call.index);
                }
            }
            if call.lacks_reference(codes) {
                let count = self.call_counts.entry(call.callee.code_id).or_default();
                *count = count.saturating_add(1);
                if *count <= FIRST_CALLS || self.has_other_caller(&call, codes) {
                    consistent = consistent.min(call.index);
                }
            }
            self.add_recent_codes(call.callee.address, [call.callee.raw.code, call.caller.raw.code]);
        }
        consistent
    }

    /// Whether a chain that was trusted is inconsistent with what has been seen since.
    pub fn is_inconsistent(&self, chain: &Chain, proven: usize, codes: &CodeCache) -> bool {
        calls(chain, proven).any(|call| {
            (call.is_unnamed_by_caller(codes) && self.is_ambiguous(&call))
                || (call.lacks_reference(codes) && self.has_other_caller(&call, codes))
        })
    }

    fn note_turn(&mut self, call: &Call) {
        let seen = [call.caller, call.callee].map(|link| Occupant { code: link.code_id, changed_at: None });
        let known = self.turns.entry([call.caller.address, call.callee.address]).or_insert(seen);
        for (known, seen) in known.iter_mut().zip(seen).filter(|(known, seen)| known.code != seen.code) {
            *known = Occupant { changed_at: Some(self.snapshots), ..seen };
        }
    }

    /// Whether functions have lately taken turns both as the caller and as the callee, and this caller is brief.
    fn is_ambiguous(&self, call: &Call) -> bool {
        let has_changed = |it: &Occupant| it.changed_at.is_some_and(|when| self.snapshots - when < RECENT_SNAPSHOTS);
        let pair = self.turns.get(&[call.caller.address, call.callee.address]);
        !call.has_proven_caller && pair.is_some_and(|pair| pair.iter().all(has_changed))
    }

    fn has_other_caller(&self, call: &Call, codes: &CodeCache) -> bool {
        let mut recent = self.recent_codes.get(&call.caller.address).into_iter().flatten();
        recent.any(|&(code, seen)| {
            self.snapshots - seen < RECENT_SNAPSHOTS && codes.refers_to(code, call.callee.raw.code)
        })
    }

    fn add_recent_codes(&mut self, address: u64, codes: [u64; 2]) {
        let recent = self.recent_codes.entry(address).or_default();
        recent.retain(|(code, _)| !codes.contains(code));
        recent.drain(..recent.len().saturating_sub(MAX_RECENT_CODES - codes.len()));
        recent.extend(codes.map(|code| (code, self.snapshots)));
    }
}

struct Call<'a> {
    /// The callee's, in the chain.
    index: usize,
    callee: &'a Link,
    caller: &'a Link,
    has_proven_caller: bool,
    /// It names what a wrapper calls.
    callers_caller: Option<&'a Link>,
}

impl Call<'_> {
    /// Two frames on the data stack need no reference, since they are copied together.
    fn is_unnamed_by_caller(&self, codes: &CodeCache) -> bool {
        let is_one_copy = self.caller.raw.is_on_data_stack() && self.callee.raw.is_on_data_stack();
        !is_one_copy && !codes.refers_to(self.caller.raw.code, self.callee.raw.code)
    }

    fn lacks_reference(&self, codes: &CodeCache) -> bool {
        let refers_to_callee = |caller: &Link| codes.refers_to(caller.raw.code, self.callee.raw.code);
        self.is_unnamed_by_caller(codes) && !self.callers_caller.is_some_and(refers_to_callee)
    }
}

/// The calls that made the links after the first `proven`.
fn calls(chain: &Chain, proven: usize) -> impl Iterator<Item = Call<'_>> {
    let links = chain.links.iter().enumerate().skip(proven).filter(|(_, link)| link.code_id != 0);
    links.filter_map(move |(index, callee)| {
        let mut callers = chain.links[..index].iter().rev().filter(|link| link.code_id != 0);
        let has_proven_caller = chain.links[proven..index].iter().all(|link| link.code_id == 0);
        Some(Call { index, callee, caller: callers.next()?, has_proven_caller, callers_caller: callers.next() })
    })
}
