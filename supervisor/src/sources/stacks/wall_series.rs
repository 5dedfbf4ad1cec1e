//! One thread's wall samples: its state, and the stack that goes with it.

use forkline_formats::Time;
use forkline_formats::model::{Blocked, Measure, ThreadState};
use forkline_tracer::{Pid, UnwindRegisters};

use super::blocked::on_gil;
use super::cpu_series::CpuSeries;
use super::join::{join, python_only};
use super::messages::{Part, UnnamedStack};
use super::native_program::{KERNEL, native_only};
use super::python_program::Read;
use super::recent::RecentSample;
use super::state::StateReader;
use super::thread::Context;
use crate::sources::python::PythonStack;
use crate::sources::waits::thread::{Effort, SystemCall};

/// While reads fail for no longer than this, the last sample stands. A thread that has lost its CPU at an instant that
/// cannot be read stays there until its next turn.
const BRIDGED_NS: Time = 100_000_000;
/// Python that is seen at one instruction this many times in a row is in a long native call.
const LONG_CALL_SAMPLES: u32 = 3;

pub struct WallSeries {
    tid: Pid,
    /// When the sample that still holds was taken.
    open_since: Option<Time>,
    /// Its stack, if it says that the thread is on a CPU.
    on_cpu_stack: Option<UnnamedStack>,
    failing_since: Option<Time>,
    /// The last sample is not to be kept for long, even if the thread does not run.
    pub is_stale: bool,
    /// Its Python stack in the last sample.
    python: Option<PythonStack>,
    samples_at_instruction: u32,
}

impl WallSeries {
    pub fn new(tid: Pid) -> Self {
        Self {
            tid,
            open_since: None,
            on_cpu_stack: None,
            failing_since: None,
            is_stale: true,
            python: None,
            samples_at_instruction: 0,
        }
    }

    pub fn has_failed_for_long(&self, now: Time) -> bool {
        self.failing_since.is_some_and(|since| now > since + 3 * BRIDGED_NS)
    }

    pub fn is_in_python(&self) -> bool {
        self.python.is_some()
    }

    /// It is known only of a thread that has no CPU samples.
    pub fn is_in_long_native_call(&self) -> bool {
        self.samples_at_instruction >= LONG_CALL_SAMPLES
    }

    /// The sample holds from `late_ns` ago.
    pub fn sample(
        &mut self,
        state: ThreadState,
        late_ns: u64,
        effort: Effort,
        thread: &StateReader,
        cpu: &CpuSeries,
        context: &mut Context,
    ) {
        if let Some((time, stack)) = thread.queued_from.zip(self.on_cpu_stack.take()) {
            self.begin(time, ThreadState::Queued, stack, None, context);
        }
        let blocked_at = if state.is_running() { None } else { thread.blocked_at() };
        if state.is_running() && !cpu.is_sampled() {
            let is_still_there = self.python.as_ref().is_some_and(|stack| context.python.is_still_at(stack));
            self.samples_at_instruction = if is_still_there { self.samples_at_instruction + 1 } else { 1 };
        }
        let now = context.tools.clock.now();
        let read = context.python.read(thread.inner_tid, now, context.totals, context.out);
        self.is_stale = matches!(read, Read::Failed);
        self.failing_since = self.is_stale.then(|| self.failing_since.unwrap_or(now));
        if self.failing_since.is_some_and(|since| now < since + BRIDGED_NS) {
            return;
        }
        // Python's threads are listed once in a round, and one may have started and blocked for good since then.
        let may_be_unlisted = matches!(read, Read::NoFrames) && context.python.interpreter().is_some();
        self.is_stale |= may_be_unlisted && effort == Effort::Quick;
        self.python = if let Read::Stack(stack) = read { Some(stack) } else { None };
        let call = blocked_at.and_then(|blocked| blocked.call);
        let state =
            if call.is_some_and(|call| context.python.is_gil_wait(&call)) { ThreadState::GilWait } else { state };
        let blocked = call.and_then(|call| self.read_blocked(&call, state, effort, thread, context));
        let stack = match blocked_at {
            _ if state.is_running() => self.running_stack(cpu, context),
            Some(blocked) => {
                let mut stack = stopped_stack(self.python.as_ref(), Some(blocked.registers()), context);
                let call = blocked.call.zip(context.tools.native.as_mut());
                stack.extend(call.and_then(|(call, tools)| tools.syscall_frame(call.number)).map(Part::Named));
                stack
            }
            None => stopped_stack(self.python.as_ref(), None, context),
        };
        // What was read of a thread that has woken meanwhile may be of two moments. Its Python frames are of one.
        let has_woken = !state.is_running() && thread.has_surely_run();
        let stack = if has_woken { stopped_stack(self.python.as_ref(), None, context) } else { stack };
        if context.tools.native.is_some() || self.python.is_some() || self.open_since.is_some() {
            let time = if self.open_since.is_some() { now.saturating_sub(late_ns) } else { now };
            self.on_cpu_stack = (state == ThreadState::OnCpu).then(|| stack.clone());
            self.begin(time, state, stack, blocked.filter(|_| !has_woken || state == ThreadState::GilWait), context);
        }
    }

    /// A wait that was read in haste is read again, if it lasts.
    fn read_blocked(
        &mut self,
        call: &SystemCall,
        state: ThreadState,
        effort: Effort,
        thread: &StateReader,
        context: &mut Context,
    ) -> Option<Blocked> {
        match state {
            ThreadState::GilWait => return Some(on_gil()),
            ThreadState::Stopped => return None,
            _ => {}
        }
        let (blocked, is_provisional) =
            context.blocked.read(call, self.tid, thread.inner_tid, effort, &mut context.tools.blocked)?;
        self.is_stale |= is_provisional && effort == Effort::Quick;
        Some(blocked)
    }

    fn begin(
        &mut self,
        time: Time,
        state: ThreadState,
        stack: UnnamedStack,
        blocked: Option<Blocked>,
        context: &mut Context,
    ) {
        let time = *self.open_since.insert(time.max(self.open_since.unwrap_or(0)));
        context.out.wall_sample(self.tid, time, state, stack, blocked);
    }

    /// A running thread's registers cannot be read, so its native frames are those of a recent CPU sample.
    fn running_stack(&self, cpu: &CpuSeries, context: &mut Context) -> UnnamedStack {
        let Some((python, interpreter)) = self.python.as_ref().zip(context.python.interpreter()) else {
            let latest = cpu.recent.latest().filter(|sample| !context.python.has_eval_frame(&sample.native));
            return latest.map(|sample| with_kernel(native_only(&sample.native), sample)).unwrap_or_default();
        };
        let joined = cpu.recent.find_call(self.tid, python, interpreter).and_then(|sample| {
            join(&python.frames, &sample.native.frames, interpreter).map(|stack| with_kernel(stack, sample))
        });
        joined.unwrap_or_else(|| python_only(&python.frames))
    }

    pub fn end(&mut self, time: Time, context: &mut Context) {
        if let Some(since) = self.open_since.take() {
            context.out.sample(self.tid, time.max(since), Measure::End, Vec::new());
        }
    }
}

fn with_kernel(mut stack: UnnamedStack, sample: &RecentSample) -> UnnamedStack {
    stack.extend(sample.is_in_kernel.then(|| Part::Named(KERNEL.clone())));
    stack
}

/// The stack of a thread that is blocked or stopped.
pub fn stopped_stack(
    python: Option<&PythonStack>,
    registers: Option<UnwindRegisters>,
    context: &mut Context,
) -> UnnamedStack {
    let native = registers.zip(context.tools.native.as_mut());
    let native = native.map(|(registers, tools)| context.native.unwind_in_place(registers, tools));
    match (python.zip(context.python.interpreter()), native) {
        (Some((python, interpreter)), native) => native
            .and_then(|native| join(&python.frames, &native.frames, interpreter))
            .unwrap_or_else(|| python_only(&python.frames)),
        (None, Some(native)) => native_only(&native),
        (None, None) => Vec::new(),
    }
}
