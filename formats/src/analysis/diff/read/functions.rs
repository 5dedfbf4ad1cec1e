//! Gives each sample to the innermost function that the user wrote, so that neither its callers nor the libraries and
//! the interpreter under it have the time too.

use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::critical::{CriticalPath, DISK_SLACK};
use super::{Run, intervals, states};
use crate::analysis::code;
use crate::analysis::diff::item::{Amount, Function, Item, Key, Kind};
use crate::analysis::diff::names;
use crate::model::{Frame, Language, Measure, Process, SampleSpan, StackId, StackTable, ThreadState, Time};

/// The time between wall samples by default. They are further apart while the whole tree is idle.
const WALL_PERIOD_NS: f64 = 10e6;
const IDLE_PERIOD_NS: f64 = 20e6;
/// Where threads are queued for half of their running time, the sampler is too, and one sample may hold this long.
const STARVED_PERIOD_NS: f64 = 100e6;

/// A function's name, its file or module, and its first line if it is Python's.
type Owner = (String, String, Option<u32>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Series {
    /// From wall samples, which alone have Python's frames.
    Python,
    /// From CPU samples, of this thread in this program of its process.
    Native(u32, usize),
    Blocked,
}

/// Positions among the owners and the callees.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    owner: Option<usize>,
    callee: Option<usize>,
    is_python: bool,
}

/// Samples in a row that are in one function.
#[derive(Default)]
struct Visit {
    of: Option<(Series, Option<usize>)>,
    ns: f64,
    variance: f64,
}

impl Visit {
    /// Returns by how much the variance of its time grows. Only its ends are uncertain, each by up to a period. For
    /// visits of one sample each, this is the variance of a Poisson count.
    fn extend(&mut self, ns: f64, period: f64, longest_period: f64) -> f64 {
        self.ns += ns;
        let before = self.variance;
        self.variance = before.max(self.ns.min(period) * period).max(ns.min(longest_period).powi(2));
        self.variance - before
    }
}

pub(super) struct Functions<'a> {
    process: &'a Process,
    path: &'a CriticalPath,
    recording_end: Time,
    owners: IndexSet<Owner, FxBuildHasher>,
    callees: IndexSet<String, FxBuildHasher>,
    places: FxHashMap<StackId, Place>,
    amounts: FxHashMap<(Series, Place), Amount>,
    /// For each thread, one of its wall samples and one of its CPU samples.
    visits: FxHashMap<(u32, bool), Visit>,
    /// The most CPU time that one wall sample may stand for.
    longest_period: f64,
    python_threads: FxHashSet<(u32, usize)>,
}

impl<'a> Functions<'a> {
    pub fn new(process: &'a Process, path: &'a CriticalPath, recording_end: Time) -> Self {
        let times = process.threads.iter().filter_map(|thread| thread.times);
        let (cpu, queued) = times.fold((1.0, 0.0), |sum, it| (sum.0 + it.cpu_ns as f64, sum.1 + it.queued_ns as f64));
        let longest_period = WALL_PERIOD_NS.max(STARVED_PERIOD_NS * (queued / cpu).min(1.0));
        Self {
            process,
            path,
            recording_end,
            owners: IndexSet::default(),
            callees: IndexSet::default(),
            places: FxHashMap::default(),
            amounts: FxHashMap::default(),
            visits: FxHashMap::default(),
            longest_period,
            python_threads: FxHashSet::default(),
        }
    }

    pub fn add(&mut self, stacks: &StackTable, span: &SampleSpan) {
        let (place, ns) = (self.place(stacks, span.stack), (span.end - span.start) as f64);
        let image = self.process.images.partition_point(|image| image.time <= span.start);
        if place.is_python {
            self.python_threads.insert((span.tid, image));
        }
        let (series, period, mut amount) = match span.measure {
            Measure::Cpu(ns) => (Series::Native(span.tid, image), ns as f64, Amount::of_cpu(ns as f64)),
            Measure::Wall(ThreadState::OnCpu) => (Series::Python, WALL_PERIOD_NS, Amount::of_cpu(ns)),
            Measure::Wall(ThreadState::Queued) => (Series::Python, 0.0, Amount { queued: ns, ..Amount::default() }),
            // The tracer's stops are not the program's doing.
            Measure::Wall(ThreadState::Stopped) | Measure::End => return,
            Measure::Wall(state) => (Series::Blocked, IDLE_PERIOD_NS, self.blocked(span, state)),
        };
        amount.slices = intervals::slices(span.start, span.end, self.recording_end);
        let visit = self.visits.entry((span.tid, matches!(series, Series::Native(..)))).or_default();
        if visit.of != Some((series, place.owner)) {
            *visit = Visit { of: Some((series, place.owner)), ..Visit::default() };
        }
        let longest_period = if series == Series::Python { self.longest_period } else { period };
        amount.variance = visit.extend(amount.time, period, longest_period);
        if series != Series::Python || place.is_python {
            *self.amounts.entry((series, place)).or_default() += amount;
        }
    }

    fn blocked(&self, span: &SampleSpan, state: ThreadState) -> Amount {
        let time = (span.end - span.start) as f64;
        let own = if states::is_sleep(span) { time } else { 0.0 };
        let on_path = self.path.blocked_ns(self.process.id, span.tid, span.start, span.end);
        let slack = if state == ThreadState::Uninterruptible { DISK_SLACK * time } else { 0.0 };
        Amount { time, own, waiting: time - own, on_path, slack, ..Amount::default() }
    }

    fn place(&mut self, stacks: &StackTable, stack: StackId) -> Place {
        if let Some(&known) = self.places.get(&stack) {
            return known;
        }
        let frames = code::frames(stacks, stack);
        let own = code::own_frames(&frames).pop();
        let inner = own.and_then(|own| frames.iter().rposition(|frame| std::ptr::eq(*frame, own)));
        let callee = inner.and_then(|at| callee(frames[at], &frames[at + 1..]));
        let place = Place {
            owner: own.map(|frame| self.owners.insert_full(owner(frame)).0),
            callee: callee.map(|name| self.callees.insert_full(name).0),
            is_python: own.is_some_and(|frame| frame.language == Language::Python),
        };
        self.places.insert(stack, place);
        place
    }

    pub fn finish(self, run: &mut Run) {
        let program: Rc<str> = self.process.name().into();
        // The rate of sampling is not recorded, but the number of reads is.
        let reads = self.process.sampling.as_ref().map_or(0, |sampling| sampling.python_reads);
        let python = self.amounts.iter().filter(|((series, _), _)| *series == Series::Python);
        let python_ns: f64 = python.map(|(_, amount)| amount.time).sum();
        let slowness = if reads > 0 { (python_ns / reads as f64 / WALL_PERIOD_NS).max(1.0) } else { 1.0 };
        for ((series, place), mut amount) in self.amounts {
            let kind = if series == Series::Blocked { Kind::Wait } else { Kind::Function };
            let (key, python_line) = match (series, place.owner.map(|owner| &self.owners[owner])) {
                (Series::Native(tid, image), _) if self.python_threads.contains(&(tid, image)) => continue,
                (_, Some((name, place, line))) => (Key::new(kind, name, place), *line),
                (Series::Blocked, None) => (Key::new(kind, &program, ""), None),
                // The program's own row has this time.
                (_, None) => continue,
            };
            if kind == Kind::Wait {
                // A thread that waits for room in its ring sleeps in whatever function made the event.
                amount.slack += amount.own.min(self.process.losses.stalled_ns as f64);
            }
            if place.is_python {
                amount.variance *= slowness * slowness;
            }
            let callees = Vec::from_iter(place.callee.map(|callee| (self.callees[callee].clone(), amount.time)));
            let function = Some(Box::new(Function { program: program.clone(), python_line, callees }));
            run.add(key, Item { amount, function });
        }
    }
}

fn owner(frame: &Frame) -> Owner {
    match frame.language {
        Language::Python => (frame.function.clone(), frame.file.clone(), Some(frame.first_line)),
        Language::Native => (names::without_clone_suffix(&frame.function).to_owned(), frame.module.clone(), None),
    }
}

/// The library function that `own` had called, of the `inner` frames, which are outermost first.
fn callee(own: &Frame, inner: &[&Frame]) -> Option<String> {
    let is_library = |frame: &&&Frame| match (own.language, frame.language) {
        (_, Language::Python) => frame.file != own.file && !frame.file.starts_with("<frozen "),
        (Language::Python, _) if frame.function == Frame::GARBAGE_COLLECTION => true,
        (Language::Python, _) => code::is_own_native(frame) && !frame.module.starts_with("python"),
        (Language::Native, _) => code::is_named(frame),
    };
    let (name, place, _) = owner(inner.iter().find(is_library)?);
    Some(if place.is_empty() { name } else { format!("{name} ({place})") })
}
