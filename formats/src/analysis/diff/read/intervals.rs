//! Stretches of one thread's time, which answer how much of them lies between two times.

use crate::model::{MAX_TIME, Time};

/// Stretches that begin within one `resolution` are kept as one, which bounds their number.
#[derive(Clone, Default)]
pub(super) struct Intervals {
    /// The start and end of each, and the nanoseconds in it and all before it.
    spans: Vec<(Time, Time, f64)>,
}

impl Intervals {
    /// A resolution for which the intervals of all `threads` take some megabytes at most.
    pub fn resolution(length: Time, threads: usize) -> Time {
        (length / 8192).saturating_mul(1 + threads as u64 / 16)
    }

    /// Stretches come in order. `ns` of this one count.
    pub fn add(&mut self, start: Time, end: Time, ns: f64, resolution: Time) {
        let (_, last_end, total) = self.spans.last().copied().unwrap_or_default();
        let (start, end) = (start.max(last_end), end.max(last_end));
        match self.spans.last_mut() {
            Some(last) if end - last.0 <= resolution => *last = (last.0, end, total + ns),
            _ => self.spans.push((start, end, total + ns)),
        }
    }

    pub fn within(&self, start: Time, end: Time) -> f64 {
        self.until(end) - self.until(start)
    }

    fn until(&self, time: Time) -> f64 {
        let next = self.spans.partition_point(|&(_, end, _)| end <= time);
        let earlier = next.checked_sub(1).map_or(0.0, |last| self.spans[last].2);
        match self.spans.get(next) {
            Some(&(start, end, total)) if start < time => {
                earlier + (total - earlier) * (time - start) as f64 / (end - start) as f64
            }
            _ => earlier,
        }
    }
}

/// The same for stretches that come the latest first.
#[derive(Default)]
pub(super) struct ReversedIntervals(Intervals);

impl ReversedIntervals {
    pub fn add(&mut self, start: Time, end: Time, resolution: Time) {
        self.0.add(mirror(end), mirror(start), (end - start) as f64, resolution);
    }

    pub fn within(&self, start: Time, end: Time) -> f64 {
        self.0.within(mirror(end), mirror(start))
    }
}

/// The bits of [`Amount::slices`](crate::analysis::diff::item::Amount::slices) for a stretch of a recording.
pub(super) fn slices(start: Time, end: Time, length: Time) -> u64 {
    let [first, last] = [start, end].map(|time| (time / (length / 64 + 1)).min(63));
    (u64::MAX << first) & (u64::MAX >> (63 - last))
}

fn mirror(time: Time) -> Time {
    MAX_TIME.saturating_sub(time)
}
