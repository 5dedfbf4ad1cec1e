//! Chooses whose rings a round visits.
//!
//! Nearly every process has a ring, for the call that it is blocked in, and most of a large tree is idle. A visit
//! touches much cold memory, so a quiet process is only *checked*, by reading the few words that a writer would change.

use forkline_formats::ProcessId;
use rustc_hash::FxHashMap;

use super::ring::WriteWatch;

const ROUNDS_UNTIL_QUIET: u64 = 50;
const CHECKS_PER_ROUND: u64 = 16;
/// With the longest poll interval, this is about how late a quiet ring's next event may be noticed.
const LONGEST_STRIDE: u64 = 10;
const MAX_MERGED_ROUNDS: u64 = 4;

#[derive(Default)]
pub struct VisitSchedule {
    round: u64,
    /// The last round in which each process had records.
    active: FxHashMap<ProcessId, u64>,
    quiet: FxHashMap<ProcessId, Vec<WriteWatch>>,
}

pub struct Visit {
    pub id: ProcessId,
    pub may_go_quiet: bool,
}

impl VisitSchedule {
    pub fn mark_active(&mut self, id: ProcessId) {
        self.quiet.remove(&id);
        self.active.insert(id, self.round);
    }

    /// Everything that the rings held when the watches began must have been read.
    pub fn mark_quiet(&mut self, id: ProcessId, rings: Vec<WriteWatch>) {
        self.active.remove(&id);
        self.quiet.insert(id, rings);
    }

    pub fn remove(&mut self, id: ProcessId) {
        self.active.remove(&id);
        self.quiet.remove(&id);
    }

    /// Every how many rounds a quiet process is checked.
    fn stride(&self) -> u64 {
        (self.quiet.len() as u64 / CHECKS_PER_ROUND).clamp(1, LONGEST_STRIDE)
    }

    /// How many rounds may be merged into one. Waking up costs more than the checks, if they are all there is to do.
    pub fn mergeable_rounds(&self) -> u64 {
        if self.active.is_empty() { self.stride().min(MAX_MERGED_ROUNDS) } else { 1 }
    }

    /// `elapsed` is how many rounds have been merged into this one.
    pub fn begin(&mut self, elapsed: u64) -> Vec<Visit> {
        self.round += elapsed;
        let (round, stride) = (self.round, self.stride());
        let is_due = |(id, _): &(&ProcessId, _)| (round + u64::from(id.0)) % stride < elapsed;
        let due = self.quiet.iter().filter(is_due).flat_map(|(&id, rings)| rings.iter().map(move |ring| (id, ring)));
        let due: Vec<_> = due.collect();
        // Each ring is on a page of its own. In a loop this short, the waits for those pages overlap.
        for (_, ring) in &due {
            ring.prefetch();
        }
        let changed: Vec<_> = due.iter().filter(|(_, ring)| ring.is_outdated()).map(|&(id, _)| id).collect();
        for id in changed {
            self.mark_active(id);
        }
        self.active.iter().map(|(&id, &last)| Visit { id, may_go_quiet: round - last >= ROUNDS_UNTIL_QUIET }).collect()
    }
}
