//! One sampled process: its program and its threads.

use std::time::Duration;

use forkline_formats::model::Sampling;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::{Dying, Pid, StackCopy};
use nix::time::ClockId;

use super::blocked::BlockedProgram;
use super::messages::{Item, Note, Outbox, Report, UnnamedStack};
use super::native_program::NativeProgram;
use super::python_program::{PythonProgram, Read};
use super::state::StateReader;
use super::thread::{Context, SampledThread, Tools};
use super::threads::Threads;
use super::wall_series::stopped_stack;

const MAX_UNREADABLE_MODULES: usize = 8;
/// How often the totals of a live process are noted, if they have something to say.
const TOTALS_INTERVAL: Time = 1_000_000_000;
const RESTART_INTERVAL: Time = 5_000_000_000;

pub type Reports = Vec<Report<UnnamedStack>>;

pub struct SampledProcess {
    pub pid: Pid,
    program: Program,
    threads: Threads,
    cpu_clock: Option<ClockId>,
    /// At the last look, if there has been one.
    cpu_ns: Option<u64>,
    /// Until then, signs of an exec that nobody has reported are ignored.
    next_restart: Time,
    totals_due: Time,
}

/// What a [`Context`] is made of.
struct Program {
    id: ProcessId,
    start: Time,
    native: NativeProgram,
    python: PythonProgram,
    blocked: BlockedProgram,
    totals: Sampling,
}

impl Program {
    fn with<T>(&mut self, tools: &mut Tools, reports: &mut Reports, work: impl FnOnce(&mut Context) -> T) -> T {
        let out = &mut Outbox { id: self.id, program_start: self.start, reports };
        let Self { native, python, blocked, totals, .. } = self;
        work(&mut Context { tools, native, python, blocked, totals, out })
    }
}

impl SampledProcess {
    /// `cpu_before` is 0 if all of its CPU time belongs to the recording.
    pub fn new(id: ProcessId, pid: Pid, start: Time, cpu_before: Option<u64>, parent: Option<&Self>) -> Self {
        let (native, python) = match parent {
            Some(parent) => (parent.program.native.in_fork(pid), parent.program.python.in_fork(pid)),
            None => (NativeProgram::new(pid), PythonProgram::default()),
        };
        let program =
            Program { id, start, native, python, blocked: BlockedProgram::new(pid), totals: Sampling::default() };
        Self {
            pid,
            program,
            threads: Threads::new(pid, cpu_before),
            cpu_clock: None,
            cpu_ns: None,
            next_restart: 0,
            totals_due: 0,
        }
    }

    pub fn program_start(&self) -> Time {
        self.program.start
    }

    pub fn active_threads(&self) -> impl Iterator<Item = (Pid, &SampledThread)> {
        self.threads.active()
    }

    pub fn has_python(&mut self) -> bool {
        self.program.python.interpreter().is_some()
    }

    pub fn is_active(&self) -> bool {
        self.threads.active().next().is_some() || self.program.python.has_work()
    }

    /// An idle process costs one system call.
    pub fn look(&mut self, tools: &mut Tools, reports: &mut Reports) {
        self.cpu_clock = self.cpu_clock.or_else(|| nix::time::clock_getcpuclockid(self.pid).ok());
        let Some(cpu_time) = self.cpu_clock.and_then(|clock| clock.now().ok()) else { return };
        let cpu_ns = Duration::from(cpu_time).as_nanos() as u64;
        let before = self.cpu_ns.replace(cpu_ns);
        if before == Some(cpu_ns) && !self.is_active() {
            return;
        }
        let now = tools.clock.now();
        let age = now.saturating_sub(self.program.start);
        self.program.with(tools, reports, |context| {
            let mut has_new_interpreter = false;
            if let Some(finder) = &mut context.tools.python {
                if before != Some(cpu_ns) {
                    context.python.note_activity(now, age, before.is_none());
                }
                has_new_interpreter = context.python.search_if_due(self.pid, finder, now, context.out);
            }
            if context.tools.native.is_some() || context.python.interpreter().is_some() {
                context.python.begin_round();
                self.threads.look(cpu_ns, has_new_interpreter, context);
                context.python.sample_tasks_if_due(&context.tools.clock, context.out);
            }
            if let Some(interpreter) = context.python.interpreter() {
                context.blocked.note_gils(interpreter.gils(), context.out);
            }
        });
        if now >= self.next_restart && self.threads.active().any(|(_, thread)| thread.may_have_execed_unseen(now)) {
            // The recording knows of no new program, so the reports keep the start of the old one.
            let start = self.program.start;
            self.exec(now, tools, reports);
            (self.program.start, self.next_restart) = (start, now + RESTART_INTERVAL);
            return self.look(tools, reports);
        }
        if now >= self.totals_due {
            self.totals_due = now + TOTALS_INTERVAL;
            self.note_totals(tools, reports);
        }
    }

    pub fn read_event(&mut self, tid: Pid, has_ended: bool, tools: &mut Tools, reports: &mut Reports) {
        let Some(thread) = self.threads.get_mut(tid) else { return };
        let now = tools.clock.now();
        self.program.with(tools, reports, |context| {
            if has_ended { thread.cpu.stop(None, now, context) } else { thread.cpu.read_event(context) }
        });
    }

    pub fn add_copy(&mut self, copy: StackCopy, tools: &mut Tools, reports: &mut Reports) {
        let Some(thread) = self.threads.get_mut(copy.tid) else { return };
        let period_ns = tools.cpu_period_ns();
        self.program.with(tools, reports, |context| thread.cpu.add_copy(copy, period_ns, context));
    }

    /// Reports the stack of a thread that is held at its death.
    pub fn report_crash(&mut self, dying: &Dying, tools: &mut Tools, reports: &mut Reports) {
        let (now, mut thread) = (tools.clock.now(), StateReader::new(dying.tid));
        thread.read(now);
        // The leader may have gone already, so the memory is read through this thread's id, as if it were a fork's.
        let mut program = Self::new(self.program.id, dying.tid, self.program.start, None, Some(self)).program;
        program.with(tools, reports, |context| {
            if let Some(finder) = &mut context.tools.python {
                context.python.note_activity(now, 0, true);
                context.python.search_if_due(dying.tid, finder, now, context.out);
            }
            let read = context.python.read(thread.inner_tid, now, context.totals, context.out);
            let python = if let Read::Stack(stack) = &read { Some(stack) } else { None };
            let stack = stopped_stack(python, dying.registers, context);
            if !stack.is_empty() {
                context.out.push(Item::Crash { tid: dying.tid.as_raw() as u32, stack });
            }
        });
    }

    /// Ends every thread's samples at `time`. The next look starts afresh, and leaves out the CPU time until then.
    pub fn pause(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) {
        self.end_threads(time, tools, reports);
    }

    pub fn end(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) {
        self.program.native.space.freeze();
        self.end_threads(time, tools, reports);
    }

    /// See [`Threads::end`].
    fn end_threads(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) -> Option<u64> {
        let cpu_before = self.program.with(tools, reports, |context| {
            context.python.end_tasks(time, context.out);
            self.threads.end(time, context)
        });
        self.cpu_ns = None;
        self.note_totals(tools, reports);
        cpu_before
    }

    pub fn exec(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) {
        self.program.native.space.freeze();
        let cpu_before = self.end_threads(time, tools, reports);
        let totals = std::mem::take(&mut self.program.totals);
        *self = Self::new(self.program.id, self.pid, time, cpu_before, None);
        self.program.totals = totals;
    }

    pub fn reset_totals(&mut self) {
        self.program.totals = Sampling::default();
    }

    fn note_totals(&mut self, tools: &mut Tools, reports: &mut Reports) {
        self.program.with(tools, reports, |Context { native, python, totals, out, .. }| {
            totals.unsampled_cpu_ns += python.take_unsampled_ns();
            totals.native_gap = native.gap.clone().or(totals.native_gap.take());
            totals.unreadable_modules.extend(native.space.take_unreadable());
            totals.unreadable_modules.truncate(MAX_UNREADABLE_MODULES);
            if totals.python_failures > 0 || totals.unsampled_cpu_ns > 0 || !totals.unreadable_modules.is_empty() {
                out.note(Note::Totals(Box::new(totals.clone())));
            }
        });
    }
}
