//! The search for a trusted stack of the function that a sample's first attempt found.

use std::collections::VecDeque;

use super::chain::{Chain, Link};
use super::validation::Validity;

const MAX_RECENT_CHAINS: usize = 48;
const MAX_RECENT_SAMPLES: u64 = 4096;
const MAX_RECENT_DEPTH: usize = 256;
/// A chain is rare if it was seen less often than this, or this many times less often than another of its function.
const MIN_SIGHTINGS: u32 = 2;
const RARE_FACTOR: u32 = 16;

/// Trusted chains of a thread, newest first, with different functions or places.
#[derive(Default)]
pub struct Recent {
    chains: VecDeque<SeenChain>,
    samples: u64,
}

struct SeenChain {
    chain: Chain,
    last_sample: u64,
    /// In how many samples it has been trusted.
    count: u32,
}

impl Recent {
    pub fn is_empty(&self) -> bool {
        self.chains.is_empty()
    }

    pub fn innermost_links(&self) -> impl Iterator<Item = &Link> {
        self.chains.iter().filter_map(|seen| seen.chain.innermost())
    }

    pub fn begin_sample(&mut self) {
        self.samples += 1;
        if self.chains.back().is_some_and(|seen| self.samples - seen.last_sample > MAX_RECENT_SAMPLES) {
            self.chains.pop_back();
        }
    }

    pub fn add(&mut self, chain: &Chain) {
        if chain.links.len() <= MAX_RECENT_DEPTH {
            let is_same = |other: &Chain| other.links.len() == chain.links.len() && ends_with(other, &chain.links);
            let earlier =
                self.chains.iter().position(|seen| is_same(&seen.chain)).and_then(|at| self.chains.remove(at));
            let count = earlier.map_or(1, |seen| seen.count.saturating_add((seen.last_sample != self.samples).into()));
            self.chains.truncate(MAX_RECENT_CHAINS - 1);
            self.chains.push_front(SeenChain { chain: chain.clone(), last_sample: self.samples, count });
        }
    }

    /// The chains that `fit`, without the rare ones. A torn chain is trusted once in a great while, and would then
    /// stand for every sample that is torn alike.
    fn usual(&self, fits: impl Fn(&Chain) -> bool) -> Vec<&Chain> {
        let fitting = Vec::from_iter(self.chains.iter().filter(|seen| fits(&seen.chain)));
        let most = fitting.iter().map(|seen| seen.count).max().unwrap_or(0);
        let is_usual = |seen: &&SeenChain| seen.count >= MIN_SIGHTINGS.max(most / RARE_FACTOR);
        fitting.into_iter().filter(is_usual).map(|seen| &seen.chain).collect()
    }
}

/// The innermost frame at the instant of the first attempt.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub address: u64,
    /// `None` if the frame had been cleared or overwritten by the time it was copied.
    pub code_id: Option<u64>,
    /// For a frame on the data stack, the top of that. It tells apart most of the functions that share an address.
    pub end: Option<u64>,
}

impl Wanted {
    pub fn is_innermost_of(&self, chain: &Chain) -> bool {
        chain.innermost().is_some_and(|link| match self.code_id {
            // One frame on the heap stands for another of its function.
            Some(id) => link.code_id == id && (link.address == self.address || link.is_on_heap()),
            None => link.address == self.address && self.end.is_none_or(|end| end == link.end),
        })
    }
}

pub struct Search {
    pub wanted: Wanted,
    /// The first attempt's chain, and how much of it is trusted.
    pub first: Chain,
    pub validity: Validity,
    /// The first trusted chain of another function, or else the first trusted part of one.
    other: Option<(Chain, bool)>,
}

impl Search {
    pub fn new(wanted: Wanted, first: Chain, validity: Validity) -> Self {
        Self { wanted, first, validity, other: None }
    }

    /// The first chain, once all of it is trusted.
    pub fn confirmed(&self) -> Option<Chain> {
        let is_whole = self.validity.trusted == self.first.links.len() && self.first.has_frames();
        (is_whole && self.wanted.is_innermost_of(&self.first)).then(|| self.first.clone())
    }

    /// Takes in a later attempt's chain that is not what is wanted.
    pub fn add(&mut self, mut chain: Chain, trusted_len: usize) {
        let is_whole = trusted_len == chain.links.len();
        chain.links.truncate(trusted_len);
        if chain.has_frames() && self.other.as_ref().is_none_or(|&(_, was_whole)| is_whole && !was_whole) {
            self.other = Some((chain, is_whole));
        }
    }

    /// A recent chain of the wanted function, for which `still_fits`.
    /// Until `is_last`, it must also have all the callers that the first attempt saw, unless those are inconsistent.
    pub fn among(&self, recent: &Recent, still_fits: impl Fn(&Chain) -> bool, is_last: bool) -> Option<Chain> {
        if !is_last && !self.first.is_rooted() {
            return None;
        }
        let seen = if self.wanted.is_innermost_of(&self.first) { &self.first.links[..] } else { &[] };
        let is_inconsistent = self.first.has_live_root() && self.validity.consistent < self.first.links.len();
        let mut chains = recent.usual(|chain| self.wanted.is_innermost_of(chain) && still_fits(chain)).into_iter();
        let alike = chains.clone().find(|chain| is_inconsistent || ends_with(chain, seen));
        let mut chain = alike.or(chains.next().filter(|_| is_last))?.clone();
        // The line is the first attempt's, unless the function had returned.
        if let (Some(last), Some(first)) = (chain.links.last_mut(), seen.last().filter(|link| link.is_live)) {
            last.frame = first.frame.clone().or(last.frame.take());
        }
        Some(chain)
    }

    /// The callers of the wanted function as far as they are trusted, or else whatever came next. Calls that have
    /// lasted through the later attempts, which `proven_len` counts, are kept even if the first one tore them.
    pub fn next_best(&mut self, proven_len: impl Fn(&Chain) -> usize) -> Option<Chain> {
        let lasting = self.other.as_ref().map(|(chain, _)| (chain, proven_len(chain)));
        let longer = lasting.filter(|&(_, len)| len > self.validity.trusted);
        let (chain, len) = longer.unwrap_or((&self.first, self.validity.trusted));
        let mut callers = chain.clone();
        callers.links.truncate(len);
        if callers.has_frames() { Some(callers) } else { self.other.take().map(|(chain, _)| chain) }
    }
}

/// Whether the chain's innermost functions are those of `links`.
fn ends_with(chain: &Chain, links: &[Link]) -> bool {
    let mut pairs = chain.links.iter().rev().zip(links.iter().rev());
    links.len() <= chain.links.len() && pairs.all(|(a, b)| a.code_id == b.code_id)
}
