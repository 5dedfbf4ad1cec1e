//! Exact medians, of values in memory or of more than would fit.

const MIN_BUCKETS: usize = 4;
/// More buckets would miss the cache on every value, which costs more than another pass.
const MAX_BUCKETS: usize = 1 << 16;

/// The median of `values`, which is not empty.
pub(super) fn of_all(mut values: Vec<u64>) -> f64 {
    let count = values.len();
    let (below, &mut upper, _) = values.select_nth_unstable(count / 2);
    let lower = below.iter().max().filter(|_| count.is_multiple_of(2)).map_or(upper, |&lower| lower);
    (lower as f64).midpoint(upper as f64)
}

/// Closes in on the two middle values, with one pass over all of them for each step.
pub(super) struct Search([Bracket; 2]);

/// An interval that holds the value of a given rank.
struct Bracket {
    low: u64,
    high: u64,
    /// The rank of the wanted value among those in the interval, from 0.
    rank: u64,
    shift: u32,
    counts: Vec<u64>,
}

impl Search {
    pub fn new(count: u64, low: u64, high: u64) -> Self {
        Self([(count - 1) / 2, count / 2].map(|rank| Bracket { low, high, rank, shift: 0, counts: Vec::new() }))
    }

    pub fn result(&self) -> Option<f64> {
        let [lower, upper] = &self.0;
        (lower.low == lower.high && upper.low == upper.high).then(|| (lower.low as f64).midpoint(upper.low as f64))
    }

    pub fn begin_pass(&mut self, buckets: usize) {
        let bucket_bits = (buckets / 2).clamp(MIN_BUCKETS, MAX_BUCKETS).ilog2();
        for bracket in self.0.iter_mut().filter(|bracket| bracket.low < bracket.high) {
            let width = bracket.high - bracket.low;
            bracket.shift = (width.ilog2() + 1).saturating_sub(bucket_bits);
            bracket.counts = vec![0; (width >> bracket.shift) as usize + 1];
        }
    }

    #[inline(always)]
    pub fn count(&mut self, value: u64) {
        for Bracket { low, shift, counts, .. } in &mut self.0 {
            if let Some(count) = value.checked_sub(*low).and_then(|offset| counts.get_mut((offset >> *shift) as usize))
            {
                *count += 1;
            }
        }
    }

    pub fn end_pass(&mut self) {
        for bracket in self.0.iter_mut().filter(|bracket| bracket.low < bracket.high) {
            let (counts, mut bucket) = (std::mem::take(&mut bracket.counts), 0);
            while bucket + 1 < counts.len() && bracket.rank >= counts[bucket] {
                bracket.rank -= counts[bucket];
                bucket += 1;
            }
            bracket.low += (bucket as u64) << bracket.shift;
            bracket.high = bracket.high.min(bracket.low + (1 << bracket.shift) - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn both_ways_agree_with_sorting(
            mut values in prop::collection::vec(prop_oneof![0..20u64, 0..crate::model::MAX_TIME], 1..60),
            buckets in 0..300usize,
        ) {
            let (low, high) = (*values.iter().min().unwrap(), *values.iter().max().unwrap());
            let mut search = Search::new(values.len() as u64, low, high);
            while search.result().is_none() {
                search.begin_pass(buckets);
                for &value in &values {
                    search.count(value);
                }
                search.end_pass();
            }
            let in_memory = of_all(values.clone());
            values.sort_unstable();
            let expected = (values[(values.len() - 1) / 2] as f64).midpoint(values[values.len() / 2] as f64);
            prop_assert_eq!((in_memory, search.result()), (expected, Some(expected)));
        }
    }
}
