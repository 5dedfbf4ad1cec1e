//! How many processes were running at each time, as stretches in which that stayed much the same.

mod bins;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use self::bins::Bins;
use super::stats::Query;
use crate::file::Recording;
use crate::model::{Process, ProcessId, Time, Tree};

/// A process ran alone if it did so for at least one part in this many of the time.
const ALONE_SHARE: usize = 50;
/// The rest of the time is first cut into parts of at most one in this many, and like ones are then joined.
const SLICES: usize = 20;
/// With fewer running processes than these, a stretch is idle, or serial.
const IDLE: f64 = 0.2;
const SERIAL: f64 = 1.4;
/// Parallel stretches are joined if their numbers of processes are within this ratio.
const LIKE_RATIO: f64 = 1.4;

/// How the processes of a stretch ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Idle,
    Alone,
    /// Several took turns.
    Serial,
    Parallel,
}

impl Mode {
    fn of(running: f64) -> Self {
        match running {
            ..IDLE => Self::Idle,
            IDLE..SERIAL => Self::Serial,
            _ => Self::Parallel,
        }
    }
}

pub(crate) struct Stretch<'a> {
    pub during: Range<Time>,
    pub mode: Mode,
    /// The mean number of processes that had a CPU or were queued for one.
    pub running: f64,
    /// The mean number of CPUs that they used.
    pub busy_cpus: f64,
    /// The one that ran alone, or the nearest ancestor of those that ran.
    pub process: Option<&'a Process>,
}

/// The stretches, in order. They fill the captured time in which any selected process lived.
pub(crate) fn stretches<'a>(recording: &'a Recording, query: &Query) -> io::Result<Vec<Stretch<'a>>> {
    let Some(bins) = Bins::of(recording, query)? else { return Ok(Vec::new()) };
    let mut stretches = Vec::new();
    for (start, end) in recording.captured() {
        let captured = bins.indexes(start..end);
        let mut next = captured.start;
        for (alone, id) in alone(&bins, captured.clone()) {
            stretches.extend(shared(recording.tree(), &bins, next..alone.start));
            next = alone.end;
            stretches.push(Stretch { mode: Mode::Alone, process: recording.tree().get(id), ..bins.stretch(alone) });
        }
        stretches.extend(shared(recording.tree(), &bins, next..captured.end));
    }
    Ok(stretches)
}

/// The long runs of bins in which one process ran and next to nothing else did. A brief interruption does not end one.
fn alone(bins: &Bins, among: Range<usize>) -> Vec<(Range<usize>, ProcessId)> {
    let least = bins.len().div_ceil(ALONE_SHARE);
    let mut runs = Vec::<(Range<usize>, ProcessId)>::new();
    for (index, id) in among.filter_map(|index| Some((index, bins[index].lone_runner()?))) {
        let is_near = |run: &Range<usize>| index - run.end <= (least / 2).min(run.len());
        let mut recent = runs.iter().enumerate().rev().take_while(|(_, (run, _))| index - run.end <= least / 2);
        match recent.find(|(_, (run, known))| *known == id && is_near(run)).map(|(position, _)| position) {
            Some(position) => {
                runs.truncate(position + 1);
                runs[position].0.end = index + 1;
            }
            None => runs.push((index..index + 1, id)),
        }
    }
    runs.retain(|(run, _)| run.len() >= least);
    runs
}

/// The stretches of a time in which no process ran alone for long.
fn shared<'a>(tree: &'a Tree, bins: &Bins, range: Range<usize>) -> Vec<Stretch<'a>> {
    let count = range.len().div_ceil(bins.len().div_ceil(SLICES));
    let edge = |slice: usize| range.start + range.len() * slice / count;
    let are_alike = |a: Stretch, b: Stretch| {
        a.mode == b.mode
            && (a.mode != Mode::Parallel || a.running.max(b.running) < LIKE_RATIO * a.running.min(b.running))
    };
    let mut joined = Vec::<Range<usize>>::new();
    for slice in (0..count).map(|slice| edge(slice)..edge(slice + 1)) {
        match joined.last_mut() {
            Some(last) if are_alike(bins.stretch(last.clone()), bins.stretch(slice.clone())) => last.end = slice.end,
            _ => joined.push(slice),
        }
    }
    let with_process = |range: Range<usize>| {
        let (stretch, runners) = (bins.stretch(range.clone()), range.flat_map(|index| bins[index].main_runners()));
        Stretch { process: common_ancestor(tree, runners).filter(|_| stretch.mode != Mode::Idle), ..stretch }
    };
    joined.into_iter().map(with_process).collect()
}

/// The youngest process under which nearly all of the runners are. One or two may belong to the stretch next door.
fn common_ancestor(tree: &Tree, runners: impl Iterator<Item = ProcessId>) -> Option<&Process> {
    let mut counts = BTreeMap::<ProcessId, usize>::new();
    for id in runners {
        *counts.entry(id).or_default() += 1;
    }
    let all: usize = counts.values().sum();
    // A parent's id is lower than its children's.
    while let Some((id, count)) = counts.pop_last() {
        let process = tree.get(id)?;
        if 10 * count >= 8 * all {
            return Some(process);
        }
        if let Some(parent) = tree.parent(process) {
            *counts.entry(parent.id).or_default() += count;
        }
    }
    None
}
