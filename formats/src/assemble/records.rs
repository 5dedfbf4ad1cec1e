//! What each kind of record does to a timeline.

use std::ops::Range;

use forkline_wire::hook::Frame;
use forkline_wire::{self as wire, Decoded, TimeSource};

use super::assembler::Assembler;
use super::lane::LaneId;
use super::leaf::Leaf;
use super::metadata::Metadata;
use super::open::{BoxedExtras, EndAttributes, OpenEvent};
use super::ranges::MAX_OPEN_RANGES;
use super::timebase::{Malformed, Timebase};
use crate::model::{Kind, Time, Value};

impl Assembler {
    /// Takes a lane's next records, in order. It is quicker than feeding them one by one, and has the same effect.
    pub fn feed_all<'a>(
        &mut self,
        lane: LaneId,
        records: &mut (impl Iterator<Item = &'a [u64]> + Clone),
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        // A local copy of the iterator stays in registers.
        let mut rest = records.clone();
        while let Some(words) = rest.next() {
            let mut after_pair = rest.clone();
            match after_pair.next().and_then(|next| Leaf::of(words, next)) {
                Some(leaf) if self.open_count < MAX_OPEN_RANGES => {
                    rest = after_pair;
                    self.take_leaves(lane, leaf, &mut rest, timebase)?;
                }
                _ => self.feed(lane, words, timebase)?,
            }
        }
        *records = rest;
        Ok(())
    }

    /// Takes a lane's next record.
    #[inline(always)]
    pub fn feed(&mut self, lane: LaneId, words: &[u64], timebase: &mut impl Timebase) -> Result<(), Malformed> {
        // Each of the commonest records gets its own inlined copy of `take`, with the match on its kind folded away.
        if let Some(push) = Decoded::parse_plain(wire::Kind::Push, words) {
            self.take(lane, push, timebase)
        } else if let Some(pop) = Decoded::parse_plain(wire::Kind::Pop, words) {
            self.take(lane, pop, timebase)
        } else if let Some(call) = Decoded::parse_plain(wire::Kind::HookedCall, words) {
            self.take(lane, call, timebase)
        } else if let Some(end) = Decoded::parse_plain(wire::Kind::Return, words) {
            self.take(lane, end, timebase)
        } else if let Some(call) = Decoded::parse_plain(wire::Kind::PythonCall, words) {
            self.take(lane, call, timebase)
        } else if let Some(end) = Decoded::parse_plain(wire::Kind::PythonReturn, words) {
            self.take(lane, end, timebase)
        } else {
            self.feed_unusual(lane, words, timebase)
        }
    }

    #[inline(never)]
    fn feed_unusual(&mut self, lane: LaneId, words: &[u64], timebase: &mut impl Timebase) -> Result<(), Malformed> {
        let record = Decoded::parse(words).ok_or(Malformed)?;
        if record.kind.is_gl_span() {
            self.dirty = true;
            let lane = &mut self.lanes[lane.0];
            return self.gl_spans.take(lane, &record, timebase, &mut self.open_count, &mut self.output);
        }
        if !record.kind.is_cuda() {
            return self.take(lane, record, timebase);
        }
        self.output.losses.cut += u64::from(record.cut);
        self.cuda.get_or_insert_default().take(&record, timebase, &mut self.output.losses)
    }

    #[inline(always)]
    fn take(&mut self, id: LaneId, record: Decoded, timebase: &mut impl Timebase) -> Result<(), Malformed> {
        let lane = &mut self.lanes[id.0];
        let previous_time = lane.last_time;
        let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?.max(previous_time + 1);
        lane.last_time = time;
        let tid = lane.tid;
        self.dirty = true;
        self.output.losses.cut += u64::from(record.cut);
        match record.kind {
            wire::Kind::Push | wire::Kind::Start if self.open_count >= MAX_OPEN_RANGES => {
                self.output.losses.over_limit += 1;
            }
            wire::Kind::Push => {
                let label = self.labels.intern(Kind::PushPop, record.label);
                let open = OpenEvent { label, tid, start: time, depth: record.arg, extras: BoxedExtras::of(&record) };
                lane.stacks.of(record.domain_handle).push(open);
                self.open_count += 1;
            }
            wire::Kind::Pop => {
                // A pop at another depth belongs to a push that was dropped, or that the parent made before the fork.
                let stack = lane.stacks.of(record.domain_handle);
                if let Some(open) = stack.last_mut().filter(|open| open.depth == record.arg) {
                    if let Some(attributes) = EndAttributes::of(&record) {
                        open.amend(attributes);
                    }
                    self.output.range(open, time, None);
                    stack.truncate(stack.len() - 1);
                    self.open_count -= 1;
                }
            }
            wire::Kind::HookedCall => self.enter_call(Kind::HookedCall, id, &record, previous_time..time),
            wire::Kind::GlCall => self.enter_call(Kind::GlCall, id, &record, previous_time..time),
            wire::Kind::Return => {
                self.open_count -= lane.calls.leave(Frame(record.arg), previous_time..time, &mut self.output);
            }
            wire::Kind::PythonCall | wire::Kind::PythonStart | wire::Kind::PythonResume => {
                self.enter_python(id, &record, previous_time..time);
            }
            wire::Kind::PythonYield | wire::Kind::PythonReturn => self.leave_python(id, &record, previous_time..time),
            wire::Kind::Unwind => {
                while let Some(open) = lane.stacks.of(record.domain_handle).pop_if(|open| open.depth >= record.arg) {
                    self.open_count -= 1;
                    self.output.unfinished(&open, previous_time + 1, None);
                }
            }
            _ => self.take_other(&record, tid, previous_time..time, timebase)?,
        }
        Ok(())
    }

    /// Opens a call that the next `Return` at the same frame ends. `since` runs from the lane's previous record to this
    /// one.
    #[inline(always)]
    fn enter_call(&mut self, kind: Kind, id: LaneId, record: &Decoded, since: Range<Time>) {
        let (lane, frame) = (&mut self.lanes[id.0], Frame(record.arg));
        self.open_count -= lane.calls.unwind_for_call(frame, since.start + 1, &mut self.output);
        if self.open_count < MAX_OPEN_RANGES {
            lane.calls.enter(frame, self.labels.intern(kind, record.label), lane.tid, since.end);
            self.open_count += 1;
        } else {
            self.output.losses.over_limit += 1;
        }
    }

    /// Takes a record that needs none of its lane's stacks. `since` runs from the lane's previous record to this one.
    fn take_other(
        &mut self,
        record: &Decoded,
        tid: u32,
        since: Range<Time>,
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        let time = since.end;
        let mut open = |kind, start| {
            let label = self.labels.intern(kind, record.label);
            OpenEvent { label, tid, start, depth: 0, extras: BoxedExtras::of(record) }
        };
        match record.kind {
            wire::Kind::Start => {
                let opened =
                    self.started.start(record.id.ok_or(Malformed)?, open(Kind::StartEnd, time), &mut self.output);
                self.open_count += usize::from(opened);
            }
            wire::Kind::End => {
                let closed = self.started.end(
                    record.id.ok_or(Malformed)?,
                    tid,
                    time,
                    EndAttributes::of(record),
                    &mut self.output,
                );
                self.open_count -= usize::from(closed);
            }
            wire::Kind::Mark => self.output.range(&open(Kind::Mark, time), time, None),
            wire::Kind::Counter => {
                let source = TimeSource::from_number(record.arg.into()).ok_or(Malformed)?;
                let own_time = record.id.map(|stamp| timebase.convert(source, stamp));
                self.output.losses.skewed += u64::from(own_time == Some(None));
                let time = own_time.flatten().unwrap_or(time);
                self.output.range(&open(Kind::Counter, time), time, None);
            }
            wire::Kind::Stall => {
                let began = record.id.and_then(|tick| timebase.convert(TimeSource::Ticks, tick)).ok_or(Malformed)?;
                let start = began.clamp(since.start + 1, time);
                self.output.losses.stalled_ns += time - start;
                self.output.range(&open(Kind::Stall, start), time, None);
            }
            wire::Kind::DomainCreate => self.output.range(&open(Kind::DomainCreate, time), time, None),
            wire::Kind::DomainDestroy => self.output.range(&open(Kind::DomainDestroy, time), time, None),
            wire::Kind::StrayPop => self.output.losses.stray_pops += 1,
            wire::Kind::Unsupported => self.output.losses.unsupported += u64::from(record.arg),
            wire::Kind::OpenLane => {}
            wire::Kind::BlockingCall => {
                let start = record.id.and_then(|tick| timebase.convert(TimeSource::Ticks, tick)).ok_or(Malformed)?;
                let call =
                    self.blocking_labels.call(record.arg, tid, start.min(time - 1), record.value.map(Value::from));
                let call = call.ok_or(Malformed)?;
                let wait = self.waits.detail(record, call.start..time, timebase).ok_or(Malformed)?;
                self.output.range_with_detail(&call, time, wait);
            }
            wire::Kind::PollGap => {
                let mut convert = |tick: Option<u64>| timebase.convert(TimeSource::Ticks, tick?);
                // A forked child's first gap may be older than the clock.
                if let Some((start, end)) = convert(record.id).zip(convert(record.value.map(|value| value.bits))) {
                    let gap = OpenEvent { extras: BoxedExtras::default(), ..open(Kind::PollGap, start) };
                    self.output.range(&gap, end.max(start), None);
                }
            }
            wire::Kind::OutOfSites => self.output.losses.out_of_sites += 1,
            wire::Kind::OutOfThunks => self.output.losses.out_of_thunks = true,
            _ => self.metadata.push(Metadata::of(record, time).ok_or(Malformed)?),
        }
        Ok(())
    }
}
