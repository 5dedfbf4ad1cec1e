//! When a process gained the memory that it had at its peak.

use std::ops::Range;

use super::series::Series;
use crate::model::Time;

/// A sample is stored only if it differs from the last, so a rise came within one round of the sampler, whatever the
/// time since the sample before. A round is taken to be the shortest gap, within these bounds.
const MIN_ROUND_NS: Time = 75_000_000;
const MAX_ROUND_NS: Time = 1_000_000_000;

pub(super) struct Step {
    pub during: Range<Time>,
    pub bytes: u64,
}

pub(super) struct Growth {
    /// The RSS that it began with.
    pub base: u64,
    /// The rises that lasted until the peak, in order.
    pub steps: Vec<Step>,
}

impl Growth {
    /// `starts` are the sizes that are known without a sample: at a fork, and at each exec.
    pub fn of(rss: &Series, starts: &[(Time, u64)]) -> Option<Self> {
        let peak_time = rss.peak().map_or(Time::MAX, |(time, _)| time);
        let start = starts.iter().rfind(|&&(time, _)| time <= peak_time).or(rss.points.first());
        let &(mut since, base) = start?;
        let gaps = rss.points.windows(2).map(|pair| pair[1].0 - pair[0].0);
        let round = gaps.min().unwrap_or(0).clamp(MIN_ROUND_NS, MAX_ROUND_NS);
        let (began, mut level, mut steps) = (since, base, Vec::<Step>::new());
        for &(time, bytes) in rss.points.iter().filter(|&&(time, _)| time > began && time <= peak_time) {
            let bytes = bytes.max(base);
            if bytes > level {
                steps.push(Step { during: since.max(time.saturating_sub(round))..time, bytes: bytes - level });
            }
            // What is freed is taken to be what came last, so that a passing buffer is not blamed for a leak.
            let mut freed = level.saturating_sub(bytes);
            while let Some(last) = steps.last_mut().filter(|_| freed > 0) {
                let taken = freed.min(last.bytes);
                (last.bytes, freed) = (last.bytes - taken, freed - taken);
                steps.pop_if(|last| last.bytes == 0);
            }
            (since, level) = (time, bytes);
        }
        Some(Self { base, steps })
    }

    pub fn after(&self, time: Time) -> u64 {
        self.steps.iter().filter(|step| step.during.end > time).map(|step| step.bytes).sum()
    }
}
