//! Values over time in a bounded number of bins, which widen as they fill up.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::List;
use crate::Time;

pub(super) struct Bins<V> {
    /// By series and by time.
    bins: FxHashMap<(u32, u64), V>,
    /// A bin is 2 to the power of this many nanoseconds wide.
    shift: u32,
    max_bins: usize,
    merge: fn(V, V) -> V,
    /// Whether any two values have come to share a bin.
    pub has_merged: bool,
}

impl<V: Copy> Bins<V> {
    /// The bound holds as long as there are fewer series than `max_bins`.
    pub fn new(min_width: Time, max_bins: usize, merge: fn(V, V) -> V) -> Self {
        Self { bins: FxHashMap::default(), shift: min_width.max(1).ilog2(), max_bins, merge, has_merged: false }
    }

    pub fn width(&self) -> Time {
        1 << self.shift
    }

    pub fn add(&mut self, series: u32, time: Time, value: V) {
        self.put((series, time >> self.shift), value);
        while self.bins.len() > self.max_bins && self.widen() {}
    }

    fn put(&mut self, key: (u32, u64), value: V) {
        let merge = |known: &mut V| (*known, self.has_merged) = ((self.merge)(*known, value), true);
        self.bins.entry(key).and_modify(merge).or_insert(value);
    }

    /// Returns false once one bin spans all of time.
    fn widen(&mut self) -> bool {
        if self.width() > crate::MAX_TIME {
            return false;
        }
        self.shift += 1;
        std::mem::take(&mut self.bins).into_iter().for_each(|((series, bin), it)| self.put((series, bin / 2), it));
        true
    }

    /// An element for each bin, by series and then by time. The bins widen until they all fit.
    pub fn json_within<E: Serialize>(&mut self, max_bytes: usize, element: impl Fn(u32, Time, V) -> E) -> String {
        loop {
            let mut bins: Vec<_> = self.bins.iter().map(|(&key, &value)| (key, value)).collect();
            bins.sort_unstable_by_key(|&(key, _)| key);
            let mut list = List::new(max_bytes);
            let push = |((series, bin), value)| list.push(&element(series, bin << self.shift, value)).is_some();
            if bins.into_iter().all(push) || !self.widen() {
                return list.finish();
            }
        }
    }
}

impl Bins<u64> {
    /// An object with `width`, and `bins` as `[series, start, total]`.
    pub fn totals_within(&mut self, max_bytes: usize) -> String {
        let bins = self.json_within(max_bytes, |series, start, total| (series, start, total));
        format!(r#"{{"width":{},"bins":{bins}}}"#, self.width())
    }
}
