//! The fast path for a leaf: a range or call with nothing inside it. Most are leaves, and need never go on a stack.
//!
//! The highest event rates come from a loop around one leaf, whose records differ only in their times.

use forkline_wire::hook::Frame;
use forkline_wire::{self as wire, Decoded, RawLabel, TimeSource, tick_if_repeat};

use super::assembler::Assembler;
use super::lane::LaneId;
use super::open::{BoxedExtras, OpenEvent};
use super::timebase::{Malformed, Timebase};
use crate::file::{MAX_REPEATS, Span};
use crate::model::{Kind, Time};

pub(super) struct Leaf<'a> {
    is_call: bool,
    /// A range's depth, or a call's frame.
    arg: u32,
    label: RawLabel<'a>,
    records: [&'a [u64]; 2],
    ticks: [u64; 2],
}

impl<'a> Leaf<'a> {
    /// Returns `None` unless the second record does nothing but end the first.
    #[inline(always)]
    pub fn of(first: &'a [u64], second: &'a [u64]) -> Option<Self> {
        let leaf = |is_call, start: Decoded<'a>, end: Decoded| Self {
            is_call,
            arg: start.arg,
            label: start.label,
            records: [first, second],
            ticks: [start.tick, end.tick],
        };
        if let Some(push) = Decoded::parse_plain(wire::Kind::Push, first) {
            let pop = Decoded::parse_plain(wire::Kind::Pop, second)?;
            let is_its_pop = (pop.arg, pop.domain_handle) == (push.arg, push.domain_handle);
            (is_its_pop && pop.label.text().bytes.is_empty()).then_some(leaf(false, push, pop))
        } else {
            let call = Decoded::parse_plain(wire::Kind::HookedCall, first)?;
            let end = Decoded::parse_plain(wire::Kind::Return, second)?;
            Frame(call.arg).is_at(Frame(end.arg)).then_some(leaf(true, call, end))
        }
    }
}

/// If the next two records repeat `first` and `second`, consumes them and returns their ticks.
#[inline(always)]
fn take_repeat<'a>(
    [first, second]: [&[u64]; 2],
    rest: &mut (impl Iterator<Item = &'a [u64]> + Clone),
) -> Option<[u64; 2]> {
    let mut later = rest.clone();
    let ticks = [tick_if_repeat(later.next()?, first)?, tick_if_repeat(later.next()?, second)?];
    *rest = later;
    Some(ticks)
}

#[inline(always)]
fn span_after(previous: Time, ticks: [u64; 2], timebase: &mut impl Timebase) -> Result<Span, Malformed> {
    let start = timebase.convert(TimeSource::Ticks, ticks[0]).ok_or(Malformed)?.max(previous + 1);
    Ok([start, timebase.convert(TimeSource::Ticks, ticks[1]).ok_or(Malformed)?.max(start + 1)])
}

impl Assembler {
    /// Has the same effect as feeding the leaf's two records, and those at the start of `rest` that repeat them.
    #[inline(always)]
    pub(super) fn take_leaves<'a>(
        &mut self,
        id: LaneId,
        leaf: Leaf,
        rest: &mut (impl Iterator<Item = &'a [u64]> + Clone),
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        let lane = &mut self.lanes[id.0];
        let [start, end] = span_after(lane.last_time, leaf.ticks, timebase)?;
        let (kind, depth) = if leaf.is_call {
            self.open_count -= lane.calls.unwind_for_call(Frame(leaf.arg), lane.last_time + 1, &mut self.output);
            (Kind::HookedCall, lane.calls.hooked() as u32)
        } else {
            (Kind::PushPop, leaf.arg)
        };
        (lane.last_time, self.dirty) = (end, true);
        let label = self.labels.intern(kind, leaf.label);
        let open = OpenEvent { label, tid: lane.tid, start, depth, extras: BoxedExtras::default() };
        self.output.range(&open, end, None);
        if take_repeat(leaf.records, &mut rest.clone()).is_some() {
            *rest = self.take_repeats(id, leaf.records, &open, rest.clone(), timebase)?;
        }
        Ok(())
    }

    /// Writes the repeats of `first`, which has just been written. Returns the records that are left, which may start
    /// with more repeats.
    #[inline(never)]
    fn take_repeats<'a, I: Iterator<Item = &'a [u64]> + Clone>(
        &mut self,
        lane: LaneId,
        records: [&[u64]; 2],
        first: &OpenEvent,
        mut rest: I,
        timebase: &mut impl Timebase,
    ) -> Result<I, Malformed> {
        let (mut spans, mut count, mut last_time) = ([[0; 2]; MAX_REPEATS], 0, self.lanes[lane.0].last_time);
        let (room, mut outcome) = (self.output.room_for_repeats(first), Ok(()));
        while count < room
            && let Some(ticks) = take_repeat(records, &mut rest)
        {
            let Ok(span) = span_after(last_time, ticks, timebase) else {
                outcome = Err(Malformed);
                break;
            };
            (spans[count], last_time) = (span, span[1]);
            count += 1;
        }
        self.lanes[lane.0].last_time = last_time;
        self.output.repeats(first, &spans[..count]);
        outcome.map(|()| rest)
    }
}
