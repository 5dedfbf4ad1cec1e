//! The tables that Nsight Systems scripts expect: one measure of events, grouped by what they are.

use std::io;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::distribution::{self, Moments, Values};
use super::query::{GroupBy, Owner, Query};
use super::row::{Cell, Row};
use crate::file::Recording;
use crate::model::cuda::WorkDetail;
use crate::model::{Event, Kind, Label, MAX_TIME};

/// A report with a row of statistics for each group of events.
#[derive(Debug)]
pub(crate) struct Summary {
    /// The events that it is about.
    pub kinds: &'static [Kind],
    pub measure: Measure,
    /// The headings of the last columns, which name a group.
    pub key_columns: &'static [&'static str],
    /// The cells under those headings for a label of one of `kinds`. Events with equal cells are one group.
    pub key: fn(&Label) -> Vec<String>,
}

impl Summary {
    /// The time in calls of `kinds`, by the function's name.
    pub const fn of_calls(kinds: &'static [Kind]) -> Self {
        Self { kinds, measure: Measure::Time { count: "Num Calls" }, key_columns: &["Name"], key: by_name }
    }

    pub(super) fn headings(&self) -> Vec<&'static str> {
        [&self.measure.headings(), self.key_columns].concat()
    }

    /// Whether its events belong to threads, which work on a GPU does not.
    pub(super) fn has_threads(&self) -> bool {
        !self.kinds.iter().any(|kind| kind.has_gpu_work())
    }

    fn covers(&self, label: &Label) -> bool {
        self.kinds.contains(&label.kind)
    }

    /// If so, a process that never started CUDA need not be read.
    fn needs_cuda(&self) -> bool {
        self.kinds.iter().all(|kind| kind.is_cuda())
    }
}

/// The key of a summary that groups events by their name alone.
pub(crate) fn by_name(label: &Label) -> Vec<String> {
    vec![label.name.clone()]
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Measure {
    /// An event's duration. `count` is the heading of the third column.
    Time { count: &'static str },
    /// The bytes of a copy or a memset.
    Size,
}

impl Measure {
    #[inline(always)]
    fn of(self, event: &Event) -> u64 {
        match self {
            Self::Time { .. } => event.duration(),
            Self::Size => match event.detail.gpu_work().map(|work| work.detail) {
                Some(WorkDetail::Memcpy { bytes, .. } | WorkDetail::Memset { bytes, .. }) => bytes.min(MAX_TIME),
                _ => 0,
            },
        }
    }

    fn headings(self) -> Vec<&'static str> {
        match self {
            Self::Time { count } => {
                vec![
                    "Time (%)",
                    "Total Time (ns)",
                    count,
                    "Avg (ns)",
                    "Med (ns)",
                    "Min (ns)",
                    "Max (ns)",
                    "StdDev (ns)",
                ]
            }
            Self::Size => vec!["Total (MB)", "Count", "Avg (MB)", "Med (MB)", "Min (MB)", "Max (MB)", "StdDev (MB)"],
        }
    }

    fn cells(self, moments: &Moments, median: f64, whole: f64) -> Vec<Cell> {
        let (total, count) = (moments.total, Cell::Count(moments.count));
        match self {
            Self::Time { .. } => {
                let sums = [Cell::percent(total as f64, whole), Cell::Count(total), count];
                sums.into_iter().chain(time_spread(moments, median)).collect()
            }
            Self::Size => {
                let spread =
                    [moments.mean(), median, moments.min as f64, moments.max as f64, moments.standard_deviation()];
                [Cell::Megabytes(total as f64), count].into_iter().chain(spread.map(Cell::Megabytes)).collect()
            }
        }
    }
}

/// The mean, the median, the least, the most and the standard deviation.
pub(crate) fn time_spread(moments: &Moments, median: f64) -> [Cell; 5] {
    let [mean, median, deviation] = [moments.mean(), median, moments.standard_deviation()].map(Cell::Decimal);
    [mean, median, Cell::Count(moments.min), Cell::Count(moments.max), deviation]
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub names: Vec<String>,
    pub owner: Owner,
}

/// Numbers the groups of several summaries at once.
pub(crate) struct Grouping<'a> {
    recording: &'a Recording,
    query: &'a Query,
    summaries: &'a [&'a Summary],
    /// The key of each group, with the index of its summary.
    pub keys: IndexSet<(usize, Key), FxBuildHasher>,
}

impl<'a> Grouping<'a> {
    pub fn new(recording: &'a Recording, query: &'a Query, summaries: &'a [&'a Summary]) -> Self {
        Self { recording, query, summaries, keys: IndexSet::default() }
    }
}

impl Values for Grouping<'_> {
    fn pass(&mut self, mut visit: impl FnMut(usize, u64)) -> io::Result<()> {
        let (selection, mut groups) = (&self.query.selection, Vec::new());
        for process in selection.processes(self.recording) {
            let summaries = self
                .summaries
                .iter()
                .enumerate()
                .filter(|(_, summary)| process.cuda.is_some() || !summary.needs_cuda());
            if summaries.clone().next().is_none() {
                continue;
            }
            self.recording.read_window(process, selection.window(), |batch| {
                let applies = |summary: &Summary| batch.labels.iter().any(|label| summary.covers(label));
                for (index, summary) in summaries.clone().filter(|(_, summary)| applies(summary)) {
                    groups.clear();
                    groups.resize(batch.labels.len(), None);
                    let by = if summary.has_threads() { self.query.by } else { self.query.by.min(GroupBy::Process) };
                    for event in &batch.events {
                        // Each label remembers its group, for the thread of its last event if threads are kept apart.
                        let (known, tid) = (&mut groups[event.label as usize], event.tid);
                        if by == GroupBy::Thread {
                            known.take_if(|&mut (known_tid, _)| known_tid != tid);
                        }
                        let find = || {
                            let (label, owner) = (batch.label(event), by.owner(process, Some(tid)));
                            let key = summary.covers(label).then(|| Key { names: (summary.key)(label), owner });
                            (tid, key.map(|key| self.keys.insert_full((index, key)).0))
                        };
                        if let (_, Some(group)) = *known.get_or_insert_with(find) {
                            visit(group, summary.measure.of(event));
                        }
                    }
                }
                io::Result::Ok(())
            })?;
        }
        Ok(())
    }
}

/// The rows of each summary.
pub(super) fn rows(recording: &Recording, query: &Query, summaries: &[&Summary]) -> io::Result<Vec<Vec<Row>>> {
    let mut grouping = Grouping::new(recording, query, summaries);
    let figures = distribution::moments_and_medians(&mut grouping)?;
    let mut groups = vec![Vec::new(); summaries.len()];
    for ((index, key), (moments, median)) in grouping.keys.into_iter().zip(figures) {
        groups[index].push((key, moments, median));
    }
    Ok(summaries.iter().zip(groups).map(|(summary, groups)| rows_of(recording, summary, groups)).collect())
}

fn rows_of(recording: &Recording, summary: &Summary, mut groups: Vec<(Key, Moments, f64)>) -> Vec<Row> {
    let whole: f64 = groups.iter().map(|(_, moments, _)| moments.total as f64).sum();
    groups.sort_unstable_by(|(a_key, a, _), (b_key, b, _)| b.total.cmp(&a.total).then_with(|| a_key.cmp(b_key)));
    let row = |(key, moments, median): (Key, Moments, f64)| {
        let mut cells = summary.measure.cells(&moments, median, whole);
        let kernel_column = (summary.kinds == [Kind::Kernel]).then_some(cells.len());
        cells.extend(key.names.into_iter().map(Cell::Text).chain(key.owner.cells(recording)));
        Row { kernel_column, ..Row::from(cells) }
    };
    groups.into_iter().map(row).collect()
}
