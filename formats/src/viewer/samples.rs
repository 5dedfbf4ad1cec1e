//! Each thread's samples, from which the page draws states and stacks and adds up flame graphs.
//!
//! Where there are too many, those of a thread that are near each other are replaced by one of them, chosen at random
//! by weight. Every sum of them is then still right on average.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::json::List;
use super::stacks::{self, PageStacks};
use crate::analysis::Selection;
use crate::file::Recording;
use crate::model::{Language, Measure, Process, ProcessId, SampleSpan, StackId, StackTable, ThreadState, Time, text};

const SAMPLE_BYTES: usize = 3_000_000;
pub(super) const BYTES: usize = SAMPLE_BYTES + stacks::BYTES;
/// The first period that is tried once the samples have not fitted as they are.
const LEAST_PERIOD_NS: u64 = 2_000_000;
const MICROSECOND: u64 = 1000;
/// No sample takes less than a digit and a comma in each of its four columns.
const MIN_BYTES_PER_SAMPLE: usize = 8;

/// One thread's samples, in order of start. Times are in microseconds.
#[derive(Serialize)]
struct ThreadSamples {
    process: ProcessId,
    tid: u32,
    /// From the start of the one before.
    delays: Vec<u64>,
    durations: Vec<u64>,
    states: Vec<u8>,
    stacks: Vec<u32>,
}

pub(super) struct Samples {
    threads: List,
    stacks: PageStacks,
    pub tids: Vec<(ProcessId, u32)>,
}

impl Samples {
    pub fn gather(
        recording: &Recording,
        selection: &Selection,
        processes: &[&Process],
        omissions: &mut Vec<String>,
    ) -> io::Result<Self> {
        let (mut period_ns, mut sources) = (0, FxHashMap::default());
        loop {
            let mut samples = Self { threads: List::new(SAMPLE_BYTES), stacks: PageStacks::new(), tids: Vec::new() };
            let is_last_try = period_ns > recording.end();
            let mut fits = true;
            for process in processes.iter().filter(|process| recording.has_samples(process)) {
                let sources = match sources.entry(process.id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Sources::of(recording, process)?),
                };
                fits &= samples.add(recording, selection, process, sources, period_ns)?;
                if !fits && !is_last_try {
                    break;
                }
            }
            if fits || is_last_try {
                if period_ns > 0 {
                    omissions.push(format!("It has about one sample of a thread in {}.", text::duration(period_ns)));
                }
                if !fits {
                    let words = "It leaves out some threads' samples, or the inner frames of their stacks.";
                    omissions.push(words.to_owned());
                }
                return Ok(samples);
            }
            period_ns = LEAST_PERIOD_NS.max(2 * period_ns);
        }
    }

    /// Returns whether all of the process's samples fit.
    fn add(
        &mut self,
        recording: &Recording,
        selection: &Selection,
        process: &Process,
        sources: &Sources,
        period_ns: u64,
    ) -> io::Result<bool> {
        let room = (SAMPLE_BYTES - self.threads.bytes()) / MIN_BYTES_PER_SAMPLE;
        let (mut table, mut series, mut count) = (StackTable::default(), BTreeMap::<_, Resampler>::new(), 0);
        recording.read_samples(process, &mut table, |_, span| {
            if count <= room
                && let Some(sample) = sources.sample(process, &span, selection)
            {
                let resampler = series.entry((span.tid, matches!(span.measure, Measure::Cpu(_)))).or_default();
                count += resampler.add(sample, period_ns);
            }
            io::Result::Ok(())
        })?;
        let mut by_thread = BTreeMap::<u32, Vec<Sample>>::new();
        for ((tid, _), resampler) in series {
            by_thread.entry(tid).or_default().extend(resampler.kept);
        }
        let (mut fits, mut known) = (count <= room, FxHashMap::default());
        for (tid, mut samples) in by_thread {
            samples.sort_by_key(|sample| sample.start);
            let starts = Vec::from_iter([0].into_iter().chain(samples.iter().map(|sample| sample.start / MICROSECOND)));
            let mut stack = |id: StackId| *known.entry(id).or_insert_with(|| self.stacks.add(&table, id));
            let thread = ThreadSamples {
                process: process.id,
                tid,
                delays: starts.windows(2).map(|pair| pair[1] - pair[0]).collect(),
                durations: samples.iter().map(|sample| (sample.ns + MICROSECOND / 2) / MICROSECOND).collect(),
                states: samples.iter().map(|sample| sample.state as u8).collect(),
                stacks: samples.iter().map(|sample| stack(sample.stack)).collect(),
            };
            fits &= self.threads.push(&thread).is_some();
            self.tids.push((process.id, tid));
        }
        Ok(fits && !self.stacks.is_full)
    }

    /// The parts of the page's data, by name.
    pub fn into_parts(self) -> [(&'static str, String); 3] {
        let (frames, stacks) = self.stacks.finish();
        [("samples", self.threads.finish()), ("frames", frames), ("stacks", stacks)]
    }
}

/// Which series has each thread's running time. Only wall samples have Python frames, and CPU samples are finer.
#[derive(Default)]
struct Sources(FxHashMap<(u32, usize), Seen>);

#[derive(Clone, Copy, Default)]
struct Seen {
    python: bool,
    cpu_samples: bool,
}

impl Sources {
    /// A thread that ran Python may go on to a program that does not.
    fn key(process: &Process, span: &SampleSpan) -> (u32, usize) {
        (span.tid, process.images.partition_point(|image| image.time <= span.start.midpoint(span.end)))
    }

    fn of(recording: &Recording, process: &Process) -> io::Result<Self> {
        let mut sources = Self::default();
        recording.read_samples(process, &mut StackTable::default(), |table, span| {
            let seen = sources.0.entry(Self::key(process, &span)).or_default();
            match span.measure {
                Measure::Cpu(_) => seen.cpu_samples = true,
                _ if seen.python || !process.has_python_samples => {}
                _ => seen.python = table.walk(span.stack).any(|frame| table.frame(frame).language == Language::Python),
            }
            io::Result::Ok(())
        })?;
        Ok(sources)
    }

    /// `None` for a span of the other series, or outside the selection.
    fn sample(&self, process: &Process, span: &SampleSpan, selection: &Selection) -> Option<Sample> {
        let Seen { python, cpu_samples } = self.0.get(&Self::key(process, span)).copied().unwrap_or_default();
        let state = match span.measure {
            Measure::Cpu(_) if !python => ThreadState::OnCpu,
            Measure::Wall(state) if state != ThreadState::OnCpu || python || !cpu_samples => state,
            _ => return None,
        };
        let (window, stack) = (selection.window(), span.stack);
        Some(Sample { start: span.start.max(*window.start()), ns: span.ns_within(&window), state, stack })
            .filter(|it| it.ns > 0)
    }
}

#[derive(Clone, Copy)]
struct Sample {
    start: Time,
    ns: u64,
    state: ThreadState,
    stack: StackId,
}

/// Joins one series' equal neighbours, and its short ones up to a period.
#[derive(Default)]
struct Resampler {
    kept: Vec<Sample>,
}

impl Resampler {
    /// Returns how many more samples it has kept.
    fn add(&mut self, sample: Sample, period_ns: u64) -> usize {
        let Some(last) = self.kept.last_mut() else { return self.keep(sample) };
        let is_equal = (last.state, last.stack) == (sample.state, sample.stack)
            && sample.start <= last.start + last.ns + MICROSECOND;
        let is_in_period = sample.ns < period_ns && sample.start < last.start + period_ns;
        if !is_equal && !is_in_period {
            return self.keep(sample);
        }
        last.ns += sample.ns;
        if FxBuildHasher.hash_one((sample.start, last.ns)) % last.ns < sample.ns {
            (last.state, last.stack) = (sample.state, sample.stack);
        }
        0
    }

    fn keep(&mut self, sample: Sample) -> usize {
        self.kept.push(sample);
        1
    }
}
