//! Pairs the beginning of each Python call with its end.

use std::ops::Range;
use std::rc::Rc;

use forkline_wire::python::Frame;
use forkline_wire::{self as wire, Decoded};

use super::spans::{Spans, Stretch};
use crate::assemble::assembler::Assembler;
use crate::assemble::labels::InternedLabel;
use crate::assemble::lane::LaneId;
use crate::assemble::open::{BoxedExtras, OpenEvent};
use crate::assemble::output::Output;
use crate::assemble::ranges::MAX_OPEN_RANGES;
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

impl Assembler {
    /// `since` runs from the lane's previous record to this one.
    #[inline(always)]
    pub(in crate::assemble) fn enter_python(&mut self, id: LaneId, record: &Decoded, since: Range<Time>) {
        let (lane, frame) = (&mut self.lanes[id.0], Frame(record.arg));
        let calls = &mut lane.python_calls;
        // A frame's memory is used again only when its call has ended.
        if calls.0.last().is_some_and(|call| call.frame == frame) {
            self.open_count -=
                calls.abandon_from(calls.0.len() - 1, since.start + 1, &mut self.spans, &mut self.output);
        }
        if self.open_count >= MAX_OPEN_RANGES {
            self.output.losses.over_limit += 1;
            return;
        }
        let (label, depth) = (self.labels.intern(Kind::PythonCall, record.label), calls.0.len() as u32);
        let span = (record.kind != wire::Kind::PythonCall).then(|| {
            (self.labels.intern(Kind::PythonSpan, record.label.twin()), record.kind == wire::Kind::PythonStart)
        });
        let open = OpenEvent { label, tid: lane.tid, start: since.end, depth, extras: BoxedExtras::default() };
        calls.0.push(Call { frame, open, span });
        self.open_count += 1;
    }

    /// A call that began before a fork or a window is not there to end. Calls inside the one that ends have lost their
    /// own ends, or belong to another greenlet.
    #[inline(always)]
    pub(in crate::assemble) fn leave_python(&mut self, id: LaneId, record: &Decoded, since: Range<Time>) {
        let calls = &mut self.lanes[id.0].python_calls;
        let Some(depth) = calls.0.iter().rposition(|call| call.frame == Frame(record.arg)) else { return };
        self.open_count -= 1 + calls.abandon_from(depth + 1, since.start + 1, &mut self.spans, &mut self.output);
        let end = if record.kind == wire::Kind::PythonYield { End::Yield } else { End::Return };
        calls.end_innermost(end, since.end, &mut self.spans, &mut self.output);
    }
}
