//! Pairs the beginnings of ranges with their ends.

use rustc_hash::FxHashMap;

use super::open::{EndAttributes, OpenEvent};
use super::output::Output;
use crate::model::Time;

/// Ranges begun while this many are open in one process are counted as lost.
pub const MAX_OPEN_RANGES: usize = 1 << 20;

/// One thread's pushed ranges, by domain.
#[derive(Default)]
pub(super) struct RangeStacks {
    default: Vec<OpenEvent>,
    named: FxHashMap<u32, Vec<OpenEvent>>,
}

impl RangeStacks {
    #[inline(always)]
    pub fn of(&mut self, domain: u32) -> &mut Vec<OpenEvent> {
        if domain == 0 { &mut self.default } else { self.named_stack(domain) }
    }

    #[inline(never)]
    fn named_stack(&mut self, domain: u32) -> &mut Vec<OpenEvent> {
        self.named.entry(domain).or_default()
    }

    pub fn outermost_first(&self) -> impl Iterator<Item = &OpenEvent> {
        self.named.values().chain([&self.default]).flatten()
    }

    pub fn innermost_first(&self) -> impl Iterator<Item = &OpenEvent> {
        self.named.values().chain([&self.default]).flat_map(|stack| stack.iter().rev())
    }
}

struct RangeEnd {
    tid: u32,
    time: Time,
    attributes: Option<EndAttributes>,
}

/// One process's start/end ranges. Lanes are read in no particular order, so an end may arrive before its start.
#[derive(Default)]
pub(super) struct StartedRanges {
    open: FxHashMap<u64, OpenEvent>,
    /// The ends that await their starts: from this pass over the lanes, and from the one before.
    early_ends: [FxHashMap<u64, RangeEnd>; 2],
}

impl StartedRanges {
    /// Returns whether one more range is open.
    pub fn start(&mut self, id: u64, open: OpenEvent, output: &mut Output) -> bool {
        match self.early_ends.iter_mut().find_map(|ends| ends.remove(&id)) {
            Some(end) => {
                finish(id, open, end, output);
                false
            }
            None => self.open.insert(id, open).is_none(),
        }
    }

    /// Returns whether one range fewer is open.
    pub fn end(
        &mut self,
        id: u64,
        tid: u32,
        time: Time,
        attributes: Option<EndAttributes>,
        output: &mut Output,
    ) -> bool {
        let end = RangeEnd { tid, time, attributes };
        let Some(open) = self.open.remove(&id) else {
            if self.early_ends[0].len() < MAX_OPEN_RANGES {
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

    pub fn iter(&self) -> impl Iterator<Item = (u64, &OpenEvent)> {
        self.open.iter().map(|(&id, open)| (id, open))
    }

    pub fn oldest_first(&self) -> Vec<(u64, &OpenEvent)> {
        let mut ranges: Vec<_> = self.iter().collect();
        ranges.sort_unstable_by_key(|(id, open)| (open.start, *id));
        ranges
    }
}

fn finish(id: u64, mut open: OpenEvent, end: RangeEnd, output: &mut Output) {
    if let Some(attributes) = end.attributes {
        open.amend(attributes);
    }
    output.range(&open, end.time.max(open.start + 1), Some((id, end.tid)));
}
