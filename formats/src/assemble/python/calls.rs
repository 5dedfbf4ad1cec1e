//! Pairs the beginning of each Python call with its end.

use std::ops::Range;
use std::rc::Rc;

use forkline_wire::python::Frame;
use forkline_wire::{self as wire, Decoded};

use super::spans::{Spans, Stretch};
use crate::assemble::labels::{InternedLabel, Labels};
use crate::assemble::open::{BoxedExtras, OpenEvent};
use crate::assemble::output::Output;
use crate::model::{Kind, Time};

struct Call {
    frame: Frame,
    open: OpenEvent,
    /// For a generator or a coroutine: the label of its span, and whether it is known to run for the first time.
    span: Option<(Rc<InternedLabel>, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Return,
    Yield,
    Unseen,
}

/// One thread's Python calls that have yet to return.
#[derive(Default)]
pub(in crate::assemble) struct PythonCalls(Vec<Call>);

impl PythonCalls {
    pub fn outermost_first(&self) -> impl Iterator<Item = &OpenEvent> {
        self.0.iter().map(|call| &call.open)
    }

    /// A frame's memory is used again only when its call has ended. Returns how many calls that ends.
    #[inline(always)]
    pub fn unwind_for_call(&mut self, frame: Frame, time: Time, spans: &mut Spans, output: &mut Output) -> usize {
        match self.0.last() {
            Some(call) if call.frame == frame => self.abandon_from(self.0.len() - 1, time, spans, output),
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, record: &Decoded, labels: &mut Labels, tid: u32, start: Time) {
        let (label, depth) = (labels.intern(Kind::PythonCall, record.label), self.0.len() as u32);
        let span = (record.kind != wire::Kind::PythonCall)
            .then(|| (labels.intern(Kind::PythonSpan, record.label.twin()), record.kind == wire::Kind::PythonStart));
        let open = OpenEvent { label, tid, start, depth, extras: BoxedExtras::default() };
        self.0.push(Call { frame: Frame(record.arg), open, span });
    }

    /// Returns how many calls have ended. One that began before a fork or a window is not there to end. Calls inside
    /// the one that ends have lost their own ends, or belong to another greenlet.
    #[inline(always)]
    pub fn leave(&mut self, record: &Decoded, since: Range<Time>, spans: &mut Spans, output: &mut Output) -> usize {
        let Some(depth) = self.0.iter().rposition(|call| call.frame == Frame(record.arg)) else { return 0 };
        let inner = self.abandon_from(depth + 1, since.start + 1, spans, output);
        let end = if record.kind == wire::Kind::PythonYield { End::Yield } else { End::Return };
        self.end_innermost(end, since.end, spans, output);
        inner + 1
    }

    /// Ends all but the outermost `depth` calls as unfinished. Returns how many that were.
    pub fn abandon_from(&mut self, depth: usize, time: Time, spans: &mut Spans, output: &mut Output) -> usize {
        let count = self.0.len() - depth;
        for _ in 0..count {
            self.end_innermost(End::Unseen, time, spans, output);
        }
        count
    }

    #[inline(always)]
    fn end_innermost(&mut self, end: End, time: Time, spans: &mut Spans, output: &mut Output) {
        let Some(Call { frame, open, span }) = self.0.pop() else { return };
        match end {
            End::Unseen => output.unfinished(&open, time, None),
            End::Return | End::Yield => output.range(&open, time, None),
        }
        if let Some((label, is_first)) = span {
            let (times, is_last, is_cut) = (open.start..time, end == End::Return, end == End::Unseen);
            spans.add(Stretch { frame, label, tid: open.tid, times, is_first, is_last, is_cut }, output);
        }
    }
}
