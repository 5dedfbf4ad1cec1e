//! One thread of a dump. A blocked one takes one look. A running one is looked at until a CPU sample fits its stack.

use forkline_formats::model::ThreadState;
use forkline_tracer::proc::Dir;
use forkline_tracer::{Pid, UnwindRegisters};

use super::Tools;
use super::model::{State, Wait};
use super::programs::Program;
use crate::sources::cpu::{CpuSample, PerfAccess, PerfEvent};
use crate::sources::python::{PythonStack, ReadError};
use crate::sources::stacks::join::{join, python_only};
use crate::sources::stacks::messages::{Part, UnnamedStack};
use crate::sources::stacks::native_program::{native_only, syscall_frame};
use crate::sources::stacks::python_program::is_gil_wait;
use crate::sources::stacks::recent::{RecentSample, RecentSamples};
use crate::sources::stacks::state::{Activity, StateReader};

const SAMPLES_PER_SECOND: u32 = 1000;
/// Python that none of this many samples fits is running bytecode, or making brief calls.
const ENOUGH_SAMPLES: usize = 8;

/// What the latest look found.
#[derive(Default)]
pub struct Observation {
    pub state: State,
    pub stack: UnnamedStack,
    pub problem: Option<String>,
    pub gil: Option<GilWait>,
    pub wait: Option<Wait>,
    /// The text of a blocked thread's `syscall` file.
    call: Option<Vec<u8>>,
}

pub struct GilWait {
    /// By its id in its own PID namespace.
    pub holder: Option<u32>,
}

pub struct ThreadReader {
    pub tid: Pid,
    pub is_finished: bool,
    /// `None` once the thread has gone.
    pub observation: Option<Observation>,
    state: StateReader,
    event: Option<PerfEvent>,
    recent: RecentSamples,
    samples: usize,
}

impl ThreadReader {
    pub fn new(tid: Pid) -> Self {
        let (state, recent) = (StateReader::new(tid), RecentSamples::default());
        Self { tid, is_finished: false, observation: None, state, event: None, recent, samples: 0 }
    }

    pub fn inner_tid(&self) -> u32 {
        self.state.inner_tid
    }

    pub fn is_in_same_call(&self) -> bool {
        let call = self.observation.as_ref().and_then(|observation| observation.call.as_ref());
        call.is_some() && (!self.state.has_run() || self.read_call().as_ref() == call)
    }

    fn read_call(&self) -> Option<Vec<u8>> {
        Dir::of(self.tid).read("syscall").ok()
    }

    pub fn look(&mut self, program: Option<&mut Program>, tools: &mut Tools, is_last: bool) {
        let state = match self.state.read(0) {
            Activity::Gone => None,
            Activity::In(state) | Activity::Unchanged(state) => Some(simplify(state)),
        };
        // A busy thread takes many looks, so its briefest waits would otherwise stand for it.
        let was_running =
            self.observation.as_ref().is_some_and(|it| it.state == State::Running && !it.stack.is_empty());
        let is_whole = (was_running && state != Some(State::Running)) || self.read(state, program, tools);
        self.is_finished = is_whole || is_last;
        if self.is_finished {
            (self.event, self.recent) = (None, RecentSamples::default());
        }
    }

    /// Returns false if another look may find more.
    fn read(&mut self, state: Option<State>, program: Option<&mut Program>, tools: &mut Tools) -> bool {
        self.observation = None;
        let Some(state) = state else { return true };
        let call = if state == State::Running { None } else { self.read_call() };
        let mut observation = Observation { state, call, ..Observation::default() };
        let is_whole = program.is_none_or(|program| self.read_stack(&mut observation, program, tools));
        self.observation = Some(observation);
        is_whole
    }

    fn read_stack(&mut self, observation: &mut Observation, program: &mut Program, tools: &mut Tools) -> bool {
        let is_running = observation.state == State::Running;
        let refusal = if is_running { self.take_samples(program, tools).err() } else { None };
        let python = program.interpreter.as_mut().map_or(Ok(None), |python| python.stack(self.state.inner_tid));
        let error = python.as_ref().err().copied();
        let python = python.unwrap_or(None);
        let is_whole = if is_running {
            let is_joined = self.read_running(observation, python.as_ref(), program);
            let is_settled = is_joined || refusal.is_some() || self.samples >= ENOUGH_SAMPLES;
            let why = refusal.or((self.samples == 0).then(|| "it got too little CPU time for a sample".to_owned()));
            observation.problem = why.map(|why| format!("no native frames: {why}"));
            is_settled
        } else {
            self.read_blocked(observation, python.as_ref(), program, tools)
        };
        if let Some(error) = error {
            observation.problem = Some(format!("no Python frames: {error}"));
        }
        is_whole && !matches!(error, Some(ReadError::Invalid | ReadError::Unstable))
    }

    /// Returns false if the thread woke meanwhile.
    fn read_blocked(
        &self,
        observation: &mut Observation,
        python: Option<&PythonStack>,
        program: &mut Program,
        tools: &mut Tools,
    ) -> bool {
        let blocked = self.state.blocked_at();
        let native = blocked.as_ref().map(|at| program.space.unwind(&mut tools.modules, at.registers(), &[]));
        let call = blocked.and_then(|blocked| blocked.call);
        if let Some((call, interpreter)) = call.zip(program.interpreter.as_ref())
            && is_gil_wait(&call, interpreter)
        {
            observation.gil = Some(GilWait { holder: interpreter.gil_holder(self.state.inner_tid) });
        }
        // What was read of a thread that has woken may be of two moments. Its Python frames are of one.
        let has_woken = self.state.has_surely_run();
        let Some(native) = native.filter(|_| !has_woken) else {
            let why = if has_woken { "it woke whenever it was read" } else { "its registers could not be read" };
            observation.stack = python.map(|python| python_only(&python.frames)).unwrap_or_default();
            observation.problem = Some(format!("no native frames: {why}"));
            return !has_woken;
        };
        observation.stack = match python.zip(program.interpreter.as_ref()) {
            Some((python, interpreter)) => {
                join(&python.frames, &native.frames, interpreter).unwrap_or_else(|| python_only(&python.frames))
            }
            None => native_only(&native),
        };
        let call = call.and_then(|call| syscalls::Sysno::new(call.number as usize));
        observation.stack.extend(call.map(syscall_frame).map(Part::Named));
        true
    }

    /// Returns whether the stack has its native frames.
    fn read_running(&self, observation: &mut Observation, python: Option<&PythonStack>, program: &mut Program) -> bool {
        let Some((python, interpreter)) = python.zip(program.interpreter.as_mut()) else {
            observation.stack = self.recent.latest().map(|sample| native_only(&sample.native)).unwrap_or_default();
            return !observation.stack.is_empty();
        };
        let sample = self.recent.find_call(self.tid, python, interpreter);
        let joined = sample.and_then(|sample| join(&python.frames, &sample.native.frames, interpreter));
        let is_joined = joined.is_some();
        observation.stack = joined.unwrap_or_else(|| python_only(&python.frames));
        is_joined
    }

    /// The error says why the thread can have none.
    fn take_samples(&mut self, program: &mut Program, tools: &mut Tools) -> Result<(), String> {
        let Some(event) = &mut self.event else {
            if let PerfAccess::Denied(why) = &*tools.perf {
                return Err(format!("it is running, and perf events are denied: {why}"));
            }
            let event = PerfEvent::open(self.tid, SAMPLES_PER_SECOND, *tools.perf == PerfAccess::WithKernel, false);
            self.event = Some(event.map_err(|error| error.to_string())?);
            return Ok(());
        };
        for CpuSample { registers, stack: bytes, is_in_kernel, .. } in event.take_records().samples() {
            let Some(registers) = registers else { continue };
            let native = program.space.unwind(&mut tools.modules, registers, &bytes);
            let start = registers.get(UnwindRegisters::STACK_POINTER).unwrap_or(0);
            self.recent.add(RecentSample::new(native, is_in_kernel, start, &bytes, program.interpreter.as_deref()));
            self.samples += 1;
        }
        Ok(())
    }
}

fn simplify(state: ThreadState) -> State {
    match state {
        ThreadState::OnCpu | ThreadState::Queued => State::Running,
        ThreadState::Sleeping | ThreadState::GilWait => State::Sleeping,
        ThreadState::Uninterruptible => State::Uninterruptible,
        ThreadState::Stopped => State::Stopped,
    }
}
