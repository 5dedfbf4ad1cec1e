//! Each process's use of CPU and memory over time.

mod pss;
mod resident;
mod sampler;
mod walker;

use std::time::Duration;

use anyhow::Result;
use forkline_formats::model::{Birth, Origin};
use forkline_formats::{Kind, ProcessId, Time, Value};
use forkline_tracer::{Pid, proc};
use rustc_hash::FxHashMap;

use self::sampler::Sampler;
use super::source::{Sink, Source};
use crate::sys::clock::Clock;

pub fn start(clock: Clock) -> Result<Box<dyn Source>> {
    let sampler = Sampler::start(clock)?;
    Ok(Box::new(UsageSource { clock, sampler, processes: FxHashMap::default(), is_window_open: false }))
}

struct UsageSource {
    clock: Clock,
    sampler: Sampler,
    processes: FxHashMap<ProcessId, Tracked>,
    is_window_open: bool,
}

struct Tracked {
    pid: Pid,
    /// When its counters last got a value in this recording.
    last_sampled: Option<Time>,
    /// A process whose PSS is unknown does not get a 0 at its end.
    has_pss: bool,
}

impl UsageSource {
    /// Leaves out the CPU time that the process has used so far.
    fn sample_from_now(&self, id: ProcessId, pid: Pid) {
        let used = proc::cpu_time(pid).unwrap_or_default();
        self.sampler.add(id, pid, self.clock.now(), used);
    }
}

impl Source for UsageSource {
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth) {
        self.processes.insert(id, Tracked { pid, last_sampled: None, has_pss: false });
        self.sampler.note_birth(id, pid, birth);
        match birth.origin {
            Origin::Attached => self.sample_from_now(id, pid),
            _ => self.sampler.add(id, pid, birth.time, Duration::ZERO),
        }
    }

    fn on_exec(&mut self, id: ProcessId, _pid: Pid, _time: Time) {
        self.sampler.note_exec(id);
    }

    /// A viewer holds a counter's last value for ever, so that of a process that has exited is 0.
    fn on_end(&mut self, id: ProcessId, exit: Option<Time>, sink: &mut dyn Sink) {
        self.sampler.remove(id);
        let Some(Tracked { last_sampled, has_pss, .. }) = self.processes.remove(&id) else { return };
        if let Some((exit, last_sampled)) = exit.zip(last_sampled) {
            sink.counter(id, Kind::CpuUsage, exit.max(last_sampled), Value::F32(0.0));
            sink.counter(id, Kind::Rss, exit.max(last_sampled), Value::U64(0));
            if has_pss {
                sink.counter(id, Kind::Pss, exit.max(last_sampled), Value::U64(0));
            }
        }
    }

    fn on_window(&mut self, is_open: bool) {
        self.is_window_open = is_open;
        self.sampler.note_window(is_open);
    }

    fn on_recording_start(&mut self) {
        for (&id, process) in &self.processes {
            self.sample_from_now(id, process.pid);
        }
        for process in self.processes.values_mut() {
            (process.last_sampled, process.has_pss) = (None, false);
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) {
        for sample in self.sampler.samples.try_iter() {
            let Some(process) = self.processes.get_mut(&sample.id) else { continue };
            if let Some(snapshot) = &sample.snapshot {
                sink.snapshot(sample.id, sample.time, snapshot);
            }
            if !self.is_window_open {
                continue;
            }
            if let Some((since, percent)) = sample.cpu {
                sink.counter(sample.id, Kind::CpuUsage, since, Value::F32(percent));
                process.last_sampled = Some(sample.time);
            }
            if let Some(bytes) = sample.rss_bytes {
                sink.counter(sample.id, Kind::Rss, sample.time, Value::U64(bytes));
                process.last_sampled = Some(sample.time);
            }
            if let Some((round, bytes)) = sample.pss {
                sink.counter(sample.id, Kind::Pss, round, Value::U64(bytes));
                (process.last_sampled, process.has_pss) = (Some(sample.time), true);
            }
        }
    }
}
