//! A short cut for a range or call with nothing inside it. Most are such, and they need never be put on a stack.

use forkline_wire::hook::Frame;
use forkline_wire::{self as wire, Decoded, RawLabel, TimeSource};

use super::output::Attachments;
use super::ranges::Open;
use super::{Assembler, LaneId, Malformed, Timebase};
use crate::Kind;

pub(super) struct Leaf<'a> {
    is_call: bool,
    /// A range's depth, or a call's frame.
    arg: u32,
    label: RawLabel<'a>,
    start_tick: u64,
    end_tick: u64,
}

impl<'a> Leaf<'a> {
    /// Returns `None` unless the second record does nothing but end the first.
    #[inline(always)]
    pub fn of(first: &'a [u64], second: &[u64]) -> Option<Self> {
        if let Some(push) = Decoded::parse_plain(wire::Kind::Push, first) {
            let pop = Decoded::parse_plain(wire::Kind::Pop, second)?;
            let is_its = (pop.arg, pop.domain_handle) == (push.arg, push.domain_handle);
            (is_its && pop.label.text().bytes.is_empty()).then_some(Self::new(false, &push, pop.tick))
        } else {
            let call = Decoded::parse_plain(wire::Kind::HookedCall, first)?;
            let end = Decoded::parse_plain(wire::Kind::Return, second)?;
            Frame(call.arg).is_at(Frame(end.arg)).then_some(Self::new(true, &call, end.tick))
        }
    }

    #[inline(always)]
    fn new(is_call: bool, first: &Decoded<'a>, end_tick: u64) -> Self {
        Self { is_call, arg: first.arg, label: first.label, start_tick: first.tick, end_tick }
    }
}

impl Assembler {
    /// Has the same effect as feeding its two records.
    #[inline(always)]
    pub(super) fn take_leaf(
        &mut self,
        lane: LaneId,
        leaf: Leaf,
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        let lane = &mut self.lanes[lane.0];
        let earliest = lane.last_time + 1;
        let start = timebase.convert(TimeSource::Ticks, leaf.start_tick).ok_or(Malformed)?.max(earliest);
        let end = timebase.convert(TimeSource::Ticks, leaf.end_tick).ok_or(Malformed)?.max(start + 1);
        (lane.last_time, self.dirty) = (end, true);
        let (kind, depth) = if leaf.is_call {
            self.open_count -= lane.calls.unwind_for_call(Frame(leaf.arg), earliest, &mut self.output);
            (Kind::HookedCall, lane.calls.hooked() as u32)
        } else {
            (Kind::PushPop, leaf.arg)
        };
        let label = self.labels.intern(kind, leaf.label);
        self.output.range(&Open { label, tid: lane.tid, start, depth, attachments: Attachments::default() }, end, None);
        Ok(())
    }
}
