//! CUDA activity. It arrives in batches, well after the fact, from one thread on behalf of them all.
//!
//! GPU times come from another clock, and CUPTI's conversion can be off by microseconds. So work waits here for the
//! call that launched it, which usually follows, and is moved if it would start before that.

mod activity;
mod devices;
mod names;

use std::rc::Rc;

use forkline_wire::cuda::{MAX_NAMES, News};
use forkline_wire::{self as wire, Decoded, TimeSource};

use self::activity::Parsed;
use self::devices::Devices;
use self::names::Names;
use super::labels::Interned;
use super::open::{Attachments, Open};
use super::output::Output;
use super::{Malformed, Timebase};
use crate::cuda::{Cause, Cuda, Device, Gap, GpuWork, NONE};
use crate::process::Tally;
use crate::{Time, Value, text};

/// Work that was launched more calls ago than this is in no danger of starting too soon.
const REMEMBERED_CALLS: usize = 1 << 14;
/// A launch that is not in its work's batch is in the next.
const BATCHES_TO_WAIT: u64 = 2;
const MAX_WAITING: usize = 1 << 14;
const MAX_GAPS: usize = 16;
const MAX_NEWS_CHARS: usize = 1024;

struct Row {
    open: Open,
    end: Time,
    correlation: u32,
}

/// Whether CUPTI is at work in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CudaTracing {
    Absent,
    /// It may hold something that has not been sent.
    On,
    /// It will come on when the gate is open.
    Paused,
}

/// What an exec starts afresh.
#[derive(Default)]
struct Program {
    names: Names,
    devices: Devices,
    /// The time of the last flush, while CUPTI may hold something later.
    unsaved_since: Option<Time>,
    is_paused: bool,
    /// Added to CUPTI's correlation ids, so that they do not repeat those of an earlier program.
    correlation_base: u32,
}

#[derive(Default)]
pub(super) struct CudaAssembler {
    pub facts: Cuda,
    program: Program,
    highest_correlation: u32,
    /// Correlation ids and the starts of their calls, each in the slot that its id gives.
    launches: Vec<(u32, Time)>,
    /// Their threads' ids are still those of the target's PID namespace.
    calls: Vec<Row>,
    /// With the batch in which each came.
    waiting: Vec<(Row, GpuWork, u64)>,
    batch: u64,
}

impl CudaAssembler {
    pub fn take(&mut self, record: &Decoded, timebase: &mut impl Timebase, tally: &mut Tally) -> Result<(), Malformed> {
        let text = || text::from_wire(record.label.text());
        match record.kind {
            wire::Kind::CudaNews => {
                let news = News::from_number(record.arg.into()).ok_or(Malformed)?;
                let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?;
                let text = text::shorten(&text(), MAX_NEWS_CHARS).into_owned();
                self.hear(news, time, record.id.unwrap_or(0), text, tally);
            }
            _ if record.arg >= MAX_NAMES => return Err(Malformed),
            wire::Kind::CudaSymbol => self.program.names.define(record.arg, text()),
            wire::Kind::CudaDemangled => self.program.names.set_demangled(record.arg, text()),
            _ => {
                let parsed = activity::parse(record.fields).ok_or(Malformed)?;
                if let Err(fault) = self.take_activity(parsed, record.arg, timebase) {
                    tally.untimed += 1;
                    tally.skewed += u64::from(fault == TimeFault::OutsideRecording);
                }
            }
        }
        Ok(())
    }

    fn hear(&mut self, news: News, time: Time, number: u64, text: String, tally: &mut Tally) {
        let Program { unsaved_since, is_paused, .. } = &mut self.program;
        *is_paused = news == News::Paused || (*is_paused && news == News::FlushedAll);
        match news {
            News::Started => {
                (self.facts.cupti, self.facts.cupti_version, *unsaved_since) = (text, number as u32, Some(time));
            }
            News::Flushed | News::FlushedAll => {
                *unsaved_since = (news == News::Flushed).then_some(time);
                self.batch += 1;
            }
            News::Paused => (*unsaved_since, self.batch) = (None, self.batch + BATCHES_TO_WAIT),
            News::Resumed => *unsaved_since = Some(time),
            News::Dropped => tally.dropped_by_cupti = tally.dropped_by_cupti.saturating_add(number),
            News::NotFound => self.add_gap(time, Cause::NotFound),
            News::Failed => self.add_gap(time, Cause::Failed(text)),
            News::InUse => self.add_gap(time, Cause::InUse(text)),
            News::SecondCopy => self.add_gap(time, Cause::SecondCopy(text)),
        }
    }

    pub fn tracing(&self) -> CudaTracing {
        match self.program {
            Program { unsaved_since: Some(_), .. } => CudaTracing::On,
            Program { is_paused: true, .. } => CudaTracing::Paused,
            _ => CudaTracing::Absent,
        }
    }

    fn add_gap(&mut self, time: Time, cause: Cause) {
        let gaps = &mut self.facts.gaps;
        if gaps.len() < MAX_GAPS && gaps.iter().all(|gap| gap.cause != cause) {
            gaps.push(Gap { time, cause });
        }
    }

    fn take_activity(&mut self, parsed: Parsed, name: u32, timebase: &mut impl Timebase) -> Result<(), TimeFault> {
        let Program { names, devices, .. } = &mut self.program;
        match parsed {
            Parsed::Device(None) => {}
            Parsed::Device(Some(device)) => {
                let name = text::shorten(names.symbol(name), 100).into_owned();
                devices.describe(Device { name, ..device }, &mut self.facts.devices);
            }
            Parsed::Context { id, device } => devices.add_context(id, device),
            Parsed::Call { kind, stamps, correlation, function, tid, result } => {
                let (times, label) = (convert(stamps, timebase)?, names.of_call(kind, name, function));
                let mut row = self.row(label, times, correlation);
                row.open.tid = tid;
                row.open.attachments = if result == 0 { Attachments::default() } else { Value::U32(result).into() };
                self.remember_launch(&row);
                self.calls.push(row);
            }
            Parsed::Work { stamps, correlation, mut work } => {
                let (times, label) = (convert(stamps, timebase)?, names.of_work(&work.detail, name));
                work.device = devices.index(work.device, work.context, &mut self.facts.devices).unwrap_or(NONE);
                let row = self.row(label, times, correlation);
                self.waiting.push((row, work, self.batch));
            }
        }
        Ok(())
    }

    fn row(&mut self, label: Rc<Interned>, [start, end]: [Time; 2], correlation: u32) -> Row {
        let correlation = correlation.wrapping_add(self.program.correlation_base);
        self.highest_correlation = self.highest_correlation.max(correlation);
        Row { open: Open { label, tid: 0, start, depth: 0, attachments: Attachments::default() }, end, correlation }
    }

    /// A driver call inside a runtime call has the same id, and the later start.
    fn remember_launch(&mut self, call: &Row) {
        self.launches.resize(REMEMBERED_CALLS, (0, 0));
        let slot = &mut self.launches[call.correlation as usize % REMEMBERED_CALLS];
        let earlier = if slot.0 == call.correlation { slot.1 } else { Time::MAX };
        *slot = (call.correlation, call.open.start.min(earlier));
    }

    /// Writes what has no more to wait for, and returns whether there was any.
    pub fn settle(&mut self, output: &mut Output, translate_tid: impl Fn(u32) -> u32) -> bool {
        let before = output.events;
        for Row { mut open, end, correlation } in self.calls.drain(..) {
            open.tid = translate_tid(open.tid);
            output.cuda(&open, end, correlation, None);
        }
        let is_crowded = self.waiting.len() > MAX_WAITING;
        self.waiting.retain_mut(|(Row { open, end, correlation }, work, batch)| {
            let launch = self.launches.get(*correlation as usize % REMEMBERED_CALLS).filter(|it| it.0 == *correlation);
            if launch.is_none() && self.batch < *batch + BATCHES_TO_WAIT && !is_crowded {
                return true;
            }
            let shift = launch.map_or(0, |&(_, start)| start.saturating_sub(open.start));
            self.facts.shifted += u64::from(shift > 0);
            self.facts.max_shift_ns = self.facts.max_shift_ns.max(shift);
            open.start += shift;
            output.cuda(open, *end + shift, *correlation, Some(work));
            false
        });
        output.events != before
    }

    pub fn end_program(&mut self, time: Time) {
        let fresh = Program { correlation_base: self.highest_correlation, ..Program::default() };
        if let Some(since) = std::mem::replace(&mut self.program, fresh).unsaved_since {
            self.add_gap(since, Cause::TailLost(time.max(since)));
        }
        self.batch += BATCHES_TO_WAIT;
    }
}

#[derive(PartialEq)]
enum TimeFault {
    Missing,
    OutsideRecording,
}

/// CUPTI gives 0 for work that had not finished.
fn convert([start, end]: [u64; 2], timebase: &mut impl Timebase) -> Result<[Time; 2], TimeFault> {
    if start == 0 || end < start {
        return Err(TimeFault::Missing);
    }
    let mut convert = |stamp| timebase.convert(TimeSource::Ticks, stamp).ok_or(TimeFault::OutsideRecording);
    let start = convert(start)?;
    Ok([start, convert(end)?.max(start + 1)])
}
