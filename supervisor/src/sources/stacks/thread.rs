//! One sampled thread.

use forkline_formats::Time;
use forkline_formats::model::Sampling;
use forkline_tracer::Pid;

use super::blocked::{BlockedProgram, BlockedTools};
use super::cpu_series::CpuSeries;
use super::messages::Outbox;
use super::native_program::{NativeProgram, NativeTools};
use super::python_program::PythonProgram;
use super::state::{Activity, StateReader};
use super::wall_series::WallSeries;
use crate::sources::python::Finder;
use crate::sources::waits::thread::Effort;
use crate::sys::clock::Clock;

/// A thread that has run is watched closely for this long. After that, only its CPU time shows that it has woken.
const ACTIVE_NS: Time = 1_000_000_000;
/// A thread that is never seen running gets CPU samples if it uses one part in this many of a CPU.
const BUSY_SHARE: u64 = 20;
/// A sample stands for no more than this of the time before it.
const MAX_LATE_NS: Time = 100_000_000;
/// The tracer's report of an exec has reached the sampler by then.
const EXEC_REPORT_NS: Time = 200_000_000;

/// What the sampling of all processes shares.
pub struct Tools {
    pub clock: Clock,
    pub python: Option<Finder>,
    pub native: Option<NativeTools>,
    pub blocked: BlockedTools,
}

impl Tools {
    pub fn cpu_period_ns(&self) -> u64 {
        self.native.as_ref().map_or(0, |native| native.cpu.interrupts.period.as_nanos() as u64)
    }
}

/// What a thread needs of its process.
pub struct Context<'a, 'b> {
    pub tools: &'a mut Tools,
    pub native: &'a mut NativeProgram,
    pub python: &'a mut PythonProgram,
    pub blocked: &'a mut BlockedProgram,
    pub totals: &'a mut Sampling,
    pub out: &'a mut Outbox<'b>,
}

pub struct SampledThread {
    pub state: StateReader,
    pub wall: WallSeries,
    pub cpu: CpuSeries,
    last_look: Option<Time>,
    active_until: Time,
    /// Rings are scarce, so one that only wakes now and then gives up its own.
    busy_until: Time,
    /// The CPU time that it had used before it came into the recording. `None` for all that the first look finds.
    cpu_before: Option<u64>,
}

impl SampledThread {
    pub fn new(tid: Pid, cpu_before: Option<u64>) -> Self {
        let (state, wall, cpu) = (StateReader::new(tid), WallSeries::new(tid), CpuSeries::new(tid));
        Self { state, wall, cpu, last_look: None, active_until: 0, busy_until: 0, cpu_before }
    }

    pub fn is_active(&self, now: Time) -> bool {
        now < self.active_until
    }

    /// The CPU time that its samples will stand for once they have ended.
    pub fn cpu_ns_so_far(&self) -> u64 {
        self.cpu.covered_ns.max(self.state.cpu_ns().unwrap_or(0))
    }

    /// Where no tracer reports an exec, these are its signs.
    pub fn may_have_execed_unseen(&self, now: Time) -> bool {
        self.cpu.exec_seen_at.is_some_and(|time| now > time + EXEC_REPORT_NS) || self.wall.has_failed_for_long(now)
    }

    /// Returns false if the thread has gone.
    pub fn look(&mut self, context: &mut Context) -> bool {
        let (now, cpu_ns_before) = (context.tools.clock.now(), self.state.cpu_ns());
        let activity = self.state.read(now);
        self.cpu.note_switches(self.state.switches(), now);
        self.cpu.read_event(context);
        let (cpu_ns, last_look) = (self.state.cpu_ns(), self.last_look.replace(now));
        if last_look.is_none() {
            self.cpu.covered_ns = self.cpu_before.or(cpu_ns).unwrap_or(0);
        }
        let used = cpu_ns.zip(cpu_ns_before).map_or(0, |(total, before)| total.saturating_sub(before));
        // A thread that makes an exec takes the leader's id, and brings its own CPU time.
        if last_look.is_some_and(|since| used > now - since + MAX_LATE_NS) {
            self.cpu.covered_ns = cpu_ns.unwrap_or(0);
        }
        let is_busy = matches!(activity, Activity::In(state) if state.is_running())
            || last_look.is_some_and(|since| used * BUSY_SHARE > now - since);
        if is_busy {
            self.busy_until = now + ACTIVE_NS;
        } else if now >= self.busy_until && self.cpu.is_sampled() {
            self.cpu.stop(cpu_ns, now, context);
        }
        let state = match activity {
            Activity::Gone => return false,
            Activity::Unchanged(_) if !self.wall.is_stale => {
                if !self.is_active(now) {
                    self.cpu.stop(cpu_ns, now, context);
                    self.state.files.close();
                }
                return true;
            }
            Activity::Unchanged(state) | Activity::In(state) => state,
        };
        // An idle thread is seen to wake only once it has used some CPU time.
        let late_ns = if state.is_running() && !self.is_active(now) { used.min(MAX_LATE_NS) } else { 0 };
        let effort = if matches!(activity, Activity::Unchanged(_)) { Effort::Careful } else { Effort::Quick };
        self.wall.sample(state, late_ns, effort, &self.state, &self.cpu, context);
        self.count_unsampled(used, context);
        self.cpu.catch_up(cpu_ns, now, context);
        self.cpu.rest_if_costly(cpu_ns, now, context);
        if is_busy {
            self.cpu.start(cpu_ns, now, context);
        }
        let has_run = last_look.is_some() && matches!(activity, Activity::In(_));
        if state.is_running() || has_run || (last_look.is_none() && self.wall.is_stale) {
            self.active_until = now + ACTIVE_NS;
        }
        // Many a thread is gone before its second look.
        if self.is_active(now) && last_look.is_some() {
            self.state.files.keep_open();
        } else {
            self.state.files.close();
        }
        true
    }

    /// Python's own samples say where bytecode spent its time, so only its long native calls are missed.
    fn count_unsampled(&self, used: u64, context: &mut Context) {
        if self.cpu.is_sampled() || context.native.gap.is_none() {
            return;
        }
        if self.wall.is_in_python() {
            context.python.count_cpu(used, self.wall.is_in_long_native_call());
        } else {
            context.totals.unsampled_cpu_ns += used;
        }
    }

    pub fn end(&mut self, time: Time, context: &mut Context) {
        self.cpu.stop(self.state.cpu_ns(), time, context);
        self.wall.end(time, context);
    }
}
