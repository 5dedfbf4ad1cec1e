//! Keeps the weightiest of any number of events.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::events::Kept;
use crate::{ProcessId, Time};

/// The second number breaks ties.
pub(super) type Weight = (u64, u64);

struct Weighed(Weight, Kept);

impl Ord for Weighed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Weighed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Weighed {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Weighed {}

pub(super) struct Sieve {
    max_events: usize,
    lightest_first: BinaryHeap<Reverse<Weighed>>,
    pub offered: u64,
}

impl Sieve {
    pub fn new(max_events: usize) -> Self {
        Self { max_events, lightest_first: BinaryHeap::new(), offered: 0 }
    }

    /// Calls `keep` only if the event is kept for now.
    pub fn offer(&mut self, weight: Weight, keep: impl FnOnce() -> Kept) -> Offer {
        self.offered += 1;
        if self.lightest_first.len() < self.max_events {
            self.lightest_first.push(Reverse(Weighed(weight, keep())));
            return Offer::Taken;
        }
        match self.lightest_first.peek_mut().filter(|lightest| lightest.0.0 < weight) {
            Some(mut lightest) => {
                let Weighed(_, displaced) = std::mem::replace(&mut lightest.0, Weighed(weight, keep()));
                Offer::Displaced(displaced.process, displaced.event.start)
            }
            None => Offer::Refused,
        }
    }

    /// The weightiest first.
    pub fn finish(self) -> Vec<Kept> {
        self.lightest_first.into_sorted_vec().into_iter().map(|it| it.0.1).collect()
    }
}

pub(super) enum Offer {
    Taken,
    /// Taken in place of the event of this process that began at this time.
    Displaced(ProcessId, Time),
    Refused,
}
