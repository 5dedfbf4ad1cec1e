//! When each thread of a process was queued or blocked.

use rustc_hash::FxHashMap;

use super::intervals::Intervals;
use crate::analysis::diff::item::Amount;
use crate::file::Recording;
use crate::model::{
    Frame, Language, Measure, ObjectKind, Process, SampleSpan, StackTable, ThreadState, Time, WaitObject,
};

#[derive(Clone, Default)]
pub(super) struct ThreadStates {
    pub queued: Intervals,
    /// In a sleep, which only the clock ends.
    pub sleeping: Intervals,
    /// In any other wait.
    pub waiting: Intervals,
    is_sampled: bool,
}

#[derive(Default)]
pub(super) struct States {
    threads: FxHashMap<u32, ThreadStates>,
    resolution: Time,
    /// The time that wall samples found on a CPU.
    pub running: Amount,
    /// The CPU time that has native samples.
    pub native_ns: f64,
    pub has_any: bool,
    pub has_native_stacks: bool,
}

impl States {
    pub fn new(recording: &Recording, process: &Process) -> Self {
        let length = recording.end_of(process) - process.birth.time;
        let mut states = Self { resolution: Intervals::resolution(length, process.threads.len()), ..Self::default() };
        // Until a thread has samples, the scheduler's count is spread over its life.
        for thread in process.threads.iter().filter(|_| process.events > 0) {
            if let Some(times) = thread.times {
                let queued = &mut states.threads.entry(thread.tid).or_default().queued;
                queued.add(thread.start, recording.end_of_thread(process, thread), times.queued_ns as f64, 0);
            }
        }
        states
    }

    pub fn add(&mut self, stacks: &StackTable, span: &SampleSpan) {
        let ns = (span.end - span.start) as f64;
        let innermost = stacks.walk(span.stack).next().map(|it| stacks.frame(it));
        self.has_any = true;
        self.has_native_stacks |= innermost.is_some_and(|frame| frame.language == Language::Native);
        let state = match span.measure {
            Measure::Wall(state) => state,
            Measure::Cpu(ns) if innermost.is_some_and(|frame| frame.function != Frame::NOT_SAMPLED) => {
                self.native_ns += ns as f64;
                return;
            }
            _ => return,
        };
        let thread = self.threads.entry(span.tid).or_default();
        if !thread.is_sampled {
            *thread = ThreadStates { is_sampled: true, ..ThreadStates::default() };
        }
        let intervals = match state {
            ThreadState::OnCpu => {
                self.running += Amount::of_cpu(ns);
                return;
            }
            ThreadState::Queued => &mut thread.queued,
            _ if is_sleep(span) => &mut thread.sleeping,
            _ => &mut thread.waiting,
        };
        intervals.add(span.start, span.end, ns, self.resolution);
    }

    pub fn of(&self, tid: u32) -> Option<&ThreadStates> {
        self.threads.get(&tid)
    }
}

pub(super) fn is_sleep(span: &SampleSpan) -> bool {
    let is_timer = |object: &WaitObject| object.kind == ObjectKind::Timer;
    span.blocked.as_ref().is_some_and(|blocked| blocked.is_timed && blocked.objects.iter().all(is_timer))
}
