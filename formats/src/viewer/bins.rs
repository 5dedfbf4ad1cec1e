//! Values over time in a bounded number of bins, which widen as they fill up.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::Records;
use crate::model::{MAX_TIME, Time};

pub(super) struct Bins<V> {
    /// The values, by series and by the number of the bin.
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
        match self.bins.entry(key) {
            Entry::Occupied(mut known) => {
                known.insert((self.merge)(*known.get(), value));
                self.has_merged = true;
            }
            Entry::Vacant(empty) => {
                empty.insert(value);
            }
        }
    }

    /// Returns false once one bin spans all of time.
    fn widen(&mut self) -> bool {
        if self.width() > MAX_TIME {
            return false;
        }
        self.shift += 1;
        for ((series, bin), value) in std::mem::take(&mut self.bins) {
            self.put((series, bin / 2), value);
        }
        true
    }

    /// A record for each bin, by series and then by time. The bins widen until they all fit.
    pub fn json_within<E: Serialize>(
        &mut self,
        fields: &'static [&'static str],
        max_bytes: usize,
        element: impl Fn(u32, Time, V) -> E,
    ) -> String {
        loop {
            let mut bins: Vec<_> = self.bins.iter().map(|(&key, &value)| (key, value)).collect();
            bins.sort_unstable_by_key(|&(key, _)| key);
            let mut list = Records::new(fields, max_bytes);
            let push = |((series, bin), value)| list.push(&element(series, bin << self.shift, value)).is_some();
            if bins.into_iter().all(push) || !self.widen() {
                return list.finish();
            }
        }
    }
}

impl Bins<u64> {
    /// An object with `width`, and `bins` whose series are processes.
    pub fn totals_within(&mut self, max_bytes: usize) -> String {
        let bins =
            self.json_within(&["process", "start", "total"], max_bytes, |series, start, total| (series, start, total));
        format!(r#"{{"width":{},"bins":{bins}}}"#, self.width())
    }
}
