//! Spreads each process's running time over equal bins of the recording's time.

use std::io;
use std::ops::{Index, Range};

use super::{IDLE, Mode, Stretch};
use crate::analysis::Selection;
use crate::analysis::stats::Query;
use crate::file::Recording;
use crate::model::{Kind, Measure, Process, ProcessId, StackTable, ThreadState, Time};

const MAX_BINS: u64 = 1000;
/// Samples come about this far apart, so narrower bins would only show when they were taken.
const MIN_WIDTH_NS: u64 = 20_000_000;

/// All figures are shares of the bin's time.
#[derive(Clone, Copy, Default)]
pub(super) struct Bin {
    /// A process adds at most 1, however many threads it has.
    running: f64,
    on_cpu: f64,
    /// The process that ran most, and how much.
    top: Option<(f64, ProcessId)>,
    second: Option<(f64, ProcessId)>,
}

impl Bin {
    pub fn lone_runner(&self) -> Option<ProcessId> {
        self.top.filter(|&(share, _)| share >= 0.5 && self.running - share < 0.25).map(|(_, id)| id)
    }

    /// The process that ran most, and the next if that ran much too.
    pub fn main_runners(&self) -> impl Iterator<Item = ProcessId> {
        let runners = [self.top.filter(|_| self.running >= IDLE), self.second.filter(|&(share, _)| share >= 0.5)];
        runners.into_iter().flatten().map(|(_, id)| id)
    }
}

pub(super) struct Bins {
    span: Range<Time>,
    width_ns: u64,
    bins: Vec<Bin>,
}

/// One process's nanoseconds in one bin.
#[derive(Clone, Copy, Default)]
struct Use {
    running: f64,
    on_cpu: f64,
}

impl Bins {
    /// `None` if no selected process lived in the window.
    pub fn of(recording: &Recording, query: &Query) -> io::Result<Option<Self>> {
        let (selection, window) = (&query.selection, query.selection.window());
        let lives = selection.processes(recording).map(|process| (process.birth.time, recording.end_of(process)));
        let Some((start, end)) = lives.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return Ok(None) };
        let captured = recording.captured();
        let (first, last) = captured.first().zip(captured.last()).map_or((0, 0), |(first, last)| (first.0, last.1));
        let span = start.max(first).max(*window.start())..end.min(last).min(*window.end());
        if span.is_empty() {
            return Ok(None);
        }
        let count = ((span.end - span.start) / MIN_WIDTH_NS).clamp(1, MAX_BINS);
        let width_ns = (span.end - span.start).div_ceil(count);
        let mut bins = Self { span, width_ns, bins: vec![Bin::default(); count as usize] };
        for process in selection.processes(recording) {
            bins.add(recording, process)?;
        }
        Ok(Some(bins))
    }

    pub fn len(&self) -> usize {
        self.bins.len()
    }

    /// The bins that overlap a stretch of time.
    pub fn indexes(&self, during: Range<Time>) -> Range<usize> {
        let [start, end] =
            [during.start, during.end].map(|it| it.clamp(self.span.start, self.span.end) - self.span.start);
        let first = (start / self.width_ns) as usize;
        first..if end > start { end.div_ceil(self.width_ns) as usize } else { first }
    }

    fn times(&self, indexes: Range<usize>) -> Range<Time> {
        let time = |index: usize| self.span.end.min(self.span.start + index as u64 * self.width_ns);
        time(indexes.start)..time(indexes.end)
    }

    /// The means over some bins.
    pub fn stretch<'a>(&self, indexes: Range<usize>) -> Stretch<'a> {
        let mean = |of: fn(&Bin) -> f64| self.bins[indexes.clone()].iter().map(of).sum::<f64>() / indexes.len() as f64;
        let (running, busy_cpus) = (mean(|bin| bin.running), mean(|bin| bin.on_cpu));
        Stretch { during: self.times(indexes), mode: Mode::of(running), running, busy_cpus, process: None }
    }

    /// Samples say when a process ran, or else its CPU counter does. What they miss of the kernel's totals is spread
    /// over the part of its life that they do not cover, which is all of a brief one.
    fn add(&mut self, recording: &Recording, process: &Process) -> io::Result<()> {
        let life = process.birth.time..recording.end_of(process);
        let indexes = self.indexes(life.clone());
        let (mut uses, mut seen, mut covered) =
            (vec![Use::default(); indexes.len()], Use::default(), None::<Range<Time>>);
        let mut spread = |during: Range<Time>, rate: Use| {
            for index in self.indexes(during.start.max(life.start)..during.end.min(life.end)) {
                let bin = self.times(index..index + 1);
                let ns = during.end.min(bin.end).saturating_sub(during.start.max(bin.start)) as f64;
                uses[index - indexes.start].running += rate.running * ns;
                uses[index - indexes.start].on_cpu += rate.on_cpu * ns;
            }
        };
        read_rates(recording, process, |during, rate| {
            let ns = during.end.saturating_sub(during.start) as f64;
            seen = Use { running: seen.running + rate.running * ns, on_cpu: seen.on_cpu + rate.on_cpu * ns };
            let known = covered.clone().unwrap_or(during.clone());
            covered = Some(known.start.min(during.start)..known.end.max(during.end));
            spread(during, rate);
        })?;
        if Selection::default().covers_whole_life(recording, process) {
            let on_cpu = process.snapshot.cpu_ns.unwrap_or(0) as f64;
            let queued: f64 = process.threads.iter().filter_map(|it| it.times).map(|it| it.queued_ns as f64).sum();
            let covered = covered.unwrap_or(life.end..life.end);
            let gaps = [life.start..covered.start, covered.end..life.end];
            let gap_ns = gaps.iter().map(|gap| gap.end.saturating_sub(gap.start)).sum::<u64>().max(1) as f64;
            let rate = |missing: f64| (missing / gap_ns).max(0.0);
            let most = process.threads.len() as f64;
            let rest =
                Use { running: rate(on_cpu + queued - seen.running), on_cpu: rate(on_cpu - seen.on_cpu).min(most) };
            for gap in gaps {
                spread(gap, Use { running: rest.running.min(1.0), ..rest });
            }
        }
        for (bin, used) in self.bins[indexes].iter_mut().zip(uses) {
            let running = (used.running / self.width_ns as f64).min(1.0);
            bin.running += running;
            bin.on_cpu += used.on_cpu / self.width_ns as f64;
            let this = Some((running, process.id));
            if this > bin.top {
                bin.second = std::mem::replace(&mut bin.top, this);
            } else if this > bin.second {
                bin.second = this;
            }
        }
        Ok(())
    }
}

/// Hands `visit` stretches of the process's life, each with what it used for each nanosecond.
fn read_rates(recording: &Recording, process: &Process, mut visit: impl FnMut(Range<Time>, Use)) -> io::Result<()> {
    if recording.has_samples(process) {
        return recording.read_samples(process, &mut StackTable::default(), |_, span| {
            if let Measure::Wall(state) = span.measure {
                let (running, on_cpu) = (state.is_running().into(), (state == ThreadState::OnCpu).into());
                visit(span.start..span.end, Use { running, on_cpu });
            }
            Ok(())
        });
    }
    // A figure holds until the next, and the last until the process ends.
    let mut last = None;
    let mut end_last = |time: Time, next: Option<(Time, f64)>| {
        if let Some((since, cpus)) = std::mem::replace(&mut last, next) {
            visit(since..time, Use { running: cpus, on_cpu: cpus });
        }
    };
    recording.read_timeline(process, |batch| {
        for event in batch.events.iter().filter(|event| batch.label(event).kind == Kind::CpuUsage) {
            end_last(event.start, event.value.map(|percent| (event.start, percent.as_f64() / 100.0)));
        }
        io::Result::Ok(())
    })?;
    end_last(recording.end_of(process), None);
    Ok(())
}

impl Index<usize> for Bins {
    type Output = Bin;

    fn index(&self, index: usize) -> &Bin {
        &self.bins[index]
    }
}
