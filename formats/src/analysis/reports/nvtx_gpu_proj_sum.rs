//! NVTX ranges and Python calls as a GPU saw them: from the first operation that one launched to the end of the last.

use std::collections::hash_map::Entry;
use std::io;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::nvtx_sum::style_and_name;
use crate::analysis::launches::Projector;
use crate::analysis::stats::distribution::{self, Moments, Values};
use crate::analysis::stats::ranking::{Key, Ranked, Ranking};
use crate::analysis::stats::shards::{self, Shard};
use crate::analysis::stats::summary::time_spread;
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::{Event, Kind, Label, Process};

pub(super) const REPORT: Report = Report {
    name: "nvtx_gpu_proj_sum",
    title: "GPU time of the work that each NVTX range launched",
    tab: "Ranges on GPU",
    if_empty: "It needs NVTX ranges or --python-functions around GPU work, with cuda in -t, as by default.",
    details: &[
        "Avg Num Child",
        "Avg Range Lvl",
        "Proj StdDev (ns)",
        "Style",
        "Proj Min (ns)",
        "Proj Med (ns)",
        "Total GPU Ops",
    ],
    scope: ReportScope::Ranges,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::All, rows },
};

const COLUMNS: &[&str] = &[
    "Range",
    "Style",
    "Total Proj Time (ns)",
    "Total Range Time (ns)",
    "Range Instances",
    "Proj Avg (ns)",
    "Proj Med (ns)",
    "Proj Min (ns)",
    "Proj Max (ns)",
    "Proj StdDev (ns)",
    "Total GPU Ops",
    "Avg GPU Ops",
    "Avg Range Lvl",
    "Avg Num Child",
];

/// Sums over the ranges of one group that launched any work.
#[derive(Default, Serialize, Deserialize)]
struct Totals {
    range_time: u64,
    operations: u64,
    levels: u64,
    children: u64,
}

struct Projections<'a> {
    recording: &'a Recording,
    query: &'a Query,
    shard: &'a mut Shard,
    groups: IndexMap<Key, Totals, FxBuildHasher>,
}

impl Values for Projections<'_> {
    fn pass(&mut self, mut visit: impl FnMut(usize, u64)) -> io::Result<()> {
        for totals in self.groups.values_mut() {
            *totals = Totals::default();
        }
        for process in self.query.selection.processes(self.recording).filter(|process| process.cuda.is_some()) {
            if let Some(launches) = Projector::read(self.recording, process)? {
                self.project(process, &launches, &mut visit)?;
            }
        }
        Ok(())
    }
}

impl Projections<'_> {
    fn group(&mut self, key: Key) -> io::Result<usize> {
        if let Some(group) = self.groups.get_index_of(&key) {
            return Ok(group);
        }
        self.shard.add_group(&key.names)?;
        Ok(self.groups.insert_full(key, Totals::default()).0)
    }

    /// A range that overlaps the window counts whole, so this reads the children that lie outside it too.
    fn project(
        &mut self,
        process: &Process,
        launches: &Projector,
        visit: &mut impl FnMut(usize, u64),
    ) -> io::Result<()> {
        let mut nesting = Nesting::default();
        self.recording.read_timeline(process, |batch| {
            let mut groups = FxHashMap::default();
            let domains = Vec::from_iter(batch.labels.iter().map(|label| nesting.domain_number(label)));
            let is_in_shard = Vec::from_iter(batch.labels.iter().map(|label| self.shard.has(label)));
            for range in &batch.events {
                let (label, label_index) = (batch.label(range), range.label as usize);
                let children = match label.kind {
                    Kind::PushPop | Kind::PythonCall => nesting.close(domains[label_index], range),
                    Kind::StartEnd => 0,
                    _ => continue,
                };
                if !self.query.selection.overlaps(range.start, range.end) || !is_in_shard[label_index] {
                    continue;
                }
                let Some(work) = launches.work(range.tid, range.start..=range.end) else { continue };
                let owner = self.query.by.owner(process, Some(range.tid));
                let group = match groups.entry((label_index, owner)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(unknown) => *unknown.insert(self.group(Key { names: style_and_name(label), owner })?),
                };
                let totals = &mut self.groups[group];
                totals.range_time = totals.range_time.saturating_add(range.duration());
                totals.operations += work.operations;
                totals.levels += u64::from(range.depth);
                totals.children += children;
                visit(group, work.end - work.start);
            }
            Ok(())
        })
    }
}

/// Counts the push/pop ranges or calls directly inside each, which come before it.
#[derive(Default)]
struct Nesting {
    domains: FxHashMap<(Kind, String), usize>,
    /// For each thread and domain, shallowest first: a depth, and how many ranges at it await their parent.
    awaiting_parent: FxHashMap<(u32, usize), Vec<(u32, u64)>>,
}

impl Nesting {
    fn domain_number(&mut self, label: &Label) -> usize {
        let unused = self.domains.len();
        *self.domains.entry((label.kind, label.domain.clone())).or_insert(unused)
    }

    /// Returns how many children `range` has.
    fn close(&mut self, domain: usize, range: &Event) -> u64 {
        let awaiting_parent = self.awaiting_parent.entry((range.tid, domain)).or_default();
        let deeper = awaiting_parent.partition_point(|&(depth, _)| depth <= range.depth);
        let children = awaiting_parent.drain(deeper..).next().map_or(0, |(_, count)| count);
        match awaiting_parent.last_mut() {
            Some((depth, siblings)) if *depth == range.depth => *siblings += 1,
            _ => awaiting_parent.push((range.depth, 1)),
        }
        children
    }
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut ranking = Ranking::default();
    shards::for_each(|shard| {
        let mut projections = Projections { recording, query, shard, groups: IndexMap::default() };
        let figures = distribution::moments_and_medians(&mut projections)?;
        for ((key, totals), (moments, median)) in projections.groups.into_iter().zip(figures) {
            ranking.add(Ranked { weight: moments.total, key, figures: (totals, moments, median) })?;
        }
        Ok(())
    })?;
    let row = move |Ranked { key, figures: (totals, moments, median), .. }: Ranked<(Totals, Moments, f64)>| {
        let mut cells = Vec::from_iter(key.names.into_iter().rev().map(Cell::Text));
        cells.extend([
            Cell::Nanoseconds(moments.total),
            Cell::Nanoseconds(totals.range_time),
            Cell::Count(moments.count),
        ]);
        cells.extend(time_spread(&moments, median));
        cells.push(Cell::Count(totals.operations));
        let mean = |total: u64| Cell::Decimal(total as f64 / moments.count as f64);
        cells.extend([totals.operations, totals.levels, totals.children].map(mean));
        cells.extend(key.owner.cells(recording));
        Row::from(cells)
    };
    Rows::streamed(ranking.len(), ranking.into_sorted().map(move |group| group.map(row)))
}
