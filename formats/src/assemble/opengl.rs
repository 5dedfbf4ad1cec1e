//! OpenGL frames and debug groups.
//!
//! A context may move between threads, and lanes are read in no particular order. So a group's push, its pop and its
//! time on the GPU may arrive in any order, and are matched by number.

use std::collections::BTreeMap;
use std::rc::Rc;

use forkline_wire::opengl::{Timing, words};
use forkline_wire::{self as wire, Decoded, TimeSource};
use rustc_hash::FxHashMap;

use super::labels::InternedLabel;
use super::lane::Lane;
use super::open::OpenEvent;
use super::output::Output;
use super::ranges::{MAX_OPEN_RANGES, StartedRanges};
use super::timebase::{Malformed, Timebase};
use crate::model::{Kind, Label, Time, Value, text};

/// Several times as many groups as one context can have outstanding.
const MAX_UNMATCHED: usize = 1 << 14;
const MAX_LABELS: usize = 1 << 10;
const FRAME_NAME: &str = "frame";

struct GpuTime {
    tid: u32,
    start: Time,
    end: Time,
}

/// A group on the GPU has its name from its push and its time from a later query. This is whichever came first.
enum GpuGroupPart {
    Name { label: Rc<InternedLabel>, depth: u32 },
    Time(GpuTime),
}

#[derive(Default)]
pub(super) struct GlSpans {
    pub groups: StartedRanges,
    /// The parts that await their other part, by group number, so the first is the oldest.
    unmatched: BTreeMap<u64, GpuGroupPart>,
    labels: FxHashMap<Label, Rc<InternedLabel>>,
    /// GPU times that were announced, less those that came.
    awaited: i64,
}

impl GlSpans {
    fn label(&mut self, kind: Kind, context: u32, name: &str) -> Rc<InternedLabel> {
        if self.labels.len() >= MAX_LABELS {
            self.labels.clear();
        }
        let entry = self.labels.entry(Label::of_gl_span(kind, context, name.to_owned()));
        entry.or_insert_with_key(|label| InternedLabel::new(label.clone())).clone()
    }

    /// Counts a frame or a group as awaiting its GPU time, or as having none.
    fn count_timing(&mut self, timing: u64, output: &mut Output) -> Result<Timing, Malformed> {
        let timing = Timing::from_number(timing).ok_or(Malformed)?;
        match timing {
            Timing::Queued => self.awaited += 1,
            Timing::NoTimer => output.losses.gl_untimed.no_timer += 1,
            Timing::QueueFull => output.losses.gl_untimed.queue_full += 1,
        }
        Ok(timing)
    }

    fn join(&mut self, number: u64, part: GpuGroupPart, output: &mut Output) {
        match (self.unmatched.remove(&number), part) {
            (Some(GpuGroupPart::Name { label, depth }), GpuGroupPart::Time(time))
            | (Some(GpuGroupPart::Time(time)), GpuGroupPart::Name { label, depth }) => {
                output.range(&span(label, number, time.tid, time.start, depth), time.end, None);
            }
            (_, part) => {
                self.unmatched.insert(number, part);
                if self.unmatched.len() > MAX_UNMATCHED {
                    self.unmatched.pop_first();
                }
            }
        }
    }

    /// Takes a record about a frame or a group. `open_count` is the process's count of open ranges.
    pub fn take(
        &mut self,
        lane: &mut Lane,
        record: &Decoded,
        timebase: &mut impl Timebase,
        open_count: &mut usize,
        output: &mut Output,
    ) -> Result<(), Malformed> {
        let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?.max(lane.last_time + 1);
        let (tid, context, number) = (lane.tid, record.arg, record.id.ok_or(Malformed)?);
        lane.last_time = time;
        output.losses.cut += u64::from(record.cut);
        match record.kind {
            wire::Kind::GlSwap => {
                let [began, timing] = words(record.fields).ok_or(Malformed)?;
                let began = timebase.convert(TimeSource::Ticks, began).ok_or(Malformed)?;
                let start = began.clamp(lane.last_swap + 1, time);
                lane.last_swap = time.max(start + 1);
                lane.last_time = lane.last_swap;
                self.count_timing(timing, output)?;
                let label = self.label(Kind::GlFrame, context, FRAME_NAME);
                output.range(&span(label, number, tid, start, 0), lane.last_swap, None);
            }
            wire::Kind::GlPush if *open_count >= MAX_OPEN_RANGES => output.losses.over_limit += 1,
            wire::Kind::GlPush => {
                let [depth] = words(record.fields).ok_or(Malformed)?;
                let (depth, name) = (u32::from(depth as u8), text::from_wire(record.label.text()));
                let [on_cpu, label] = [Kind::GlGroup, Kind::GlGpuGroup].map(|kind| self.label(kind, context, &name));
                *open_count += usize::from(self.groups.start(number, span(on_cpu, number, tid, time, depth), output));
                self.join(number, GpuGroupPart::Name { label, depth }, output);
            }
            wire::Kind::GlPop => {
                let [timing] = words(record.fields).ok_or(Malformed)?;
                if self.count_timing(timing, output)? != Timing::Queued {
                    self.unmatched.remove(&number);
                }
                *open_count -= usize::from(self.groups.end(number, tid, time, None, output));
            }
            wire::Kind::GlSkew => {
                let [skew_ns] = words(record.fields).ok_or(Malformed)?;
                self.awaited -= 1;
                output.losses.skewed += 1;
                output.losses.max_skew_ns = output.losses.max_skew_ns.max(skew_ns);
            }
            _ => {
                let stamps = words(record.fields).ok_or(Malformed)?;
                self.awaited -= 1;
                match stamps.map(|stamp| timebase.convert(TimeSource::Monotonic, stamp)) {
                    [Some(start), Some(end)] if start >= end => return Err(Malformed),
                    [Some(start), Some(end)] if record.kind == wire::Kind::GlGpuFrame => {
                        let label = self.label(Kind::GlGpuFrame, context, FRAME_NAME);
                        output.range(&span(label, number, tid, start, 0), end, None);
                    }
                    [Some(start), Some(end)] => {
                        self.join(number, GpuGroupPart::Time(GpuTime { tid, start, end }), output)
                    }
                    _ => output.losses.skewed += 1,
                }
            }
        }
        Ok(())
    }

    /// Ends the open groups as unfinished, and returns how many they were. GPU times that never came count as unread.
    pub fn end_all(&mut self, time: Time, output: &mut Output) -> usize {
        let Self { groups, awaited, .. } = std::mem::take(self);
        output.losses.gl_untimed.unread += awaited.max(0) as u64;
        let open_groups = groups.oldest_first();
        for &(number, open) in open_groups.iter().rev() {
            output.unfinished(open, time, Some(number));
        }
        open_groups.len()
    }
}

fn span(label: Rc<InternedLabel>, number: u64, tid: u32, start: Time, depth: u32) -> OpenEvent {
    OpenEvent { label, tid, start, depth, extras: Value::U64(number).into() }
}
