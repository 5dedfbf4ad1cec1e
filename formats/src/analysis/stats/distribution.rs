//! Statistics of values in groups. Memory grows with the groups, not with the values.

use std::io;

use serde::{Deserialize, Serialize};

use super::median::{self, Search};

/// Up to this many values are kept, which gives the medians in one pass.
const KEPT_VALUES: usize = 4 << 20;
/// With more values, further passes find the medians by counting in this many buckets in all.
const BUCKETS: usize = 4 << 20;

/// A source that gives the same values in each pass. None is above [`crate::model::MAX_TIME`].
pub(crate) trait Values {
    /// Calls `visit` with each value's group and the value. A new group gets the next number.
    fn pass(&mut self, visit: impl FnMut(usize, u64)) -> io::Result<()>;
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    pub count: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// Squares are taken about the first value, so that a small spread around a large mean keeps its precision.
    first: u64,
    squares: f64,
}

impl Moments {
    #[inline(always)]
    fn add(&mut self, value: u64) {
        if self.count == 0 {
            (self.first, self.min) = (value, value);
        }
        let offset = (value as i64 - self.first as i64) as f64;
        self.count += 1;
        self.total = self.total.saturating_add(value);
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        self.squares += offset * offset;
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count as f64
    }

    /// The sample standard deviation, which divides by n - 1.
    pub fn standard_deviation(&self) -> f64 {
        let offsets = (i128::from(self.total) - i128::from(self.first) * i128::from(self.count)) as f64;
        ((self.squares - offsets * offsets / self.count as f64).max(0.0) / (self.count - 1).max(1) as f64).sqrt()
    }
}

/// The moments of each group, from one pass. `also` sees each value on the way.
pub(crate) fn moments(values: &mut impl Values, mut also: impl FnMut(usize, u64)) -> io::Result<Vec<Moments>> {
    let mut all: Vec<Moments> = Vec::new();
    values.pass(|group, value| {
        if group == all.len() {
            all.push(Moments::default());
        }
        all[group].add(value);
        also(group, value);
    })?;
    Ok(all)
}

pub(crate) fn moments_and_medians(values: &mut impl Values) -> io::Result<Vec<(Moments, f64)>> {
    let (mut kept, mut seen) = (Vec::<Vec<u64>>::new(), 0);
    let moments = moments(values, |group, value| {
        seen += 1;
        if seen <= KEPT_VALUES {
            kept.resize_with(kept.len().max(group + 1), Vec::new);
            kept[group].push(value);
        }
    })?;
    let medians = if seen <= KEPT_VALUES {
        kept.into_iter().map(median::of_all).collect()
    } else {
        drop(kept);
        search_medians(values, &moments)?
    };
    Ok(moments.into_iter().zip(medians).collect())
}

fn search_medians(values: &mut impl Values, moments: &[Moments]) -> io::Result<Vec<f64>> {
    let mut searches: Vec<_> = moments.iter().map(|group| Search::new(group.count, group.min, group.max)).collect();
    while let open @ 1.. = searches.iter().filter(|search| search.result().is_none()).count() {
        for search in &mut searches {
            search.begin_pass(BUCKETS / open);
        }
        values.pass(|group, value| {
            if let Some(search) = searches.get_mut(group) {
                search.count(value);
            }
        })?;
        for search in &mut searches {
            search.end_pass();
        }
    }
    Ok(searches.iter().filter_map(Search::result).collect())
}
