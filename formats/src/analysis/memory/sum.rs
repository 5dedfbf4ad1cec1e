//! The sum of many processes' series, in bounded memory.

use std::collections::BTreeMap;

use super::series::Series;
use crate::model::Time;

/// Past this many, the sum is kept at instants that are further apart.
const MAX_INSTANTS: usize = 1 << 18;
/// Instants that have had to move apart are at least two to this power apart, which is 17 ms.
const MIN_SHIFT: u32 = 24;

#[derive(Default)]
pub(super) struct Sum {
    /// By how much the sum has changed since the instant before.
    changes: BTreeMap<Time, i64>,
    /// Instants are multiples of two to this power.
    shift: u32,
}

impl Sum {
    /// The series counts until just after `end`.
    pub fn add(&mut self, series: &Series, end: Time) {
        let Some(&(last, _)) = series.points.last() else { return };
        let mut before = 0;
        for &(time, bytes) in series.points.iter().chain([&(end.max(last) + 1, 0)]) {
            self.change(time, bytes as i64 - before);
            before = bytes as i64;
            while self.changes.len() > MAX_INSTANTS {
                self.shift = (self.shift + 1).max(MIN_SHIFT);
                for (time, bytes) in std::mem::take(&mut self.changes) {
                    self.change(time, bytes);
                }
            }
        }
    }

    fn change(&mut self, time: Time, bytes: i64) {
        let change = self.changes.entry(time.next_multiple_of(1 << self.shift)).or_default();
        *change = change.saturating_add(bytes);
    }

    /// When the sum was first at its highest, and what it was then.
    pub fn peak(&self) -> Option<(Time, u64)> {
        let (mut sum, mut peak) = (0_i64, (0, 0));
        for (&time, &change) in &self.changes {
            sum = sum.saturating_add(change);
            if sum > peak.1 {
                peak = (time, sum);
            }
        }
        (peak.1 > 0).then_some((peak.0, peak.1 as u64))
    }
}
