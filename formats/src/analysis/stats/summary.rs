//! The tables that Nsight Systems scripts expect: one measure of events, grouped by what they are.

use std::io;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Query;
use super::distribution::{self, Moments, Values};
use super::table::{Cell, Contents, Row};
use crate::cuda::Detail;
use crate::{Event, Kind, Label, MAX_TIME, ProcessId, Recording};

#[derive(Debug)]
pub(super) struct Summary {
    /// The cells that name a label's group, or `None` to leave its events out.
    pub classify: fn(&Label) -> Option<Vec<String>>,
    pub measure: Measure,
    /// The headings of those cells.
    pub tail: &'static [&'static str],
    /// A process that never started CUDA need not be read.
    pub needs_cuda: bool,
    pub names_kernels: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Measure {
    /// `count` heads the third column.
    Time { count: &'static str },
    /// Of a copy or a memset.
    Size,
}

impl Measure {
    #[inline(always)]
    fn of(self, event: &Event) -> u64 {
        match self {
            Self::Time { .. } => event.duration(),
            Self::Size => match event.gpu.as_ref().map(|work| work.detail) {
                Some(Detail::Memcpy { bytes, .. } | Detail::Memset { bytes, .. }) => bytes.min(MAX_TIME),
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
pub(super) fn time_spread(moments: &Moments, median: f64) -> [Cell; 5] {
    let [mean, median, deviation] = [moments.mean(), median, moments.standard_deviation()].map(Cell::Decimal);
    [mean, median, Cell::Count(moments.min), Cell::Count(moments.max), deviation]
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key {
    pub names: Vec<String>,
    pub process: Option<ProcessId>,
}

/// What `--by process` adds at the end of a table.
pub(super) fn owner_headings(query: &Query) -> &'static [&'static str] {
    if query.by_process { &["PID", "Process"] } else { &[] }
}

pub(super) fn owner_cells(recording: &Recording, owner: Option<ProcessId>) -> impl Iterator<Item = Cell> {
    let process = owner.and_then(|id| recording.tree().get(id));
    process.into_iter().flat_map(|process| [Cell::Id(process.pid()), Cell::Text(recording.label_of(process))])
}

/// Numbers the groups of several summaries at once.
pub(super) struct Grouping<'a> {
    recording: &'a Recording,
    query: &'a Query,
    summaries: &'a [&'a Summary],
    /// Each with the index of its summary.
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
            let owner = self.query.by_process.then_some(process.id);
            let summaries =
                self.summaries.iter().enumerate().filter(|(_, it)| process.cuda.is_some() || !it.needs_cuda);
            if summaries.clone().next().is_none() {
                continue;
            }
            self.recording.read_window(process, selection.window(), |batch| {
                let applies = |summary: &Summary| batch.labels.iter().any(|label| (summary.classify)(label).is_some());
                for (index, summary) in summaries.clone().filter(|(_, summary)| applies(summary)) {
                    groups.clear();
                    groups.resize(batch.labels.len(), None);
                    for event in &batch.events {
                        let find = || {
                            (summary.classify)(batch.label(event))
                                .map(|names| self.keys.insert_full((index, Key { names, process: owner })).0)
                        };
                        if let Some(group) = *groups[event.label as usize].get_or_insert_with(find) {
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

/// One for each summary.
pub(super) fn contents(recording: &Recording, query: &Query, summaries: &[&Summary]) -> io::Result<Vec<Contents>> {
    let mut grouping = Grouping::new(recording, query, summaries);
    let figures = distribution::moments_and_medians(&mut grouping)?;
    let mut groups = vec![Vec::new(); summaries.len()];
    for ((index, key), (moments, median)) in grouping.keys.into_iter().zip(figures) {
        groups[index].push((key, moments, median));
    }
    Ok(summaries.iter().zip(groups).map(|(summary, groups)| table(recording, query, summary, groups)).collect())
}

fn table(recording: &Recording, query: &Query, summary: &Summary, mut groups: Vec<(Key, Moments, f64)>) -> Contents {
    let whole: f64 = groups.iter().map(|(_, moments, _)| moments.total as f64).sum();
    groups.sort_unstable_by(|(a_key, a, _), (b_key, b, _)| b.total.cmp(&a.total).then_with(|| a_key.cmp(b_key)));
    let row = |(key, moments, median): (Key, Moments, f64)| {
        let mut cells = summary.measure.cells(&moments, median, whole);
        let kernel_column = summary.names_kernels.then_some(cells.len());
        cells.extend(key.names.into_iter().map(Cell::Text).chain(owner_cells(recording, key.process)));
        Row { kernel_column, ..Row::from(cells) }
    };
    ([&summary.measure.headings(), summary.tail, owner_headings(query)].concat(), groups.into_iter().map(row).collect())
}

pub(super) fn name_if(label: &Label, kinds: &[Kind]) -> Option<Vec<String>> {
    kinds.contains(&label.kind).then(|| vec![label.name.clone()])
}
