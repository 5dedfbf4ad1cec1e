//! Joins the running stretches of each generator or coroutine into its whole span.
//!
//! A generator may go on in another thread, and lanes are read in no particular order. So stretches wait here until
//! every earlier one must have come.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use forkline_wire::python::Frame;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::assemble::labels::InternedLabel;
use crate::assemble::open::{BoxedExtras, OpenEvent};
use crate::assemble::output::Output;
use crate::assemble::ranges::MAX_OPEN_RANGES;
use crate::model::Time;

/// While the drain lags, the older half of this many stretches waits no longer.
const MAX_WAITING: usize = 1 << 16;

pub(super) struct Stretch {
    pub frame: Frame,
    /// The label of the span.
    pub label: Rc<InternedLabel>,
    pub tid: u32,
    pub times: Range<Time>,
    pub is_first: bool,
    pub is_last: bool,
    /// Its end was never seen.
    pub is_cut: bool,
}

struct Span {
    open: OpenEvent,
    latest_end: Time,
    is_cut: bool,
}

impl Span {
    /// Python does not always report that it has dropped a generator which was not exhausted.
    fn end_with_latest_stretch(&self, output: &mut Output) {
        match self.is_cut {
            true => output.unfinished(&self.open, self.latest_end, None),
            false => output.range(&self.open, self.latest_end, None),
        }
    }
}

#[derive(Default)]
pub(in crate::assemble) struct Spans {
    waiting: Vec<Stretch>,
    /// The latest end among the stretches that had come when the last pass over the lanes ended.
    passed: Time,
    open: FxHashMap<Frame, Span>,
}

impl Spans {
    pub(super) fn add(&mut self, stretch: Stretch, output: &mut Output) {
        self.waiting.push(stretch);
        if self.waiting.len() == MAX_WAITING {
            self.join_until(self.waiting[MAX_WAITING / 2].times.end, output);
        }
    }

    /// A stretch is published before the next begins, so one whole pass after the later one's must have found it.
    /// Returns whether any had been waiting.
    pub fn end_pass(&mut self, output: &mut Output) -> bool {
        let Some(latest) = self.waiting.iter().map(|stretch| stretch.times.end).max() else { return false };
        let passed = std::mem::replace(&mut self.passed, latest);
        self.join_until(passed, output);
        true
    }

    /// Ends every span at the end of the program or of the recording. Returns whether there were any.
    pub fn end_all(&mut self, time: Time, output: &mut Output) -> bool {
        let had_any = !self.waiting.is_empty() || !self.open.is_empty();
        self.join_until(Time::MAX, output);
        for (frame, span) in self.open.drain().sorted_by_key(|(_, span)| span.open.start) {
            match frame.is_coroutine() {
                true => output.unfinished(&span.open, time.max(span.latest_end), None),
                false => span.end_with_latest_stretch(output),
            }
        }
        had_any
    }

    pub fn suspended_coroutines(&self) -> impl Iterator<Item = &OpenEvent> {
        self.open.iter().filter(|(frame, _)| frame.is_coroutine()).map(|(_, span)| &span.open)
    }

    fn join_until(&mut self, time: Time, output: &mut Output) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|stretch| stretch.times.end);
        for stretch in waiting.drain(..waiting.partition_point(|stretch| stretch.times.end <= time)) {
            self.join(stretch, output);
        }
        self.waiting = waiting;
    }

    fn join(&mut self, Stretch { frame, label, tid, times, is_first, is_last, is_cut }: Stretch, output: &mut Output) {
        let mut open = OpenEvent { label, tid, start: times.start, depth: 0, extras: BoxedExtras::default() };
        if let Entry::Occupied(known) = self.open.entry(frame) {
            let span = known.remove();
            if is_first || span.open.label.label.name != open.label.label.name {
                span.end_with_latest_stretch(output);
            } else {
                open = span.open;
            }
        }
        let span =
            Span { latest_end: times.end.max(open.start + 1), open, is_cut: is_cut || !is_last && self.is_full() };
        if is_last || self.is_full() {
            span.end_with_latest_stretch(output);
        } else {
            self.open.insert(frame, span);
        }
    }

    fn is_full(&self) -> bool {
        self.open.len() >= MAX_OPEN_RANGES
    }
}
