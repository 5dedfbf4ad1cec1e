//! Statistics of how long events took, grouped by what they are. Memory grows with the groups, not with the events.

use std::io;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Query;
use super::median::Search;
use super::table::{Cell, Contents, Row};
use crate::{Label, ProcessId, Recording};

/// Up to this many durations are kept, which gives the medians in one pass.
const KEPT_DURATIONS: usize = 4 << 20;
/// Past that, further passes find them by counting in this many buckets in all.
const BUCKETS: usize = 4 << 20;

/// The cells that name a label's group, or `None` to leave its events out.
pub(super) type Classify = fn(&Label) -> Option<Vec<String>>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key {
    pub names: Vec<String>,
    pub process: Option<ProcessId>,
}

#[derive(Clone, Default)]
pub(super) struct Moments {
    pub count: u64,
    pub total: u64,
    min: u64,
    max: u64,
    /// Squares are taken about the first value, so that a small spread around a large mean keeps its precision.
    first: u64,
    squares: f64,
}

impl Moments {
    #[inline(always)]
    fn add(&mut self, duration: u64) {
        if self.count == 0 {
            (self.first, self.min) = (duration, duration);
        }
        let offset = (duration as i64 - self.first as i64) as f64;
        self.count += 1;
        self.total = self.total.saturating_add(duration);
        (self.min, self.max) = (self.min.min(duration), self.max.max(duration));
        self.squares += offset * offset;
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count as f64
    }

    /// Of a sample, so over n - 1.
    fn standard_deviation(&self) -> f64 {
        let offsets = (i128::from(self.total) - i128::from(self.first) * i128::from(self.count)) as f64;
        ((self.squares - offsets * offsets / self.count as f64).max(0.0) / (self.count - 1).max(1) as f64).sqrt()
    }
}

/// Reads the same events in each pass, and numbers their groups.
pub(super) struct Grouping<'a> {
    recording: &'a Recording,
    query: &'a Query,
    classify: Classify,
    pub keys: IndexSet<Key, FxBuildHasher>,
}

impl<'a> Grouping<'a> {
    pub fn new(recording: &'a Recording, query: &'a Query, classify: Classify) -> Self {
        Self { recording, query, classify, keys: IndexSet::default() }
    }

    /// Calls `visit` with each event's group and duration. A new group gets the next number.
    fn pass(&mut self, mut visit: impl FnMut(usize, u64)) -> io::Result<()> {
        let (selection, mut groups) = (&self.query.selection, Vec::new());
        for process in selection.processes(self.recording) {
            let owner = self.query.by_process.then_some(process.id);
            self.recording.read_window(process, selection.window(), |batch| {
                groups.clear();
                groups.resize(batch.labels.len(), None);
                for event in &batch.events {
                    let find = || {
                        (self.classify)(batch.label(event))
                            .map(|names| self.keys.insert_full(Key { names, process: owner }).0)
                    };
                    if let Some(group) = *groups[event.label as usize].get_or_insert_with(find) {
                        visit(group, event.duration());
                    }
                }
                io::Result::Ok(())
            })?;
        }
        Ok(())
    }

    /// Also passes on each duration.
    pub fn moments(&mut self, mut also: impl FnMut(usize, u64)) -> io::Result<Vec<Moments>> {
        let mut all: Vec<Moments> = Vec::new();
        self.pass(|group, duration| {
            if group == all.len() {
                all.push(Moments::default());
            }
            all[group].add(duration);
            also(group, duration);
        })?;
        Ok(all)
    }

    fn moments_and_medians(&mut self) -> io::Result<Vec<(Moments, f64)>> {
        let (mut kept, mut seen) = (Vec::<Vec<u64>>::new(), 0);
        let moments = self.moments(|group, duration| {
            seen += 1;
            if seen <= KEPT_DURATIONS {
                kept.resize_with(kept.len().max(group + 1), Vec::new);
                kept[group].push(duration);
            }
        })?;
        let medians = if seen <= KEPT_DURATIONS {
            kept.into_iter().map(super::median::of_all).collect()
        } else {
            drop(kept);
            self.search_medians(&moments)?
        };
        Ok(moments.into_iter().zip(medians).collect())
    }

    fn search_medians(&mut self, moments: &[Moments]) -> io::Result<Vec<f64>> {
        let mut searches: Vec<_> = moments.iter().map(|it| Search::new(it.count, it.min, it.max)).collect();
        while let open @ 1.. = searches.iter().filter(|search| search.result().is_none()).count() {
            searches.iter_mut().for_each(|search| search.begin_pass(BUCKETS / open));
            self.pass(|group, duration| searches.get_mut(group).map_or((), |search| search.count(duration)))?;
            searches.iter_mut().for_each(Search::end_pass);
        }
        Ok(searches.iter().filter_map(Search::result).collect())
    }
}

/// The table that Nsight Systems scripts expect: `count` heads the third column, and `tail` the names at the end.
pub(super) fn summary(mut grouping: Grouping, count: &'static str, tail: &[&'static str]) -> io::Result<Contents> {
    let figures = grouping.moments_and_medians()?;
    let whole: f64 = figures.iter().map(|(moments, _)| moments.total as f64).sum();
    let mut groups: Vec<_> = grouping.keys.into_iter().zip(figures).collect();
    groups.sort_unstable_by(|(a_key, (a, _)), (b_key, (b, _))| b.total.cmp(&a.total).then_with(|| a_key.cmp(b_key)));
    let row = |(key, (moments, median)): (Key, (Moments, f64))| {
        let figures = [
            Cell::percent(moments.total as f64, whole),
            Cell::Count(moments.total),
            Cell::Count(moments.count),
            Cell::Decimal(moments.mean()),
            Cell::Decimal(median),
            Cell::Count(moments.min),
            Cell::Count(moments.max),
            Cell::Decimal(moments.standard_deviation()),
        ];
        let process = key.process.and_then(|id| grouping.recording.tree().get(id));
        let owner = process.into_iter().flat_map(|process| [Cell::Id(process.pid()), Cell::Text(process.label())]);
        Row::from(figures.into_iter().chain(key.names.into_iter().map(Cell::Text)).chain(owner).collect::<Vec<_>>())
    };
    let figures = ["Time (%)", "Total Time (ns)", count, "Avg (ns)", "Med (ns)", "Min (ns)", "Max (ns)", "StdDev (ns)"];
    let owner: &[&str] = if grouping.query.by_process { &["PID", "Process"] } else { &[] };
    Ok(([&figures, tail, owner].concat(), groups.into_iter().map(row).collect()))
}
