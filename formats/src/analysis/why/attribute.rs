//! Gives each stretch of the path a kind and a stack, from the samples of its thread.
//!
//! A sample holds until the next, though its thread may have run and waited many times by then. So a stretch takes only
//! samples that agree with what the hooks say of it, and one that has none takes the last that did.

use std::io;

use rustc_hash::FxHashMap;

use super::answer::CauseKind;
use super::segments::{Class, Segment, Segments};
use super::unsampled::{CpuSamples, explain_unsampled, spread_over_cpu_samples};
use super::work::{Amount, Attributed, Moments, Work};
use crate::analysis::gpu::{Activity, GpuLog, Mode};
use crate::analysis::launches::runs_backward_pass;
use crate::analysis::waits::{Ending, SAMPLE_DELAY_NS, ThreadId, Threads};
use crate::model::{Blocked, Language, Measure, ObjectKind, SampleSpan, StackId, StackTable, ThreadState, Time};

const MS: Time = 1_000_000;
/// A sample says nothing of more running time than this outside its own.
const MAX_HELD_NS: u64 = 100 * MS;
/// A thread that is stopped for less than this has been stopped by the tracer.
const MIN_STOPPED_NS: u64 = 100 * MS;
/// About how many [`Moments`] a path has.
const MOMENTS: u64 = 4096;
/// A class's first segment may borrow a sample from among this many that follow its start.
const MAX_LOOKAHEAD: usize = 64;

#[derive(Clone, Copy)]
struct Span {
    start: Time,
    end: Time,
    state: ThreadState,
    stack: StackId,
    /// The kind of its first object, and whether it has a timeout.
    blocked: Option<(ObjectKind, bool)>,
    mode: Option<Mode>,
}

/// One thread's stretches of the path, and the samples that overlap them.
struct ThreadPath<'a> {
    /// In order of start, each with the latest end so far.
    segments: Vec<(&'a Segment, Time)>,
    spans: Vec<Span>,
    /// The stacks of its CPU samples, which alone say where native code ran.
    cpu: CpuSamples,
}

pub(super) fn attribute(
    threads: &Threads,
    gpu: &GpuLog,
    segments: &Segments,
    wall_ns: u64,
    stacks: &mut StackTable,
) -> io::Result<(Attributed, Moments)> {
    let (mut attributed, mut moments) = (Attributed::new(), Moments::new());
    let on_path = Vec::from_iter(segments.by_thread.keys().copied());
    for siblings in on_path.chunk_by(|&a, &b| threads.process(a).id == threads.process(b).id) {
        let process = threads.process(siblings[0]);
        let mut paths = FxHashMap::from_iter(siblings.iter().map(|it| (*it, ThreadPath::new(&segments.by_thread[it]))));
        threads.recording.read_samples(process, stacks, |stacks, span| {
            let thread = threads.find_in(process, span.tid, span.start);
            let Some((thread, path)) = thread.and_then(|it| Some((it, paths.get_mut(&it)?))) else { return Ok(()) };
            let is_python = |frame| stacks.frame(frame).language == Language::Python;
            if runs_backward_pass(process, threads.life(thread).thread) && !stacks.walk(span.stack).any(is_python) {
                // All that it does is launch, and its functions are PyTorch's own.
                path.add(&SampleSpan { stack: StackId::EMPTY, ..span }, gpu.of(process), Some(Mode::Launching));
            } else {
                path.add(&span, gpu.of(process), None);
            }
            io::Result::Ok(())
        })?;
        for (thread, path) in paths {
            let mut own = path.divide(thread, segments);
            explain_unsampled(threads, thread, &mut own);
            spread_over_cpu_samples(&path.cpu, &mut own);
            attributed.extend(own);
            moments.extend(path.moments(thread, segments, wall_ns / MOMENTS + 1));
        }
    }
    Ok((attributed, moments))
}

impl<'a> ThreadPath<'a> {
    fn new(segments: &'a [Segment]) -> Self {
        let mut segments = Vec::from_iter(segments.iter().map(|segment| (segment, 0)));
        segments.sort_by_key(|(segment, _)| segment.during.start);
        let mut latest = 0;
        for (segment, end) in &mut segments {
            latest = latest.max(segment.during.end);
            *end = latest;
        }
        Self { segments, spans: Vec::new(), cpu: Default::default() }
    }

    fn add(&mut self, span: &SampleSpan, gpu: Option<&Activity>, usual_mode: Option<Mode>) {
        let &SampleSpan { start, end, stack, .. } = span;
        let later = &self.segments[self.segments.partition_point(|&(_, latest)| latest <= start)..];
        let mut overlapping = later.iter().map(|(segment, _)| segment).take_while(|it| it.during.start < end);
        match span.measure {
            Measure::Wall(state) if overlapping.next().is_some() => {
                let kind = |blocked: &Blocked| blocked.objects.first().map_or(ObjectKind::Unknown, |it| it.kind);
                let blocked = span.blocked.as_ref().map(|blocked| (kind(blocked), blocked.is_timed));
                let whole = Span { start, end, state, stack, blocked, mode: None };
                let Some(gpu) = gpu else { return self.spans.push(whole) };
                let pieces = gpu.divide(span).into_iter();
                self.spans.extend(pieces.map(|(it, mode)| Span {
                    start: it.start,
                    end: it.end,
                    mode: mode.or(usual_mode),
                    ..whole
                }));
            }
            Measure::Cpu(_) => {
                let mode = gpu.and_then(|gpu| gpu.mode_at(span.tid, end)).or(usual_mode);
                let is_alike = |segment: &&&Segment| match segment.class {
                    Class::Running => mode != Some(Mode::Waiting),
                    class => matches!(class, Class::Waiting(Ending::Gpu, _)) && mode == Some(Mode::Waiting),
                };
                for segment in overlapping.filter(is_alike).filter(|it| it.during.end > start) {
                    let ns = segment.during.end.min(end) - segment.during.start.max(start);
                    *self.cpu.entry((segment.is_start_up, mode)).or_default().entry(stack).or_default() += ns;
                }
            }
            _ => {}
        }
    }

    fn divide(&self, thread: ThreadId, all: &Segments) -> Attributed {
        let mut attributed = Attributed::new();
        // For each class, the last sample that agreed with it and how much more time that may stand for.
        let mut held = FxHashMap::<Class, (Option<Span>, u64)>::default();
        for &(segment, _) in &self.segments {
            let first = self.spans.partition_point(|span| span.end <= segment.during.start);
            let overlapping = self.spans[first..].iter().take_while(|span| span.start < segment.during.end);
            let agreeing = overlapping.filter(|span| agrees(span, segment, all));
            let mut add = |span: Option<&Span>, ns: u64, waits: u32| {
                let amount = attributed.entry(work(thread, segment, span, all)).or_default();
                let during = Some((amount.during.map_or(segment.during.start, |(start, _)| start), segment.during.end));
                *amount = Amount { ns: amount.ns + ns, waits: amount.waits + u64::from(waits), during };
            };
            let density = segment.ns as f64 / (segment.during.end - segment.during.start) as f64;
            let mut rest = segment.ns;
            for span in agreeing.clone() {
                let overlap = span.end.min(segment.during.end) - span.start.max(segment.during.start);
                let ns = ((overlap as f64 * density) as u64).min(rest);
                add(Some(span), ns, 0);
                rest -= ns;
            }
            let is_running = !is_blocked(segment.class);
            let limit = if is_running { MAX_HELD_NS } else { u64::MAX };
            let next = || {
                (
                    self.spans[first..].iter().take(MAX_LOOKAHEAD).find(|span| is_alike(span, segment, all)).copied(),
                    limit,
                )
            };
            let (last, credit) =
                held.entry(if is_running { Class::Running } else { segment.class }).or_insert_with(next);
            let nearest = agreeing.clone().next().copied();
            if nearest.is_some() {
                *credit = limit;
            }
            let covered = rest.min(*credit);
            add(nearest.or(*last).as_ref(), covered, segment.waits);
            add(None, rest - covered, 0);
            *credit -= covered;
            *last = agreeing.filter(|span| is_alike(span, segment, all)).last().copied().or(*last);
        }
        attributed.retain(|_, amount| amount.ns > 0 || amount.waits > 0);
        attributed
    }

    /// One for each `period_ns` of the thread's time on the path.
    fn moments(&self, thread: ThreadId, all: &Segments, period_ns: u64) -> Moments {
        let (mut moments, mut left_ns) = (Moments::new(), 0);
        for &(segment, _) in &self.segments {
            let count = (left_ns + segment.ns) / period_ns;
            left_ns = (left_ns + segment.ns) % period_ns;
            let step_ns = (segment.during.end - segment.during.start) / count.max(1);
            for time in (0..count).map(|nth| segment.during.start + nth * step_ns + step_ns / 2) {
                let span = self.spans.get(self.spans.partition_point(|span| span.end <= time));
                let span = span.filter(|span| span.start <= time && agrees(span, segment, all));
                moments.push((work(thread, segment, span, all), time));
            }
        }
        moments
    }
}

/// File I/O counts as running, since most of it finds its data in memory.
fn is_blocked(class: Class) -> bool {
    matches!(class, Class::Waiting(ending, _) if ending != Ending::File)
}

/// Whether the sample shows the thread doing the same kind of thing as in the segment.
fn is_alike(span: &Span, segment: &Segment, all: &Segments) -> bool {
    let (Class::Waiting(ending, object), true) = (segment.class, is_blocked(segment.class)) else {
        return span.state.is_running() && span.mode != Some(Mode::Waiting);
    };
    if ending == Ending::Gpu {
        return span.mode == Some(Mode::Waiting);
    }
    let kind = all.objects[object as usize].kind;
    span.blocked.is_some_and(|(seen, is_timed)| match ending {
        Ending::Clock if kind != ObjectKind::Timer => is_timed && !matches!(seen, ObjectKind::Timer | ObjectKind::Gil),
        _ => seen == kind,
    })
}

/// Whether it is alike, or was taken within the segment and so is of the segment whatever it shows.
fn agrees(span: &Span, segment: &Segment, all: &Segments) -> bool {
    let is_whole = segment.ns == segment.during.end - segment.during.start;
    let is_within = is_whole && span.start > segment.since + SAMPLE_DELAY_NS;
    let has_other_waits = matches!(segment.class, Class::Waking | Class::Waiting(Ending::Gpu, _));
    is_alike(span, segment, all) || (is_within && !span.state.is_running() && !has_other_waits)
}

fn work(thread: ThreadId, segment: &Segment, span: Option<&Span>, all: &Segments) -> Work {
    let holds_gil = all.waiters(segment.chain).next().is_some_and(|(waiter, _)| waiter.kind == ObjectKind::Gil);
    let (kind, object) = match segment.class {
        Class::Running | Class::Waking if holds_gil => (Some(CauseKind::Gil), None),
        Class::Running => (span.and_then(kind_of_sample), None),
        Class::Waking => (Some(CauseKind::Queued), None),
        Class::Waiting(Ending::Clock, object) => (Some(CauseKind::Sleep), Some(object)),
        Class::Waiting(Ending::File, object) => (Some(CauseKind::Io), Some(object)),
        Class::Waiting(Ending::Gpu, object) => (Some(CauseKind::Gpu), Some(object)),
        Class::Waiting(ending, object) => {
            let is_outside = ending == Ending::Outside || all.objects[object as usize].kind == ObjectKind::Signal;
            (is_outside.then_some(CauseKind::Outside), Some(object))
        }
    };
    let stack = span.map_or(StackId::EMPTY, |span| span.stack);
    Work { kind, thread, stack, chain: segment.chain, object, child: segment.child, is_start_up: segment.is_start_up }
}

fn kind_of_sample(span: &Span) -> Option<CauseKind> {
    match span.state {
        ThreadState::OnCpu if span.mode == Some(Mode::Launching) => Some(CauseKind::Launch),
        ThreadState::OnCpu if span.mode == Some(Mode::Syncing) => Some(CauseKind::Sync),
        ThreadState::OnCpu => Some(CauseKind::Cpu),
        ThreadState::Queued => Some(CauseKind::Queued),
        ThreadState::Uninterruptible => Some(CauseKind::Io),
        ThreadState::Stopped if span.end - span.start >= MIN_STOPPED_NS => Some(CauseKind::Outside),
        ThreadState::Stopped => Some(CauseKind::Cpu),
        ThreadState::Sleeping | ThreadState::GilWait => None,
    }
}
