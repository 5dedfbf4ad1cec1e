//! Keeps the events of the highest priority, out of any number, in bounded memory.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::events::PageEvent;
use crate::model::{ProcessId, Time};

/// An event's duration, and a number that breaks ties.
pub(super) type Priority = (u64, u64);

struct Ranked(Priority, PageEvent);

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Ranked {}

pub(super) struct TopEvents {
    max_events: usize,
    lowest_first: BinaryHeap<Reverse<Ranked>>,
    pub offered: u64,
}

impl TopEvents {
    pub fn new(max_events: usize) -> Self {
        Self { max_events, lowest_first: BinaryHeap::new(), offered: 0 }
    }

    /// Calls `keep` only if the event is kept for now.
    pub fn offer(&mut self, priority: Priority, keep: impl FnOnce() -> PageEvent) -> Offer {
        self.offered += 1;
        if self.lowest_first.len() < self.max_events {
            self.lowest_first.push(Reverse(Ranked(priority, keep())));
            return Offer::Taken;
        }
        match self.lowest_first.peek_mut().filter(|lowest| lowest.0.0 < priority) {
            Some(mut lowest) => {
                let Ranked(_, displaced) = std::mem::replace(&mut lowest.0, Ranked(priority, keep()));
                Offer::Displaced(displaced.process, displaced.event.start)
            }
            None => Offer::Refused,
        }
    }

    /// The events that were kept, the highest priority first.
    pub fn finish(self) -> Vec<PageEvent> {
        self.lowest_first.into_sorted_vec().into_iter().map(|Reverse(Ranked(_, event))| event).collect()
    }
}

pub(super) enum Offer {
    Taken,
    /// Taken in place of the event of this process that began at this time.
    Displaced(ProcessId, Time),
    Refused,
}
