//! Pairs the beginnings of ranges with their ends.

use rustc_hash::FxHashMap;

use super::open::{Ending, Open};
use super::output::Output;
use crate::Time;

/// One thread's pushed ranges, by domain.
#[derive(Default)]
pub(super) struct Stacks {
    default: Vec<Open>,
    named: FxHashMap<u32, Vec<Open>>,
}

impl Stacks {
    #[inline(always)]
    pub fn of(&mut self, domain: u32) -> &mut Vec<Open> {
        if domain == 0 { &mut self.default } else { self.named_stack(domain) }
    }

    #[inline(never)]
    fn named_stack(&mut self, domain: u32) -> &mut Vec<Open> {
        self.named.entry(domain).or_default()
    }

    pub fn outermost_first(&self) -> impl Iterator<Item = &Open> {
        self.named.values().chain([&self.default]).flatten()
    }

    pub fn innermost_first(&self) -> impl Iterator<Item = &Open> {
        self.named.values().chain([&self.default]).flat_map(|stack| stack.iter().rev())
    }
}

struct EarlyEnd {
    tid: u32,
    time: Time,
    ending: Option<Ending>,
}

/// One process's start/end ranges. Lanes are read in no particular order, so an end may arrive before its start.
#[derive(Default)]
pub(super) struct Started {
    open: FxHashMap<u64, Open>,
    /// From this pass over the lanes, and from the one before.
    early_ends: [FxHashMap<u64, EarlyEnd>; 2],
}

impl Started {
    /// Returns whether one more range is open.
    pub fn start(&mut self, id: u64, open: Open, output: &mut Output) -> bool {
        match self.early_ends.iter_mut().find_map(|ends| ends.remove(&id)) {
            Some(end) => {
                finish(id, open, end, output);
                false
            }
            None => self.open.insert(id, open).is_none(),
        }
    }

    /// Returns whether one range fewer is open.
    pub fn end(&mut self, id: u64, tid: u32, time: Time, ending: Option<Ending>, output: &mut Output) -> bool {
        let end = EarlyEnd { tid, time, ending };
        let Some(open) = self.open.remove(&id) else {
            if self.early_ends[0].len() < super::MAX_OPEN_RANGES {
                self.early_ends[0].insert(id, end);
            }
            return false;
        };
        finish(id, open, end, output);
        true
    }

    /// A start is published before its end, so one whole pass after the end's must have found it.
    pub fn expire_early_ends(&mut self) {
        self.early_ends[1] = std::mem::take(&mut self.early_ends[0]);
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Open)> {
        self.open.iter().map(|(&id, open)| (id, open))
    }

    pub fn oldest_first(&self) -> Vec<(u64, &Open)> {
        let mut ranges: Vec<_> = self.iter().collect();
        ranges.sort_unstable_by_key(|(id, open)| (open.start, *id));
        ranges
    }
}

fn finish(id: u64, mut open: Open, end: EarlyEnd, output: &mut Output) {
    if let Some(ending) = end.ending {
        open.amend(ending);
    }
    output.range(&open, end.time.max(open.start + 1), Some((id, end.tid)));
}
