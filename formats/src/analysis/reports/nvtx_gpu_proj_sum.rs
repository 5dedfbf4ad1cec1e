//! NVTX ranges as a GPU saw them: from the first operation that a range launched to the end of the last.

mod index;
mod join;

use std::io;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::index::LaunchIndex;
use super::distribution::{self, Moments, Values};
use super::summary::{Key, owner_cells, owner_headings, time_spread};
use super::table::{Cell, Contents, Row};
use super::{Query, nvtx};
use crate::{Event, Kind, Process, Recording};

const HEADINGS: [&str; 14] = [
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

/// Over the ranges of a group that launched anything.
#[derive(Default)]
struct Totals {
    range_time: u64,
    operations: u64,
    levels: u64,
    children: u64,
}

struct Projections<'a> {
    recording: &'a Recording,
    query: &'a Query,
    groups: IndexMap<Key, Totals, FxBuildHasher>,
}

impl Values for Projections<'_> {
    fn pass(&mut self, mut visit: impl FnMut(usize, u64)) -> io::Result<()> {
        self.groups.values_mut().for_each(|totals| *totals = Totals::default());
        for process in self.query.selection.processes(self.recording).filter(|process| process.cuda.is_some()) {
            if let Some(launches) = join::index(self.recording, process)? {
                self.project(process, &launches, &mut visit)?;
            }
        }
        Ok(())
    }
}

impl Projections<'_> {
    /// A range that overlaps the window counts whole, so this reads the children that lie outside it too.
    fn project(
        &mut self,
        process: &Process,
        launches: &LaunchIndex,
        visit: &mut impl FnMut(usize, u64),
    ) -> io::Result<()> {
        let (owner, mut nesting) = (self.query.by_process.then_some(process.id), Nesting::default());
        self.recording.read_timeline(process, |batch| {
            let mut groups = vec![None; batch.labels.len()];
            let domains = Vec::from_iter(batch.labels.iter().map(|label| nesting.domain_number(&label.domain)));
            for range in &batch.events {
                let (label, label_index) = (batch.label(range), range.label as usize);
                let children = match label.kind {
                    Kind::PushPop => nesting.close(domains[label_index], range),
                    Kind::StartEnd => 0,
                    _ => continue,
                };
                let is_selected = self.query.selection.overlaps(range.start, range.end);
                let Some(work) = is_selected.then(|| launches.work(range.tid, range.start..=range.end)).flatten()
                else {
                    continue;
                };
                let group = *groups[label_index].get_or_insert_with(|| {
                    let names = nvtx::style_and_name(label).expect("it is a range");
                    let entry = self.groups.entry(Key { names, process: owner });
                    let group = entry.index();
                    entry.or_default();
                    group
                });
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

/// Counts the push/pop ranges directly inside each, which come before it.
#[derive(Default)]
struct Nesting {
    domains: FxHashMap<String, usize>,
    /// For each thread and domain, shallowest first: a depth, and how many ranges at it await their parent.
    orphans: FxHashMap<(u32, usize), Vec<(u32, u64)>>,
}

impl Nesting {
    fn domain_number(&mut self, domain: &str) -> usize {
        let unused = self.domains.len();
        *self.domains.entry(domain.to_owned()).or_insert(unused)
    }

    /// Returns how many children `range` has.
    fn close(&mut self, domain: usize, range: &Event) -> u64 {
        let orphans = self.orphans.entry((range.tid, domain)).or_default();
        let deeper = orphans.partition_point(|&(depth, _)| depth <= range.depth);
        let children = orphans.drain(deeper..).next().map_or(0, |(_, count)| count);
        match orphans.last_mut() {
            Some((depth, siblings)) if *depth == range.depth => *siblings += 1,
            _ => orphans.push((range.depth, 1)),
        }
        children
    }
}

pub(super) fn summary(recording: &Recording, query: &Query) -> io::Result<Contents> {
    let mut projections = Projections { recording, query, groups: IndexMap::default() };
    let figures = distribution::moments_and_medians(&mut projections)?;
    let mut groups = Vec::from_iter(projections.groups.into_iter().zip(figures));
    groups.sort_unstable_by(|((a_key, _), (a, _)), ((b_key, _), (b, _))| {
        b.total.cmp(&a.total).then_with(|| a_key.cmp(b_key))
    });
    let row = |((key, totals), (moments, median)): ((Key, Totals), (Moments, f64))| {
        let mut cells = Vec::from_iter(key.names.into_iter().rev().map(Cell::Text));
        cells.extend([moments.total, totals.range_time, moments.count].map(Cell::Count));
        cells.extend(time_spread(&moments, median));
        cells.push(Cell::Count(totals.operations));
        let mean = |total: u64| Cell::Decimal(total as f64 / moments.count as f64);
        cells.extend([totals.operations, totals.levels, totals.children].map(mean));
        cells.extend(owner_cells(recording, key.process));
        Row::from(cells)
    };
    Ok(([&HEADINGS, owner_headings(query)].concat(), groups.into_iter().map(row).collect()))
}
