//! The tables that Nsight Systems scripts expect: one measure of events, grouped by what they are.

use std::io;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::distribution::{self, Moments, Values};
use super::query::{GroupBy, Owner, Query};
use super::ranking::{Key, Ranked, Ranking};
use super::row::{Cell, Row};
use super::shards::{self, Shard};
use super::table::Rows;
use crate::file::Recording;
use crate::model::cuda::{SLOW_QUERY_NS, WorkDetail, is_query};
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
    /// The columns of a summary that people can do without.
    pub const DETAILS: &'static [&'static str] =
        &["StdDev (ns)", "StdDev (MB)", "Style", "Min (ns)", "Min (MB)", "Med (ns)", "Med (MB)"];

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
                let sums = [Cell::percent(total as f64, whole), Cell::Nanoseconds(total), count];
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
    [mean, median, Cell::Nanoseconds(moments.min), Cell::Nanoseconds(moments.max), deviation]
}

/// Numbers the groups of several summaries at once.
pub(crate) struct Grouping<'a> {
    recording: &'a Recording,
    query: &'a Query,
    summaries: &'a [&'a Summary],
    shard: &'a mut Shard,
    /// The key of each group, with the index of its summary.
    pub keys: IndexSet<(usize, Key), FxBuildHasher>,
}

impl<'a> Grouping<'a> {
    pub fn new(recording: &'a Recording, query: &'a Query, summaries: &'a [&'a Summary], shard: &'a mut Shard) -> Self {
        Self { recording, query, summaries, shard, keys: IndexSet::default() }
    }

    /// `None` if the label belongs to another summary or another shard.
    fn group(&mut self, index: usize, label: &Label, owner: Owner) -> io::Result<Option<usize>> {
        let summary = self.summaries[index];
        if !summary.covers(label) || !self.shard.has(label) {
            return Ok(None);
        }
        let (group, is_new) = self.keys.insert_full((index, Key { names: (summary.key)(label), owner }));
        if is_new {
            self.shard.add_group(&self.keys[group].1.names)?;
        }
        Ok(Some(group))
    }
}

impl Values for Grouping<'_> {
    fn pass(&mut self, mut visit: impl FnMut(usize, u64)) -> io::Result<()> {
        let (recording, query, all_summaries) = (self.recording, self.query, self.summaries);
        let (selection, mut groups) = (&query.selection, Vec::new());
        for process in selection.processes(recording) {
            let summaries =
                all_summaries.iter().enumerate().filter(|(_, summary)| process.cuda.is_some() || !summary.needs_cuda());
            if summaries.clone().next().is_none() {
                continue;
            }
            recording.read_window(process, selection.window(), |batch| {
                let applies = |summary: &Summary| batch.labels.iter().any(|label| summary.covers(label));
                for (index, summary) in summaries.clone().filter(|(_, summary)| applies(summary)) {
                    groups.clear();
                    groups.resize(batch.labels.len(), None);
                    let by = if summary.has_threads() { query.by } else { query.by.min(GroupBy::Process) };
                    for event in &batch.events {
                        // Each label remembers its group, for the thread of its last event if threads are kept apart.
                        let (known, tid) = (&mut groups[event.label as usize], event.tid);
                        if by == GroupBy::Thread {
                            known.take_if(|&mut (known_tid, _)| known_tid != tid);
                        }
                        let group = match *known {
                            Some((_, group)) => group,
                            None => {
                                let group = self.group(index, batch.label(event), by.owner(process, Some(tid)))?;
                                known.insert((tid, group)).1
                            }
                        };
                        if let Some(group) = group {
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
pub(super) fn rows<'a>(
    recording: &'a Recording,
    query: &Query,
    summaries: &[&'static Summary],
) -> io::Result<Vec<Rows<'a>>> {
    let mut rankings = Vec::from_iter(summaries.iter().map(|_| (Ranking::default(), 0.0)));
    shards::for_each(|shard| {
        let mut grouping = Grouping::new(recording, query, summaries, shard);
        let all_figures = distribution::moments_and_medians(&mut grouping)?;
        for ((index, key), figures) in grouping.keys.into_iter().zip(all_figures) {
            let (ranking, whole) = &mut rankings[index];
            *whole += figures.0.total as f64;
            ranking.add(Ranked { weight: figures.0.total, key, figures })?;
        }
        Ok(())
    })?;
    summaries
        .iter()
        .zip(rankings)
        .map(|(summary, (ranking, whole))| rows_of(recording, summary, ranking, whole))
        .collect()
}

fn rows_of<'a>(
    recording: &'a Recording,
    summary: &'static Summary,
    ranking: Ranking<(Moments, f64)>,
    whole: f64,
) -> io::Result<Rows<'a>> {
    let row = move |Ranked { key, figures: (moments, median), .. }: Ranked<(Moments, f64)>| {
        let mut cells = summary.measure.cells(&moments, median, whole);
        let kernel_column = (summary.kinds == [Kind::Kernel]).then_some(cells.len());
        let is_minor = summary.kinds.contains(&Kind::CudaRuntime)
            && is_query(&key.names[0])
            && moments.mean() < SLOW_QUERY_NS as f64;
        cells.extend(key.names.into_iter().map(Cell::Text).chain(key.owner.cells(recording)));
        Row { kernel_column, is_minor, ..Row::from(cells) }
    };
    Rows::streamed(ranking.len(), ranking.into_sorted().map(move |group| group.map(row)))
}
