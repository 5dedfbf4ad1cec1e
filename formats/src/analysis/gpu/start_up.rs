//! Finds where a job's start-up ends. Its first steps load and choose kernels, and later ones only repeat them.

use rustc_hash::FxHashSet;

use crate::model::{Batch, Kind, Time};

#[derive(Default)]
pub(super) struct NewKernels {
    names: FxHashSet<String>,
    /// For each name, how many kernels had run before it first did, and when that was.
    firsts: Vec<(u64, Time)>,
    count: u64,
}

impl NewKernels {
    pub fn add(&mut self, batch: &Batch) {
        let mut is_known = vec![false; batch.labels.len()];
        for event in batch.events.iter().filter(|event| batch.label(event).kind == Kind::Kernel) {
            let is_first_in_batch = !std::mem::replace(&mut is_known[event.label as usize], true);
            if is_first_in_batch && self.names.insert(batch.label(event).name.clone()) {
                self.firsts.push((self.count, event.start));
            }
            self.count += 1;
        }
    }

    /// The first new kernel after which more kernels repeat than had run before it, and how many ran from there on.
    pub fn last_of_start_up(&self) -> Option<(Time, u64)> {
        /// A job that fills its tensors one by one repeats a kernel too, but not for this fraction of all.
        const MIN_SHARE: u64 = 50;
        let nexts = self.firsts.iter().skip(1).map(|&(before, _)| before).chain([self.count]);
        let mut runs = self.firsts.iter().zip(nexts);
        let found = runs.find(|&(&(before, _), next)| next - before > before.max(self.count / MIN_SHARE));
        found.map(|(&(before, time), _)| (time, self.count - before))
    }
}
