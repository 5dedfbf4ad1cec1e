//! One sampled process: which of its threads are worth a look.

use std::time::Duration;

use forkline_formats::model::Sampling;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::proc::Dir;
use forkline_tracer::{Dying, Pid, StackCopy};
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use super::messages::{Item, Note, Outbox, Report, UnnamedStack};
use super::native_program::NativeProgram;
use super::python_program::{PythonProgram, Read};
use super::state::StateReader;
use super::thread::{Context, SampledThread, Tools};
use super::wall_series::stopped_stack;

const MAX_UNREADABLE_MODULES: usize = 8;
/// How often the totals of a live process are noted, if they have something to say.
const TOTALS_INTERVAL: Time = 1_000_000_000;

pub type Reports = Vec<Report<UnnamedStack>>;

pub struct SampledProcess {
    pub pid: Pid,
    program: Program,
    threads: Threads,
    cpu: ProcessCpu,
    /// The CPU time that the main thread had used before it came into the recording, if that is known.
    cpu_before: Option<u64>,
    totals_due: Time,
}

/// What a [`Context`] is made of.
struct Program {
    id: ProcessId,
    start: Time,
    native: NativeProgram,
    python: PythonProgram,
    totals: Sampling,
}

#[derive(Default)]
struct Threads {
    by_tid: FxHashMap<Pid, SampledThread>,
    /// Those that are looked at in every round.
    active: Vec<Pid>,
}

#[derive(Default)]
struct ProcessCpu {
    clock: Option<ClockId>,
    /// `None` before the first look.
    total_ns: Option<u64>,
    /// What was left of the total when every thread was last looked at: the time of those that have ended.
    of_ended_threads_ns: i64,
}

impl Program {
    fn with<T>(&mut self, tools: &mut Tools, reports: &mut Reports, work: impl FnOnce(&mut Context) -> T) -> T {
        let out = &mut Outbox { id: self.id, program_start: self.start, reports };
        work(&mut Context { tools, native: &mut self.native, python: &mut self.python, totals: &mut self.totals, out })
    }
}

impl SampledProcess {
    /// `cpu_before` is 0 if all of its CPU time belongs to the recording.
    pub fn new(id: ProcessId, pid: Pid, start: Time, cpu_before: Option<u64>, parent: Option<&Self>) -> Self {
        let (native, python) = match parent {
            Some(parent) => (parent.program.native.in_fork(pid), parent.program.python.in_fork(pid)),
            None => (NativeProgram::new(pid), PythonProgram::default()),
        };
        let program = Program { id, start, native, python, totals: Sampling::default() };
        Self { pid, program, threads: Threads::default(), cpu: ProcessCpu::default(), cpu_before, totals_due: 0 }
    }

    pub fn program_start(&self) -> Time {
        self.program.start
    }

    pub fn active_threads(&self) -> impl Iterator<Item = (Pid, &SampledThread)> {
        self.threads.active.iter().filter_map(|tid| Some((*tid, self.threads.by_tid.get(tid)?)))
    }

    pub fn has_python(&mut self) -> bool {
        self.program.python.interpreter().is_some()
    }

    pub fn is_active(&self) -> bool {
        !self.threads.active.is_empty() || self.program.python.has_work()
    }

    /// An idle process costs one system call.
    pub fn look(&mut self, tools: &mut Tools, reports: &mut Reports) {
        self.cpu.clock = self.cpu.clock.or_else(|| nix::time::clock_getcpuclockid(self.pid).ok());
        let Some(total) = self.cpu.clock.and_then(|clock| clock.now().ok()) else { return };
        let total_ns = Duration::from(total).as_nanos() as u64;
        let before = self.cpu.total_ns.replace(total_ns);
        let has_run = before != Some(total_ns);
        if !has_run && !self.is_active() {
            return;
        }
        let (now, is_first) = (tools.clock.now(), before.is_none());
        let (pid, age, threads, cpu) =
            (self.pid, now.saturating_sub(self.program.start), &mut self.threads, &mut self.cpu);
        // A thread that is found later was born in the recording.
        let cpu_before =
            |tid| if is_first { self.cpu_before.map(|ns| if tid == pid { ns } else { 0 }) } else { Some(0) };
        self.program.with(tools, reports, |context| {
            let mut has_new_interpreter = false;
            if let Some(finder) = &mut context.tools.python {
                if has_run {
                    context.python.note_activity(now, age, is_first);
                }
                has_new_interpreter = context.python.search_if_due(pid, finder, now, context.out);
            }
            if context.tools.native.is_none() && context.python.interpreter().is_none() {
                return;
            }
            context.python.begin_round();
            if has_new_interpreter {
                threads.by_tid.values_mut().for_each(|thread| thread.wall.is_stale = true);
            }
            let looked_at = std::mem::take(&mut threads.active);
            for &tid in &looked_at {
                threads.look(tid, context);
            }
            // The process's clock was read first, so it is ahead of its threads' only if some other thread has run.
            if is_first || has_new_interpreter || (has_run && threads.unexplained(total_ns) > cpu.of_ended_threads_ns) {
                threads.look_at_others(pid, &looked_at, cpu_before, context);
                cpu.of_ended_threads_ns = threads.unexplained(total_ns);
            }
            threads.name(now, context);
        });
        if now >= self.totals_due {
            self.totals_due = now + TOTALS_INTERVAL;
            self.note_totals(tools, reports);
        }
    }

    pub fn read_event(&mut self, tid: Pid, has_ended: bool, tools: &mut Tools, reports: &mut Reports) {
        let Some(thread) = self.threads.by_tid.get_mut(&tid) else { return };
        let now = tools.clock.now();
        self.program.with(tools, reports, |context| match has_ended {
            true => thread.cpu.stop(None, now, context),
            false => thread.cpu.read_event(context),
        });
    }

    pub fn add_copy(&mut self, copy: StackCopy, tools: &mut Tools, reports: &mut Reports) {
        let (period_ns, Some(thread)) = (tools.cpu_period_ns(), self.threads.by_tid.get_mut(&copy.tid)) else { return };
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
        let threads = std::mem::take(&mut self.threads);
        self.program.with(tools, reports, |context| {
            for mut thread in threads.by_tid.into_values() {
                thread.end(time, context);
            }
        });
        (self.cpu.total_ns, self.cpu_before) = (None, None);
        self.note_totals(tools, reports);
    }

    pub fn end(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) {
        self.program.native.space.freeze();
        self.pause(time, tools, reports);
    }

    pub fn exec(&mut self, time: Time, tools: &mut Tools, reports: &mut Reports) {
        let cpu_before = match self.cpu.total_ns {
            Some(_) => self.threads.by_tid.get(&self.pid).map(|thread| thread.cpu_ns_so_far()),
            None => self.cpu_before,
        };
        self.end(time, tools, reports);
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

impl Threads {
    fn look(&mut self, tid: Pid, context: &mut Context) {
        let Some(thread) = self.by_tid.get_mut(&tid) else { return };
        let now = context.tools.clock.now();
        if !thread.look(context) {
            thread.end(now, context);
            self.by_tid.remove(&tid);
        } else if thread.is_active(now) {
            self.active.push(tid);
        }
    }

    /// Finds new threads, and looks at the idle ones that have run.
    fn look_at_others(
        &mut self,
        pid: Pid,
        looked_at: &[Pid],
        cpu_before: impl Fn(Pid) -> Option<u64>,
        context: &mut Context,
    ) {
        let looked_at = rustc_hash::FxHashSet::from_iter(looked_at);
        let has_news = |thread: &SampledThread| thread.wall.is_stale || thread.state.has_run();
        let others = self.by_tid.iter().filter(|(tid, thread)| !looked_at.contains(tid) && has_news(thread));
        let mut due = Vec::from_iter(others.map(|(&tid, _)| tid));
        for tid in Dir::of(pid).threads() {
            self.by_tid.entry(tid).or_insert_with(|| {
                due.push(tid);
                context.python.note_new_thread(context.tools.clock.now());
                SampledThread::new(tid, cpu_before(tid))
            });
        }
        for tid in due {
            self.look(tid, context);
        }
    }

    /// How much of the process's CPU time is not that of these threads. Where a thread's is unknown, it grows.
    fn unexplained(&self, total_ns: u64) -> i64 {
        total_ns as i64 - self.by_tid.values().filter_map(|thread| thread.state.cpu_ns()).sum::<u64>() as i64
    }

    fn name(&self, now: Time, context: &mut Context) {
        let mut names = FxHashMap::from_iter(context.python.names_if_due(now));
        if names.is_empty() {
            return;
        }
        for (tid, thread) in &self.by_tid {
            if let Some(name) = names.remove(&thread.state.inner_tid) {
                context.out.note(Note::ThreadName { tid: tid.as_raw() as u32, name });
            }
        }
    }
}
