//! The tracer's loop, and what it knows of each thread and process.

mod attach;
mod births;
mod collect;
mod examine;
mod exec;
mod head_start;
mod idle;
mod interrupts;
mod last_flush;
mod late;
mod privilege;
mod release;
mod remote;
mod safeguards;

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use self::attach::SecondLooks;
use self::births::Births;
use self::collect::Collector;
use self::idle::Idler;
use self::interrupts::Interrupts;
use self::last_flush::HeldSignal;
use self::late::Unhooked;
use self::release::{Leaving, Parting};
pub use self::remote::{Inbox, Remote, Subject};
use crate::inject::{ElfCache, Injection, Progress, Smuggle};
use crate::launch::Root;
use crate::proc::Dir;
use crate::remote_call::Boundary;
use crate::repeat::Repeats;
use crate::stop::{Plain, Report, Resume, Signal, StopKind, Stopped, Tracee};
use crate::{Event, Injector, Observer, Pid};

/// How often work that waits for a time is looked at.
const TICK: Duration = Duration::from_millis(2);

struct Task {
    process: Pid,
    inner_tid: Pid,
    mode: Mode,
}

enum Mode {
    /// Its parent has told of it, and its first stop is yet to come.
    Newborn(births::Kinship),
    Running,
    Smuggling(Box<Smuggle>),
    Injecting(Box<Injection>),
    RegainingPrivilege(privilege::Attempt),
    /// It is past its exit stop.
    Exited,
}

impl Mode {
    /// Whether it is half patched, and stops at each system call until that is over.
    fn is_stepping(&self) -> bool {
        matches!(self, Self::Smuggling(_) | Self::Injecting(_) | Self::RegainingPrivilege(_))
    }
}

#[derive(Default)]
struct Process {
    threads: FxHashSet<Pid>,
    stamp: u32,
    /// Set only until its first exec, and only in a PID namespace of its own.
    inner_pid: Option<Pid>,
    mailbox: Option<u64>,
    /// When the payload was injected. For a moment after that, its loader needs us alive.
    injected_at: Option<Instant>,
    leaving: Option<Leaving>,
    /// A signal that was to end it, if that has been held back.
    doomed_by: Option<i32>,
}

impl Process {
    fn has_ended_without_leader(&self) -> bool {
        self.threads.is_empty() && self.leaving.is_none()
    }
}

/// It must stay on the thread that started the root or attached: the kernel answers only to that one.
pub struct Tracer<O> {
    observer: O,
    injector: Option<Injector>,
    executables: ElfCache,
    /// `None` if it only attaches.
    root: Option<Pid>,
    root_status: Option<ExitStatus>,
    root_stopped_itself: bool,
    tasks: FxHashMap<Pid, Task>,
    processes: FxHashMap<Pid, Process>,
    collector: Collector,
    births: Births,
    held_signals: FxHashMap<Pid, HeldSignal>,
    unhooked: Unhooked,
    repeats: Repeats,
    interrupts: Interrupts,
    second_looks: SecondLooks,
    /// Processes that a look must not take again, with their start times, since pids are reused.
    let_go: FxHashSet<(Pid, Option<u64>)>,
    /// Whether it may be asked to attach to more, and so runs on with no tracee.
    expects_more: bool,
    parting: Option<Parting>,
    /// A process that has just been born, and will most likely be the next to stop.
    newest: Option<Pid>,
    last_stamp: u32,
    inbox: Inbox,
    /// Once set, the loop ends as soon as nothing depends on it, and by this time at the latest.
    finish_by: Option<Instant>,
    /// Processes that had exited when finishing began. The kernel tells how only once it has torn them down.
    dying: Vec<Pid>,
}

impl<O: Observer> Tracer<O> {
    /// The `inbox` comes from [`Remote::new`]. Without an injector, it only follows.
    pub fn new(root: &Root, injector: Option<Injector>, observer: O, inbox: Inbox) -> Self {
        let mut tracer = Self { root: Some(root.pid), ..Self::without_root(injector, observer, inbox, false) };
        if root.denial.is_none() {
            tracer.add_task(root.pid, Task { process: root.pid, inner_tid: root.pid, mode: Mode::Running });
        }
        tracer
    }

    /// For [`Self::attach`]. If it `expects_more`, it runs until it is told to finish.
    pub fn without_root(injector: Option<Injector>, observer: O, inbox: Inbox, expects_more: bool) -> Self {
        Self {
            observer,
            injector,
            executables: ElfCache::default(),
            root: None,
            root_status: None,
            root_stopped_itself: false,
            tasks: FxHashMap::default(),
            processes: FxHashMap::default(),
            collector: Collector::default(),
            births: Births::default(),
            held_signals: FxHashMap::default(),
            unhooked: Unhooked::default(),
            repeats: Repeats::default(),
            interrupts: Interrupts::default(),
            second_looks: SecondLooks::default(),
            let_go: FxHashSet::default(),
            expects_more,
            parting: None,
            newest: None,
            last_stamp: 0,
            inbox,
            finish_by: None,
            dying: Vec::new(),
        }
    }

    /// Runs until no tracee and no child is left, or until told to finish. Returns the root's status if it has ended.
    /// Tracees that remain are let go when this thread ends, which unlike a detach interrupts none of them.
    pub fn run(&mut self) -> Option<ExitStatus> {
        let (mut batch, mut idler) = (Vec::new(), Idler::new());
        loop {
            self.serve_requests();
            self.claim_overdue();
            self.deliver_held_signals();
            self.look_again();
            self.interrupt_unhooked();
            self.interrupts.retry(|tid| self.tasks.contains_key(tid));
            self.settle_parting();
            self.repeats.interrupt_overdue();
            self.repeats.sleeps.look_if_due(&self.tasks);
            if self.try_to_finish() {
                return self.root_status;
            }
            let is_over = self.collector.collect(self.tasks.keys().copied(), &mut batch).is_err() && !self.expects_more;
            match (batch.is_empty(), is_over) {
                (true, true) => return self.root_status,
                (true, false) => self.idle(&mut idler),
                (false, _) => batch.drain(..).for_each(|(tid, report)| self.dispatch(tid, report)),
            }
        }
    }

    fn idle(&mut self, idler: &mut Idler) {
        let is_running = |pid: &mut Pid| self.tasks.get(pid).is_some_and(|task| matches!(task.mode, Mode::Running));
        if let Some(pid) = self.newest.take_if(is_running).filter(|_| idler.has_time_to_spare()) {
            Dir::of(pid).warm();
        }
        let others = [
            self.collector.time_to_sweep(),
            self.repeats.time_to_alarm(),
            self.has_timed_work().then_some(TICK),
            self.births.head_starts.holds_any().then_some(head_start::POLL_INTERVAL),
        ];
        let limit = others.into_iter().flatten().fold(self.repeats.sleeps.time_to_look(), Duration::min);
        if let Some(sender) = idler.idle(limit) {
            self.collector.expect(sender);
        }
    }

    fn has_timed_work(&self) -> bool {
        self.finish_by.is_some()
            || self.births.holds_any()
            || !self.held_signals.is_empty()
            || self.unhooked.need_tries()
            || self.interrupts.needs_retry()
            || self.second_looks.are_pending()
    }

    fn dispatch(&mut self, tid: Pid, report: Report) {
        // A thread that reports again has been killed, and its earlier stop is over.
        self.held_signals.remove(&tid);
        self.births.head_starts.forget_stop(tid);
        self.interrupts.note_report(tid);
        self.repeats.sleeps.look_soon();
        if !matches!(report, Report::Died(_)) {
            self.collector.expect(tid);
        }
        match report {
            Report::Exec(stop) => self.on_exec(stop),
            report if !self.tasks.contains_key(&tid) => self.on_stranger(tid, report),
            Report::Died(status) => self.on_death(tid, status),
            Report::Signal(stop) => self.on_signal(stop),
            Report::Group(stop) => {
                self.greet_if_newborn(&stop);
                if matches!(self.tasks[&tid].mode, Mode::Running) {
                    self.repeats.let_stand(&stop);
                }
                self.unhooked.set_stopped(self.tasks[&tid].process, true);
                match (self.tasks[&tid].process, stop.signal()) {
                    (pid, signal) if Some(pid) == self.root => self.report_root_stop(pid, signal),
                    (pid, signal @ (libc::SIGTTIN | libc::SIGTTOU)) => {
                        self.observer.observe(pid, Event::Stopped { signal, by_itself: false });
                    }
                    _ => {}
                }
                self.resume(stop);
            }
            Report::Trap(stop) => {
                if !self.greet_if_newborn(&stop) {
                    self.hide_interruption(&stop, None);
                    self.inject_if_safe(&stop);
                    self.resume(stop);
                } else if let Some(stop) = self.births.head_starts.hold(stop) {
                    self.resume(stop);
                }
            }
            Report::Syscall(stop) => self.on_syscall(stop),
            Report::Spawned(stop) => self.on_spawned(stop),
            Report::Exiting(stop) => {
                self.examine_exiting(&stop);
                self.with_mode(tid, |mode| *mode = Mode::Exited);
                self.repeats.forget(tid);
                self.claim_child_of_exiting(&stop);
                self.resume(stop);
            }
        }
    }

    fn on_signal(&mut self, stop: Stopped<Signal>) {
        let (tid, signal) = (stop.tid(), stop.signal());
        if Some(self.tasks[&tid].process) == self.root && is_stop_signal(signal) {
            self.root_stopped_itself = stop.sender() == Ok(self.root);
        }
        if let Some(mailbox) = self.mailbox_of(tid).filter(|_| signal == libc::SIGSEGV)
            && safeguards::answer_counter_read(&stop, mailbox) == Ok(true)
        {
            return self.resume(stop.discard_signal());
        }
        self.hide_interruption(&stop, Some(signal));
        self.leave_early_if_ignored(&stop);
        if let Some(stop) = self.hold_for_last_flush(stop) {
            self.resume(stop);
        }
    }

    /// For a stop by `signal`, or with none for a trap.
    fn hide_interruption(&mut self, tracee: &Tracee, signal: Option<i32>) {
        if matches!(self.tasks[&tracee.tid()].mode, Mode::Running) {
            self.repeats.hide_interruption(tracee, signal, self.mailbox_of(tracee.tid()));
        }
    }

    fn mailbox_of(&self, tid: Pid) -> Option<u64> {
        self.processes.get(&self.tasks.get(&tid)?.process)?.mailbox
    }

    fn report_root_stop(&mut self, root: Pid, signal: i32) {
        self.observer.observe(root, Event::Stopped { signal, by_itself: self.root_stopped_itself });
    }

    fn on_syscall(&mut self, stop: Stopped<Plain>) {
        let Some(Task { process, mode, .. }) = self.tasks.get_mut(&stop.tid()) else { return };
        let pid = *process;
        match (&mut *mode, &self.injector) {
            (Mode::Smuggling(smuggle), Some(injector)) => {
                match smuggle.on_syscall(&stop, injector.payload(), &mut self.observer) {
                    Ok(Progress::KeepStepping) => return self.resume(stop),
                    Ok(Progress::Done) => {}
                    Err(error) => self.observer.observe(pid, Event::InjectionFailed(error.to_string())),
                }
                *mode = Mode::Running;
            }
            (Mode::Injecting(injection), _) => {
                if let Some(verdict) = injection.on_syscall(&stop) {
                    *mode = Mode::Running;
                    self.conclude_injection(pid, verdict);
                    // Its own registers make sense only at the trap that is to come, so it is not let go before that.
                    return stop.resume(Resume::Run);
                }
            }
            (Mode::RegainingPrivilege(attempt), injector) => {
                if let Some(is_repeating_exec) = attempt.on_syscall(&stop, injector.as_ref().map(Injector::payload)) {
                    *mode = Mode::Running;
                    if is_repeating_exec {
                        self.mark_leaving(pid, crate::ReleaseReason::Setuid);
                    }
                }
            }
            _ => match self.repeats.on_syscall(&stop) {
                Some(Boundary::Entry) => return self.enter_repeat(stop, pid),
                // The stop at the end of a call takes the place of any trap that was due.
                Some(Boundary::Exit) if self.unhooked.contains(pid) => {
                    self.interrupts.interrupt_if_harmless(stop.tid());
                }
                _ => {}
            },
        }
        self.resume(stop);
    }

    fn on_death(&mut self, tid: Pid, status: ExitStatus) {
        let Some(pid) = self.remove_task(tid) else { return };
        // A leader is reported only when all of its threads are gone. One that had exited before an attach never is.
        if tid == pid || self.processes[&pid].has_ended_without_leader() {
            self.processes.remove(&pid);
            self.unhooked.forget(pid);
            self.report_end(pid, status);
        } else {
            self.observer.observe(pid, Event::ThreadEnded { tid });
            self.finish_release_if_due(pid);
        }
    }

    fn report_end(&mut self, pid: Pid, status: ExitStatus) {
        if Some(pid) == self.root {
            self.root_status.get_or_insert(status);
        }
        self.observer.observe(pid, Event::Ended(status));
    }

    /// Every stop of a known thread ends here.
    fn resume<K: StopKind>(&mut self, stop: Stopped<K>) {
        let Some(stop) = self.detach_if_leaving(stop) else { return };
        let is_stepping = self.tasks.get(&stop.tid()).is_some_and(|task| task.mode.is_stepping());
        let how = if is_stepping || self.repeats.is_stepping(stop.tid()) { Resume::ToNextSyscall } else { Resume::Run };
        stop.resume(how);
    }

    fn with_mode(&mut self, tid: Pid, change: impl FnOnce(&mut Mode)) {
        if let Some(task) = self.tasks.get_mut(&tid) {
            change(&mut task.mode);
        }
    }

    fn add_task(&mut self, tid: Pid, task: Task) -> &mut Process {
        let process = self.processes.entry(task.process).or_default();
        process.threads.insert(tid);
        self.collector.expect(tid);
        self.tasks.insert(tid, task);
        process
    }

    /// Returns its process.
    fn remove_task(&mut self, tid: Pid) -> Option<Pid> {
        self.repeats.forget(tid);
        let pid = self.tasks.remove(&tid)?.process;
        self.processes.get_mut(&pid)?.threads.remove(&tid);
        Some(pid)
    }

    fn next_stamp(&mut self) -> u32 {
        self.last_stamp = self.last_stamp.wrapping_add(1).max(1);
        self.last_stamp
    }
}

fn is_stop_signal(signal: i32) -> bool {
    [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal)
}
