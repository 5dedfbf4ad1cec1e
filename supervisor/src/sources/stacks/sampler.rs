//! The sampler's thread: which processes to look at, and when.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Duration;

use forkline_formats::model::Origin;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;
use rustc_hash::{FxHashMap, FxHashSet};

use super::StackOptions;
use super::blocked::BlockedTools;
use super::messages::{Batch, Command, Item, Note, Report, UnnamedStack};
use super::native_program::NativeTools;
use super::pacing::{FirstLooks, IdleLooks, Rounds, own_cpu_ns};
use super::process::{Reports, SampledProcess};
use super::thread::{SampledThread, Tools};
use crate::sources::cpu::CpuSampler;
use crate::sources::python::Finder;
use crate::sources::waits::LinkTable;
use crate::sys::clock::Clock;

const MS: Time = 1_000_000;
/// A younger program is still being loaded, and most such are gone before long.
const MIN_AGE: Time = 2 * MS;
const MIN_FIRST_LOOKS: usize = 16;
const BATCH_INTERVAL: Time = 50 * MS;

pub struct Sampler {
    tools: Tools,
    processes: FxHashMap<ProcessId, Box<SampledProcess>>,
    queues: Queues,
    is_window_open: bool,
    rounds: Rounds,
    first_looks: FirstLooks,
    idle_looks: IdleLooks,
    has_seen_python: bool,
    output: Output,
}

/// A process that has a program is in one of these while a window is open. Ids of ended ones are dropped when met.
#[derive(Default)]
struct Queues {
    /// With the start of the program that is to have its first look.
    new: VecDeque<(ProcessId, Time)>,
    active: FxHashSet<ProcessId>,
    idle: VecDeque<(ProcessId, Time)>,
}

struct Output {
    reports: Reports,
    batches: SyncSender<Batch<UnnamedStack>>,
    mark: u64,
    due: Time,
}

impl Sampler {
    pub fn new(
        clock: Clock,
        options: StackOptions,
        cpu: Option<CpuSampler>,
        links: LinkTable,
        batches: SyncSender<Batch<UnnamedStack>>,
    ) -> Self {
        Self {
            tools: Tools {
                clock,
                python: options.python.then(Finder::default),
                native: cpu.map(NativeTools::new),
                blocked: BlockedTools::new(links),
            },
            processes: FxHashMap::default(),
            queues: Queues::default(),
            is_window_open: false,
            rounds: Rounds::new(options.frequency),
            first_looks: FirstLooks::new(),
            idle_looks: IdleLooks::new(),
            has_seen_python: false,
            output: Output { reports: Vec::new(), batches, mark: 0, due: 0 },
        }
    }

    pub fn run(mut self, commands: &Receiver<Command>, wake: &EventFd) {
        loop {
            self.wait(wake);
            self.take_copies();
            for command in commands.try_iter() {
                if matches!(command, Command::Stop) {
                    return;
                }
                self.handle(command);
            }
            if self.is_window_open {
                self.round_if_due();
                self.look_at_new();
            }
            self.set_interrupted_threads();
            if let Some(native) = &mut self.tools.native {
                native.modules.tidy();
            }
            if !self.output.reports.is_empty() && self.tools.clock.now() >= self.output.due {
                self.send();
            }
        }
    }

    /// Sleeps until something is due or a command is urgent, and reads the perf events that have filled up.
    fn wait(&mut self, wake: &EventFd) {
        let now = self.tools.clock.now();
        let first_look = self.queues.new.front().map(|&(_, start)| start + MIN_AGE).filter(|&due| due > now);
        let due = if self.is_window_open { self.rounds.due } else { now + 2 * BATCH_INTERVAL };
        let timeout = Duration::from_nanos(due.min(first_look.unwrap_or(due)).saturating_sub(now));
        let (mut owners, mut fds) = (Vec::new(), vec![PollFd::new(wake.as_fd(), PollFlags::POLLIN)]);
        for id in &self.queues.active {
            for (tid, thread) in self.processes[id].active_threads() {
                if let Some(event) = thread.cpu.event() {
                    owners.push((*id, tid));
                    fds.push(PollFd::new(event.as_fd(), PollFlags::POLLIN));
                }
            }
        }
        // A failure is a wait that has ended early.
        let _ = ppoll(&mut fds, Some(timeout.into()), None);
        let ready = Vec::from_iter(fds.iter().map(|fd| fd.revents().unwrap_or(PollFlags::empty())));
        if !ready[0].is_empty() {
            // It fails only if the count is 0 already.
            let _ = wake.read();
        }
        for ((id, tid), flags) in owners.into_iter().zip(&ready[1..]).filter(|(_, flags)| !flags.is_empty()) {
            if let Some(process) = self.processes.get_mut(&id) {
                process.read_event(tid, flags.contains(PollFlags::POLLHUP), &mut self.tools, &mut self.output.reports);
            }
        }
    }

    fn take_copies(&mut self) {
        let copies = self.tools.native.as_ref().map(|native| native.cpu.interrupts.take_copies()).unwrap_or_default();
        if copies.is_empty() {
            return;
        }
        let by_pid = FxHashMap::from_iter(self.queues.active.iter().map(|id| (self.processes[id].pid, *id)));
        for copy in copies {
            if let Some(process) = by_pid.get(&copy.pid).and_then(|id| self.processes.get_mut(id)) {
                process.add_copy(copy, &mut self.tools, &mut self.output.reports);
            }
        }
    }

    fn set_interrupted_threads(&mut self) {
        let tids =
            self.active_threads().filter(|(_, thread)| thread.cpu.is_interrupted()).map(|(tid, _)| tid).collect();
        if let Some(native) = &mut self.tools.native {
            native.cpu.interrupts.set_threads(tids);
        }
    }

    fn handle(&mut self, command: Command) {
        let (tools, reports) = (&mut self.tools, &mut self.output.reports);
        match command {
            Command::Birth { id, pid, time, origin, parent } => self.add(id, pid, time, origin, parent),
            Command::Exec { id, time } => {
                if let Some(process) = self.processes.get_mut(&id) {
                    process.exec(time, tools, reports);
                    self.queues.active.remove(&id);
                    if self.is_window_open {
                        self.queues.new.push_back((id, time));
                    }
                }
            }
            Command::Dying { id, dying } => {
                if let Some(process) = self.processes.get_mut(&id) {
                    process.report_crash(&dying, tools, reports);
                }
            }
            Command::End { id, time } => {
                if let Some(mut process) = self.processes.remove(&id) {
                    process.end(time, tools, reports);
                }
                self.queues.active.remove(&id);
                reports.push(Report { id, program_start: time, item: Item::Note(Note::Done) });
            }
            Command::Window { is_open, time } => self.set_window(is_open, time),
            Command::ResetTotals => self.processes.values_mut().for_each(|process| process.reset_totals()),
            Command::Mark(mark) => {
                self.output.mark = mark;
                self.send();
            }
            Command::Stop => {}
        }
    }

    /// Any process but a fork has no program of its own until its exec.
    fn add(&mut self, id: ProcessId, pid: Pid, time: Time, origin: Origin, parent: Option<ProcessId>) {
        let parent = parent.filter(|_| origin == Origin::Fork).and_then(|parent| self.processes.get(&parent));
        let cpu_before = (self.is_window_open && origin != Origin::Attached).then_some(0);
        let process = SampledProcess::new(id, pid, time, cpu_before, parent.map(|parent| &**parent));
        self.processes.insert(id, Box::new(process));
        if self.is_window_open && origin == Origin::Fork {
            self.queues.new.push_back((id, time));
        }
    }

    fn set_window(&mut self, is_open: bool, time: Time) {
        self.is_window_open = is_open;
        self.queues = Queues::default();
        for (&id, process) in &mut self.processes {
            if is_open {
                self.queues.new.push_back((id, process.program_start()));
            } else {
                process.pause(time, &mut self.tools, &mut self.output.reports);
            }
        }
        self.queues.new.make_contiguous().sort_unstable_by_key(|&(_, start)| start);
    }

    fn round_if_due(&mut self) {
        let (began, cpu_before) = (self.tools.clock.now(), own_cpu_ns());
        if began < self.rounds.due {
            return;
        }
        let idle = self.queues.idle.len();
        for id in Vec::from_iter(self.queues.active.drain()) {
            self.look(id, self.processes[&id].program_start());
        }
        let running_threads = self.active_threads().filter(|(_, thread)| thread.state.is_running()).count();
        for _ in 0..self.idle_looks.allowed(idle, running_threads) {
            if let Some((id, program_start)) = self.queues.idle.pop_front() {
                self.look(id, program_start);
            }
        }
        self.rounds.plan_next(began, own_cpu_ns() - cpu_before, running_threads);
        if self.queues.active.is_empty() && self.queues.new.is_empty() && !self.has_seen_python {
            self.rounds.rest(began);
        }
    }

    fn active_threads(&self) -> impl Iterator<Item = (Pid, &SampledThread)> {
        self.queues.active.iter().flat_map(|id| self.processes[id].active_threads())
    }

    /// It gives way to a round that is due, but only after some looks: on an overloaded machine one always is.
    fn look_at_new(&mut self) {
        let mut looks = 0;
        while let Some(&(id, start)) = self.queues.new.front() {
            let (now, is_current) = (self.tools.clock.now(), self.has_program(id, start));
            let gives_way = looks >= MIN_FIRST_LOOKS && now >= self.rounds.due;
            if is_current && (now < start + MIN_AGE || gives_way || !self.first_looks.has_credit(now)) {
                return;
            }
            self.queues.new.pop_front();
            if is_current {
                let cpu_before = own_cpu_ns();
                self.look(id, start);
                looks += 1;
                self.first_looks.spend(own_cpu_ns() - cpu_before);
            }
        }
    }

    fn has_program(&self, id: ProcessId, program_start: Time) -> bool {
        self.processes.get(&id).is_some_and(|process| process.program_start() == program_start)
    }

    /// Looks at a process that has just been taken from a queue, and puts it in the one where it now belongs.
    fn look(&mut self, id: ProcessId, program_start: Time) {
        let Some(process) = self.processes.get_mut(&id).filter(|it| it.program_start() == program_start) else {
            return;
        };
        process.look(&mut self.tools, &mut self.output.reports);
        self.has_seen_python |= process.has_python();
        if process.is_active() {
            self.rounds.end_rest();
            self.queues.active.insert(id);
        } else {
            self.queues.idle.push_back((id, program_start));
        }
    }

    fn send(&mut self) {
        let (time, output) = (self.tools.clock.now(), &mut self.output);
        output.due = time + BATCH_INTERVAL;
        // Once the drain has gone, a command to stop is on its way.
        let _ = output.batches.send(Batch { time, reports: std::mem::take(&mut output.reports), mark: output.mark });
    }
}
