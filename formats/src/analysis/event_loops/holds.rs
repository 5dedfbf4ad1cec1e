//! Finds the code that held an event loop, and the stalls: the stretches in which the loop surely did not poll.
//!
//! Samples alone cannot tell one long callback from many brief ones. So the hooks say when a stall began and ended, and
//! the samples divide it among the code that ran.

use std::io;
use std::ops::{AddAssign, Range, RangeInclusive};

use forkline_wire::MIN_POLL_GAP_NS;
use rustc_hash::FxHashMap;

use crate::analysis::code;
use crate::file::Recording;
use crate::model::{Frame, Kind, Language, Measure, Process, SampleSpan, StackId, StackTable, Time};

/// The Python functions that run a loop, by file. uvloop's own loop is native code.
const LOOP_FUNCTIONS: [(&str, &[&str]); 3] = [
    ("asyncio/base_events.py", &["_run_once", "run_forever", "run_until_complete"]),
    ("asyncio/runners.py", &["run"]),
    ("uvloop/__init__.py", &["run", "wrapper"]),
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Hold {
    /// All the time for which samples show the code on the loop.
    pub ns: u64,
    /// Its part of the stalls.
    pub stalled_ns: u64,
    /// How many stalls were mostly its doing.
    pub stalls: u64,
    /// The longest of those, and when it began.
    pub worst: (u64, Time),
}

impl AddAssign for Hold {
    fn add_assign(&mut self, other: Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.stalled_ns = self.stalled_ns.saturating_add(other.stalled_ns);
        self.stalls += other.stalls;
        self.worst = self.worst.max(other.worst);
    }
}

fn is_loop(frame: &Frame) -> bool {
    let name = frame.function.rsplit('.').next().unwrap_or_default();
    match frame.language {
        Language::Python => LOOP_FUNCTIONS.iter().any(|(file, names)| frame.file == *file && names.contains(&name)),
        Language::Native => frame.module.starts_with("loop.cpython") && frame.function.contains("uvloop"),
    }
}

/// What a stack's innermost event loop has called, outermost first. It is empty if the loop is polling or doing its own
/// work, and `None` if there is no loop.
pub(crate) fn callback_frames(stacks: &StackTable, stack: StackId) -> Option<Vec<&Frame>> {
    called_by_loop(code::frames(stacks, stack))
}

/// The same for frames, outermost first.
pub(crate) fn called_by_loop(mut frames: Vec<&Frame>) -> Option<Vec<&Frame>> {
    let python = frames.iter().rposition(|frame| frame.language == Language::Python);
    // uvloop's native code is also what a callback calls to write.
    let is_outside_callback = |at: usize, frame: &Frame| frame.language == Language::Python || Some(at) < python;
    let mut loops = frames.iter().enumerate().filter(|&(at, frame)| is_loop(frame) && is_outside_callback(at, frame));
    let callback = frames.split_off(loops.next_back()?.0 + 1);
    let first = callback.iter().find(|frame| frame.language == Language::Python);
    Some(if first.is_some_and(|frame| frame.file != "selectors.py") { callback } else { Vec::new() })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    OutsideLoop,
    Idle,
    Holding,
}

/// The wall samples of each thread, from its first in an event loop.
#[derive(Default)]
pub(super) struct Threads {
    roles: FxHashMap<StackId, Role>,
    samples: FxHashMap<u32, Vec<(Range<Time>, StackId)>>,
}

impl Threads {
    pub fn add(&mut self, stacks: &StackTable, span: &SampleSpan, during: Range<Time>) {
        if !matches!(span.measure, Measure::Wall(_)) {
            return;
        }
        let role = *self.roles.entry(span.stack).or_insert_with(|| match callback_frames(stacks, span.stack) {
            None => Role::OutsideLoop,
            Some(frames) if frames.is_empty() => Role::Idle,
            Some(_) => Role::Holding,
        });
        if role != Role::OutsideLoop {
            self.samples.entry(span.tid).or_default().push((during, span.stack));
        }
    }

    pub fn into_holds(
        self,
        recording: &Recording,
        process: &Process,
        stacks: &StackTable,
        window: &RangeInclusive<Time>,
    ) -> io::Result<FxHashMap<(u32, StackId), Hold>> {
        let mut holds = FxHashMap::<_, Hold>::default();
        for (&tid, samples) in &self.samples {
            for (during, stack) in samples.iter().filter(|(_, stack)| self.roles[stack] == Role::Holding) {
                holds.entry((tid, *stack)).or_default().ns += during.end - during.start;
            }
        }
        if holds.is_empty() {
            return Ok(holds);
        }
        for (tid, stall) in self.read_stalls(recording, process, window)? {
            for (stack, part) in self.divide(tid, &stall, stacks) {
                *holds.entry((tid, stack)).or_default() += part;
            }
        }
        Ok(holds)
    }

    /// Each gap between polls, and each long call outside those. A callback may be in an `epoll_wait` of its own, or in
    /// a call that never returns.
    fn read_stalls(
        &self,
        recording: &Recording,
        process: &Process,
        window: &RangeInclusive<Time>,
    ) -> io::Result<Vec<(u32, Range<Time>)>> {
        let mut stalls = Vec::new();
        recording.read_window(process, window.clone(), |batch| {
            for event in batch.events.iter().filter(|event| event.duration() >= MIN_POLL_GAP_NS) {
                let is_stall = matches!(batch.label(event).kind, Kind::PollGap | Kind::BlockingCall);
                if is_stall && self.is_mostly_held(event.tid, &(event.start..event.end)) {
                    stalls.push((event.tid, event.start.max(*window.start())..event.end.min(*window.end())));
                }
            }
            io::Result::Ok(())
        })?;
        stalls.sort_by_key(|(tid, stall)| (*tid, stall.start));
        stalls.dedup_by(|(tid, later), (earlier_tid, earlier)| tid == earlier_tid && later.start < earlier.end);
        Ok(stalls)
    }

    /// Each sample of the thread's loop within `during`, with its time there.
    fn within(&self, tid: u32, during: &Range<Time>) -> impl Iterator<Item = (StackId, u64)> {
        let all = self.samples.get(&tid).map_or(&[][..], Vec::as_slice);
        let later = &all[all.partition_point(|(span, _)| span.end <= during.start)..];
        let overlapping = later.iter().take_while(|(span, _)| span.start < during.end);
        overlapping.map(|(span, stack)| (*stack, span.end.min(during.end).saturating_sub(span.start.max(during.start))))
    }

    /// The loop's own poll is a long call too, and the sample from before it holds for its first moments.
    fn is_mostly_held(&self, tid: u32, during: &Range<Time>) -> bool {
        let time =
            |role| self.within(tid, during).filter(|(it, _)| self.roles[it] == role).map(|(_, ns)| ns).sum::<u64>();
        time(Role::Holding) > time(Role::Idle)
    }

    /// The parts of a stall. It counts for the function that has most of it, at the stack that has most of that.
    fn divide(&self, tid: u32, stall: &Range<Time>, stacks: &StackTable) -> Vec<(StackId, Hold)> {
        let (mut parts, mut length) = (FxHashMap::<StackId, u64>::default(), 0);
        for (stack, ns) in self.within(tid, stall) {
            length += ns;
            if self.roles[&stack] == Role::Holding {
                *parts.entry(stack).or_default() += ns;
            }
        }
        let function = |stack| {
            let own = code::own_frames(&callback_frames(stacks, stack).unwrap_or_default());
            own.last().map(|frame| (&frame.function, &frame.file))
        };
        let mut by_function = FxHashMap::<_, u64>::default();
        for (&stack, ns) in &parts {
            *by_function.entry(function(stack)).or_default() += ns;
        }
        let main =
            parts.iter().max_by_key(|&(&stack, ns)| (by_function[&function(stack)], ns, stack)).map(|(&it, _)| it);
        let scale = length as f64 / parts.values().sum::<u64>().max(1) as f64;
        let hold = |(&stack, &ns): (&StackId, &u64)| {
            let is_main = main == Some(stack) && length >= MIN_POLL_GAP_NS;
            let worst = if is_main { (length, stall.start) } else { (0, 0) };
            (stack, Hold { ns: 0, stalled_ns: (ns as f64 * scale) as u64, stalls: is_main.into(), worst })
        };
        parts.iter().map(hold).collect()
    }
}
