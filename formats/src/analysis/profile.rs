//! A process's time, added up by stack and then by function.

use std::hash::Hash;
use std::io;
use std::ops::{AddAssign, RangeInclusive};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::gpu::{Activity, Mode};
use crate::file::Recording;
use crate::model::{Frame, Language, Measure, Process, SampleSpan, StackId, StackTable, ThreadState, Time};

/// Nanoseconds. All but `cpu_sampled` come from wall samples, so that one overlaps `on_cpu`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    pub cpu_sampled: u64,
    pub on_cpu: u64,
    pub queued: u64,
    pub blocked: u64,
    /// A part of `blocked`.
    pub gil_wait: u64,
}

impl Times {
    fn of(measure: Measure, ns: u64) -> Self {
        let none = Self::default();
        match measure {
            Measure::Cpu(_) => Self { cpu_sampled: ns, ..none },
            Measure::Wall(ThreadState::OnCpu) => Self { on_cpu: ns, ..none },
            Measure::Wall(ThreadState::Queued) => Self { queued: ns, ..none },
            Measure::Wall(ThreadState::GilWait) => Self { blocked: ns, gil_wait: ns, ..none },
            Measure::Wall(_) => Self { blocked: ns, ..none },
            Measure::End => none,
        }
    }

    pub fn running(&self) -> u64 {
        self.on_cpu.saturating_add(self.queued)
    }

    pub fn wall(&self) -> u64 {
        self.running().saturating_add(self.blocked)
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, other: Self) {
        self.cpu_sampled = self.cpu_sampled.saturating_add(other.cpu_sampled);
        self.on_cpu = self.on_cpu.saturating_add(other.on_cpu);
        self.queued = self.queued.saturating_add(other.queued);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.gil_wait = self.gil_wait.saturating_add(other.gil_wait);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FunctionTimes {
    /// While it was the innermost function.
    pub own: Times,
    /// While it was on the stack, however many times over.
    pub total: Times,
}

impl AddAssign for FunctionTimes {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
    }
}

/// A thread that spins in a synchronisation has a CPU, but it waits all the same.
fn spun_ns(gpu: &Activity, span: &SampleSpan, window: &RangeInclusive<Time>) -> u64 {
    if !matches!(span.measure, Measure::Wall(state) if state.is_running()) {
        return 0;
    }
    let waits = gpu.divide(span).into_iter().filter(|(_, mode)| *mode == Some(Mode::Waiting));
    waits.map(|(during, _)| during.end.min(*window.end()).saturating_sub(during.start.max(*window.start()))).sum()
}

/// The time in each distinct stack of one process.
#[derive(Default)]
pub(crate) struct Profile {
    pub stacks: StackTable,
    /// By thread too, if threads are kept apart.
    pub times: FxHashMap<(Option<u32>, StackId), Times>,
}

impl Profile {
    /// Adds up the process's samples, cut to `window`.
    pub fn of_samples(
        recording: &Recording,
        process: &Process,
        window: RangeInclusive<Time>,
        by_thread: bool,
    ) -> io::Result<Self> {
        let Self { mut stacks, mut times } = Self::default();
        let gpu = Activity::read(recording, process)?;
        recording.read_samples(process, &mut stacks, |_, span| {
            let (key, ns) = ((by_thread.then_some(span.tid), span.stack), span.ns_within(&window));
            let spun_ns = gpu.as_ref().map_or(0, |gpu| spun_ns(gpu, &span, &window));
            if ns > 0 {
                let sum = times.entry(key).or_default();
                *sum += Times::of(span.measure, ns - spun_ns);
                *sum += Times::of(Measure::Wall(ThreadState::Sleeping), spun_ns);
            }
            io::Result::Ok(())
        })?;
        Ok(Self { stacks, times })
    }

    /// The process's samples by thread, in as many profiles as it takes for [`Self::python_threads`] to be right: a
    /// thread that ran Python may go on to a program that does not.
    pub fn of_each_program(
        recording: &Recording,
        process: &Process,
        window: RangeInclusive<Time>,
    ) -> impl Iterator<Item = io::Result<Self>> {
        const MAX_PROGRAMS: usize = 16;
        let execs = process.images.iter().skip(1).map(|image| image.time).filter(|_| process.has_python_samples);
        let mut edges = Vec::from_iter(execs.filter(|time| window.contains(time)).rev().take(MAX_PROGRAMS));
        edges.extend([*window.start(), *window.end()]);
        edges.sort_unstable();
        (1..edges.len()).map(move |at| Self::of_samples(recording, process, edges[at - 1]..=edges[at], true))
    }

    /// The threads that have any Python frames.
    pub fn python_threads(&self) -> FxHashSet<Option<u32>> {
        let mut has_python = vec![false];
        for (callers, frame) in self.stacks.stacks() {
            has_python.push(has_python[callers.0 as usize] || self.stacks.frame(frame).language == Language::Python);
        }
        self.times.keys().filter(|(_, stack)| has_python[stack.0 as usize]).map(|&(tid, _)| tid).collect()
    }

    /// The times of each function, with its thread. Frames with equal keys are one function, and frames with no key are
    /// passed over, so their time is their caller's own.
    pub fn by_function<K: Clone + Eq + Hash>(
        &self,
        key: impl Fn(&Frame) -> Option<K>,
    ) -> Vec<(Option<u32>, K, FunctionTimes)> {
        let mut keys = IndexSet::<K, FxBuildHasher>::default();
        let function_of = Vec::from_iter(self.stacks.frames().map(|frame| Some(keys.insert_full(key(frame)?).0)));
        // The last stack that counted towards each function's total, so that recursion counts once.
        let mut counted_in = vec![usize::MAX; keys.len()];
        let mut functions: FxHashMap<_, FunctionTimes> = FxHashMap::default();
        for (number, (&(tid, stack), &times)) in self.times.iter().enumerate() {
            let on_stack = self.stacks.walk(stack).filter_map(|frame| function_of[frame.0 as usize]);
            for (height, function) in on_stack.enumerate() {
                if std::mem::replace(&mut counted_in[function], number) != number {
                    let own = if height == 0 { times } else { Times::default() };
                    *functions.entry((tid, function)).or_default() += FunctionTimes { own, total: times };
                }
            }
        }
        functions.into_iter().map(|((tid, function), times)| (tid, keys[function].clone(), times)).collect()
    }
}
