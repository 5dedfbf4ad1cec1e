//! OpenGL frames and debug groups.
//!
//! A context may move between threads, and lanes are read in no particular order. So a group's push, its pop and its
//! time on the GPU may arrive in any order, and are matched by number.

use std::collections::BTreeMap;
use std::rc::Rc;

use forkline_wire::opengl::{Timing, words};
use forkline_wire::{self as wire, Decoded, TimeSource};
use rustc_hash::FxHashMap;

use super::labels::Interned;
use super::open::Open;
use super::output::Output;
use super::ranges::Started;
use super::{Assembler, LaneId, MAX_OPEN_RANGES, Malformed, Timebase};
use crate::{Kind, Label, Time, Value, text};

/// Several times what one context can have outstanding.
const MAX_HALVES: usize = 1 << 14;
const MAX_LABELS: usize = 1 << 10;
const FRAME_NAME: &str = "frame";

struct GpuTime {
    tid: u32,
    start: Time,
    end: Time,
}

/// The part of a group on the GPU that has come first.
enum Half {
    Name { label: Rc<Interned>, depth: u32 },
    Time(GpuTime),
}

#[derive(Default)]
pub(super) struct GlSpans {
    pub groups: Started,
    /// By number, so the first is the oldest.
    halves: BTreeMap<u64, Half>,
    labels: FxHashMap<Label, Rc<Interned>>,
    /// GPU times that were announced, less those that came.
    awaited: i64,
}

impl GlSpans {
    fn label(&mut self, kind: Kind, context: u32, name: &str) -> Rc<Interned> {
        if self.labels.len() >= MAX_LABELS {
            self.labels.clear();
        }
        let entry = self.labels.entry(Label::of_gl_span(kind, context, name.to_owned()));
        entry.or_insert_with_key(|label| Interned::single(label.clone())).clone()
    }

    fn expect(&mut self, timing: u64, output: &mut Output) -> Result<Timing, Malformed> {
        let timing = Timing::from_number(timing).ok_or(Malformed)?;
        match timing {
            Timing::Queued => self.awaited += 1,
            Timing::NoTimer => output.tally.gl_untimed.no_timer += 1,
            Timing::QueueFull => output.tally.gl_untimed.queue_full += 1,
        }
        Ok(timing)
    }

    fn join(&mut self, number: u64, half: Half, output: &mut Output) {
        match (self.halves.remove(&number), half) {
            (Some(Half::Name { label, depth }), Half::Time(time))
            | (Some(Half::Time(time)), Half::Name { label, depth }) => {
                output.range(&span(label, number, time.tid, time.start, depth), time.end, None);
            }
            (_, half) => {
                self.halves.insert(number, half);
                if self.halves.len() > MAX_HALVES {
                    self.halves.pop_first();
                }
            }
        }
    }
}

fn span(label: Rc<Interned>, number: u64, tid: u32, start: Time, depth: u32) -> Open {
    Open { label, tid, start, depth, attachments: Value::U64(number).into() }
}

impl Assembler {
    pub(super) fn take_gl_span(
        &mut self,
        lane: LaneId,
        record: &Decoded,
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        let (lane, spans, output) = (&mut self.lanes[lane.0], &mut self.gl_spans, &mut self.output);
        let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?.max(lane.last_time + 1);
        let (tid, context, number) = (lane.tid, record.arg, record.id.ok_or(Malformed)?);
        (lane.last_time, self.dirty) = (time, true);
        output.tally.cut += u64::from(record.cut);
        match record.kind {
            wire::Kind::GlSwap => {
                let [began, timing] = words(record.fields).ok_or(Malformed)?;
                let began = timebase.convert(TimeSource::Ticks, began).ok_or(Malformed)?;
                let start = began.clamp(lane.last_swap + 1, time);
                lane.last_swap = time.max(start + 1);
                lane.last_time = lane.last_swap;
                spans.expect(timing, output)?;
                let label = spans.label(Kind::GlFrame, context, FRAME_NAME);
                output.range(&span(label, number, tid, start, 0), lane.last_swap, None);
            }
            wire::Kind::GlPush if self.open_count >= MAX_OPEN_RANGES => output.tally.over_limit += 1,
            wire::Kind::GlPush => {
                let [depth] = words(record.fields).ok_or(Malformed)?;
                let (depth, name) = (u32::from(depth as u8), text::from_wire(record.label.text()));
                let [on_cpu, label] = [Kind::GlGroup, Kind::GlGpuGroup].map(|kind| spans.label(kind, context, &name));
                self.open_count +=
                    usize::from(spans.groups.start(number, span(on_cpu, number, tid, time, depth), output));
                spans.join(number, Half::Name { label, depth }, output);
            }
            wire::Kind::GlPop => {
                let [timing] = words(record.fields).ok_or(Malformed)?;
                if spans.expect(timing, output)? != Timing::Queued {
                    spans.halves.remove(&number);
                }
                self.open_count -= usize::from(spans.groups.end(number, tid, time, None, output));
            }
            wire::Kind::GlSkew => {
                let [skew_ns] = words(record.fields).ok_or(Malformed)?;
                spans.awaited -= 1;
                output.tally.skewed += 1;
                output.tally.max_skew_ns = output.tally.max_skew_ns.max(skew_ns);
            }
            _ => {
                let stamps = words(record.fields).ok_or(Malformed)?;
                spans.awaited -= 1;
                match stamps.map(|stamp| timebase.convert(TimeSource::Monotonic, stamp)) {
                    [Some(start), Some(end)] if start >= end => return Err(Malformed),
                    [Some(start), Some(end)] if record.kind == wire::Kind::GlGpuFrame => {
                        let label = spans.label(Kind::GlGpuFrame, context, FRAME_NAME);
                        output.range(&span(label, number, tid, start, 0), end, None);
                    }
                    [Some(start), Some(end)] => spans.join(number, Half::Time(GpuTime { tid, start, end }), output),
                    _ => output.tally.skewed += 1,
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_gl_spans(&mut self, time: Time) {
        let spans = std::mem::take(&mut self.gl_spans);
        self.output.tally.gl_untimed.unread += spans.awaited.max(0) as u64;
        for (number, open) in spans.groups.oldest_first().into_iter().rev() {
            self.output.unfinished(open, time, Some(number));
            self.open_count -= 1;
            self.dirty = true;
        }
    }
}
