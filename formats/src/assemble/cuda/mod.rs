//! CUDA activity, which arrives in batches, well after the fact, from one thread on behalf of all the others.
//!
//! GPU times come from another clock, and CUPTI's conversion can be off by microseconds. So work waits here for the
//! call that launched it, which usually follows, and is moved if it would start before that.

mod activity;
mod devices;
mod memory;
mod names;

use forkline_wire::cuda::{MAX_NAMES, Status};
use forkline_wire::{self as wire, Decoded, TimeSource};

use self::activity::Parsed;
use self::devices::Devices;
use self::memory::{Allocations, Change};
use self::names::Names;
use super::gpu_counters::GpuCounters;
use super::open::{BoxedExtras, OpenEvent};
use super::output::Output;
use super::timebase::{Malformed, Timebase};
use crate::model::cuda::{Cuda, Device, Gap, GapCause, NO_ID};
use crate::model::{Detail, Kind, LossCounters, Time, Value, text};

/// Work that was launched more calls ago than this is in no danger of starting too soon.
const REMEMBERED_CALLS: usize = 1 << 14;
/// A launch that is not in its work's batch is in the next.
const BATCHES_TO_WAIT: u64 = 2;
const MAX_WAITING: usize = 1 << 14;
const MAX_GAPS: usize = 16;
const MAX_STATUS_CHARS: usize = 1024;
const MAX_DEVICE_NAME_CHARS: usize = 100;

struct PendingEvent {
    open: OpenEvent,
    end: Time,
    detail: Detail,
}

/// Whether CUPTI is at work in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CudaTracing {
    /// CUPTI is not running, or has sent everything and stopped.
    Absent,
    /// CUPTI is recording, and may hold activity that has not been sent.
    On,
    /// CUPTI is paused until the gate opens.
    Paused,
}

/// The state that an exec resets.
#[derive(Default)]
struct ProgramState {
    names: Names,
    devices: Devices,
    /// The time of the last flush, while CUPTI may hold later activity.
    unsaved_since: Option<Time>,
    is_paused: bool,
    /// Added to CUPTI's correlation ids, so that they do not repeat those of an earlier program.
    correlation_base: u32,
}

#[derive(Default)]
pub(super) struct CudaAssembler {
    pub info: Cuda,
    program: ProgramState,
    highest_correlation: u32,
    /// Correlation ids and the starts of their calls, each in the slot that its id gives.
    launches: Vec<(u32, Time)>,
    /// Calls yet to be written. Their thread ids are still those of the target's PID namespace.
    calls: Vec<PendingEvent>,
    /// Work that waits for its launch, with the number of the batch in which it came.
    waiting: Vec<(PendingEvent, u64)>,
    batch: u64,
    allocations: Allocations,
    /// The times, devices and totals that are yet to be written.
    memory_readings: Vec<(Time, u32, u64)>,
    counters: GpuCounters,
}

impl CudaAssembler {
    pub fn take(
        &mut self,
        record: &Decoded,
        timebase: &mut impl Timebase,
        losses: &mut LossCounters,
    ) -> Result<(), Malformed> {
        let text = || text::from_wire(record.label.text());
        match record.kind {
            wire::Kind::CudaStatus => {
                let status = Status::from_number(record.arg.into()).ok_or(Malformed)?;
                let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?;
                let text = text::shorten(&text(), MAX_STATUS_CHARS).into_owned();
                self.take_status(status, time, record.id.unwrap_or(0), text, losses);
            }
            _ if record.arg >= MAX_NAMES => return Err(Malformed),
            wire::Kind::CudaSymbol => self.program.names.define(record.arg, text()),
            wire::Kind::CudaDemangled => self.program.names.set_demangled(record.arg, text()),
            _ => {
                let parsed = activity::parse(record.fields).ok_or(Malformed)?;
                if let Err(fault) = self.take_activity(parsed, record.arg, timebase) {
                    losses.untimed += 1;
                    losses.skewed += u64::from(fault == TimeFault::OutsideRecording);
                }
            }
        }
        Ok(())
    }

    fn take_status(&mut self, status: Status, time: Time, number: u64, text: String, losses: &mut LossCounters) {
        let ProgramState { unsaved_since, is_paused, .. } = &mut self.program;
        *is_paused = status == Status::Paused || (*is_paused && status == Status::FlushedAll);
        match status {
            Status::Started => {
                self.info.cupti = text;
                self.info.cupti_version = number as u32;
                *unsaved_since = Some(time);
            }
            Status::Flushed | Status::FlushedAll => {
                *unsaved_since = (status == Status::Flushed).then_some(time);
                self.batch += 1;
            }
            Status::Paused => {
                *unsaved_since = None;
                self.batch += BATCHES_TO_WAIT;
            }
            Status::Resumed => *unsaved_since = Some(time),
            Status::Dropped => losses.dropped_by_cupti = losses.dropped_by_cupti.saturating_add(number),
            Status::NotFound => self.add_gap(time, GapCause::NotFound),
            Status::Failed => self.add_gap(time, GapCause::Failed(text)),
            Status::Denied => self.add_gap(time, GapCause::Denied(text)),
            Status::InUse => self.add_gap(time, GapCause::InUse(text)),
            Status::BuiltInCopy => self.add_gap(time, GapCause::BuiltInCopy(text)),
            Status::SecondCopy => self.add_gap(time, GapCause::SecondCopy(text)),
        }
    }

    pub fn tracing(&self) -> CudaTracing {
        match self.program {
            ProgramState { unsaved_since: Some(_), .. } => CudaTracing::On,
            ProgramState { is_paused: true, .. } => CudaTracing::Paused,
            _ => CudaTracing::Absent,
        }
    }

    fn add_gap(&mut self, time: Time, cause: GapCause) {
        let gaps = &mut self.info.gaps;
        if gaps.len() < MAX_GAPS && gaps.iter().all(|gap| gap.cause != cause) {
            gaps.push(Gap { time, cause });
        }
    }

    fn take_activity(&mut self, parsed: Parsed, name: u32, timebase: &mut impl Timebase) -> Result<(), TimeFault> {
        let ProgramState { names, devices, .. } = &mut self.program;
        match parsed {
            Parsed::Other => {}
            Parsed::Device(device) => {
                let name = text::shorten(names.symbol(name), MAX_DEVICE_NAME_CHARS).into_owned();
                devices.describe(Device { name, ..device }, &mut self.info.devices);
            }
            Parsed::Context { id, device } => devices.add_context(id, device),
            Parsed::Memory { stamp, device, address, bytes } => {
                // One from before this recording still counts towards the total.
                let time = timebase.convert(TimeSource::Ticks, stamp).unwrap_or(0);
                let device = devices.index(device, NO_ID, &mut self.info.devices);
                self.allocations.pending.extend(device.map(|device| Change { time, device, address, bytes }));
            }
            Parsed::Call { kind, stamps, correlation, function, tid, result } => {
                let [start, end] = convert(stamps, timebase)?;
                let label = names.of_call(kind, name, function);
                let correlation = self.unique_correlation(correlation);
                let extras = if result == 0 { BoxedExtras::default() } else { Value::U32(result).into() };
                self.remember_launch(correlation, start);
                let open = OpenEvent { label, tid, start, depth: 0, extras };
                self.calls.push(PendingEvent { open, end, detail: Detail::CudaCall { correlation } });
            }
            Parsed::Work { stamps, correlation, mut work } => {
                let [start, end] = convert(stamps, timebase)?;
                let label = names.of_work(&work.detail, name);
                work.device = devices.index(work.device, work.context, &mut self.info.devices).unwrap_or(NO_ID);
                let correlation = self.unique_correlation(correlation);
                let open = OpenEvent { label, tid: 0, start, depth: 0, extras: BoxedExtras::default() };
                let detail = Detail::CudaWork { correlation, work: Box::new(work) };
                self.waiting.push((PendingEvent { open, end, detail }, self.batch));
            }
        }
        Ok(())
    }

    /// Turns CUPTI's correlation id into one that no earlier program of the process has used.
    fn unique_correlation(&mut self, correlation: u32) -> u32 {
        let correlation = correlation.wrapping_add(self.program.correlation_base);
        self.highest_correlation = self.highest_correlation.max(correlation);
        correlation
    }

    /// Keeps the earliest start for the id: a driver call inside a runtime call has the same id, and starts later.
    fn remember_launch(&mut self, correlation: u32, start: Time) {
        self.launches.resize(REMEMBERED_CALLS, (0, 0));
        let slot = &mut self.launches[correlation as usize % REMEMBERED_CALLS];
        let earlier = if slot.0 == correlation { slot.1 } else { Time::MAX };
        *slot = (correlation, start.min(earlier));
    }

    /// Writes the events that have nothing more to wait for, and returns whether there were any.
    pub fn write_pending(&mut self, output: &mut Output, translate_tid: impl Fn(u32) -> u32) -> bool {
        let before = output.events;
        for PendingEvent { mut open, end, detail } in self.calls.drain(..) {
            open.tid = translate_tid(open.tid);
            output.range_with_detail(&open, end, &detail);
        }
        let is_full = self.waiting.len() > MAX_WAITING;
        self.waiting.retain_mut(|(PendingEvent { open, end, detail }, batch)| {
            let correlation = detail.correlation();
            let launch =
                self.launches.get(correlation as usize % REMEMBERED_CALLS).filter(|(id, _)| *id == correlation);
            if launch.is_none() && self.batch < *batch + BATCHES_TO_WAIT && !is_full {
                return true;
            }
            let shift = launch.map_or(0, |&(_, start)| start.saturating_sub(open.start));
            self.info.shifted += u64::from(shift > 0);
            self.info.max_shift_ns = self.info.max_shift_ns.max(shift);
            open.start += shift;
            output.range_with_detail(open, *end + shift, detail);
            false
        });
        self.write_memory(output) || output.events != before
    }

    fn write_memory(&mut self, output: &mut Output) -> bool {
        self.allocations.apply(|time, device, bytes| self.memory_readings.push((time, device, bytes)));
        let has_any = !self.memory_readings.is_empty();
        for (time, device, bytes) in self.memory_readings.drain(..) {
            let series = (Kind::GpuMemory, self.info.devices[device as usize].label(), "allocated (bytes)");
            self.counters.write(output, series, time, bytes);
        }
        has_any
    }

    pub fn end_program(&mut self, time: Time) {
        self.allocations.release_all(time, |time, device, bytes| self.memory_readings.push((time, device, bytes)));
        let fresh = ProgramState { correlation_base: self.highest_correlation, ..ProgramState::default() };
        if let Some(since) = std::mem::replace(&mut self.program, fresh).unsaved_since {
            self.add_gap(since, GapCause::TailLost(time.max(since)));
        }
        self.batch += BATCHES_TO_WAIT;
    }
}

#[derive(PartialEq)]
enum TimeFault {
    Missing,
    OutsideRecording,
}

/// Converts a start and an end. CUPTI gives 0 for work that had not finished.
fn convert([start, end]: [u64; 2], timebase: &mut impl Timebase) -> Result<[Time; 2], TimeFault> {
    if start == 0 || end < start {
        return Err(TimeFault::Missing);
    }
    let mut convert = |stamp| timebase.convert(TimeSource::Ticks, stamp).ok_or(TimeFault::OutsideRecording);
    let start = convert(start)?;
    Ok([start, convert(end)?.max(start + 1)])
}
