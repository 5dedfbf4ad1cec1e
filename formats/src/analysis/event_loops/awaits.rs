//! The time that tasks spend suspended at one place.

use std::ops::{AddAssign, Range};

use crate::model::Time;

#[derive(Clone, Copy, Default)]
pub(crate) struct Await {
    /// Of all tasks together, so it may exceed the wall time.
    pub ns: u64,
    /// How often a task was seen to arrive.
    pub count: u64,
    /// The longest that one task stayed, and from when.
    pub longest: (u64, Time),
}

impl Await {
    pub(super) fn add(&mut self, during: Range<Time>) {
        let ns = during.end - during.start;
        *self += Self { ns, count: 1, longest: (ns, during.start) };
    }
}

impl AddAssign for Await {
    fn add_assign(&mut self, other: Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.count += other.count;
        self.longest = self.longest.max(other.longest);
    }
}
