//! What the tracer does with each kind of wait status.

use std::process::ExitStatus;

use nix::unistd::Pid;

use super::Tracer;
use super::births::{self, Fate, Origin};
use super::event::{Event, Observer, ReleaseReason};
use super::exec::ExecStop;
use super::tracees::State;
use super::{detach, failed_execs, snapshot};
use crate::inject::counter;
use crate::inject::exec::memfd_injection::Progress;
use crate::proc::failure::OrLog;
use crate::ptrace::stop::{
    Group, Plain, Resume, Signal, StopKind, Stopped, SyscallStop, WaitStatus, WithTid, is_stop_signal,
};

impl<O: Observer> Tracer<O> {
    pub(super) fn dispatch(&mut self, tid: Pid, status: WaitStatus) {
        self.births.parent_first.forget_stop(tid);
        self.signals.note_status(tid);
        self.deaths.holds.forget(tid);
        if !matches!(status, WaitStatus::Died(_)) {
            self.tracees.expect_status(tid);
        }
        match status {
            WaitStatus::Exec(stop) => self.on_exec(stop),
            status if !self.tracees.has_thread(tid) => self.on_unknown_thread(tid, status),
            WaitStatus::Died(status) => self.on_death(tid, status),
            WaitStatus::Signal(stop) => self.on_signal(stop),
            WaitStatus::Group(stop) => self.on_group_stop(stop),
            WaitStatus::Trap(stop) => self.on_trap(stop),
            WaitStatus::Syscall(stop) => self.on_syscall(stop),
            WaitStatus::Spawned(stop) => self.on_spawned(stop),
            WaitStatus::Exiting(stop) => self.on_exiting(stop),
        }
    }

    fn on_unknown_thread(&mut self, tid: Pid, status: WaitStatus) {
        self.births.take_unclaimed(tid);
        let root = &mut self.tracees.root;
        match status {
            WaitStatus::Died(status) => {
                self.births.remember_death(tid, status);
                self.report_end(tid, status);
            }
            WaitStatus::Trap(_) | WaitStatus::Group(_) => self.births.hold_unclaimed(tid, status),
            WaitStatus::Exiting(stop) | WaitStatus::Syscall(stop) => stop.resume(Resume::Run),
            // Job control has stopped a root that is not traced.
            WaitStatus::Signal(stop) if root.is(tid) && is_stop_signal(stop.signal()) && stop.sender().is_err() => {
                self.observer.observe(tid, root.stop_event(stop.signal()));
            }
            // A child that we released has asked its parent, which is us, to trace it.
            WaitStatus::Signal(stop) => detach::detach_unknown(stop),
            WaitStatus::Spawned(stop) | WaitStatus::Exec(stop) => detach::detach_unknown(stop),
        }
    }

    fn on_exec(&mut self, stop: Stopped<WithTid>) {
        let pid = stop.tid();
        if self.tracees.process(pid).is_none() {
            return detach::detach_unknown(stop);
        }
        let exec = ExecStop::read(&stop, self.tracees.next_serial());
        let may_inject = !self.shutdown.has_begun() && !self.detacher.is_detaching_all();
        let (outcome, will_trace_itself) = self.injections.inject_at_exec(&exec, may_inject);

        // The thread that made the call has taken the leader's id. Its old id will never be reported.
        for tid in self.tracees.remove_threads_of(pid) {
            self.signals.restarts.forget(tid);
            self.sampler.forget(tid);
        }
        self.deaths.forget(pid);
        self.injections.pending.cancel(pid);
        self.births.note_exec(pid);
        let program = exec.register(outcome, &mut self.tracees);
        self.observer.observe(pid, Event::Exec(Box::new(program)));
        if will_trace_itself {
            detach::at_next_stops(pid, ReleaseReason::LeakSanitizer, &mut self.tracees);
        }
        self.resume(stop);
    }

    fn on_signal(&mut self, stop: Stopped<Signal>) {
        let (tid, signal) = (stop.tid(), stop.signal());
        let pid = self.tracees[tid].process;
        failed_execs::on_signal(&stop, &mut self.tracees, &mut self.observer);
        if self.sampler.on_signal(&stop, &self.tracees) {
            self.signals.hide_interruption(&stop, None, &self.tracees);
            return self.resume(stop.discard_signal());
        }
        self.tracees.root.note_signal(pid, &stop);
        if signal == libc::SIGSEGV
            && let Some(mailbox) = self.tracees.mailbox_of(tid)
            && counter::emulate_read(&stop, mailbox).or_log(tid, "check its SIGSEGV") == Some(true)
        {
            return self.resume(stop.discard_signal());
        }
        self.deaths.note_delivery(&stop, &self.tracees);
        self.signals.hide_interruption(&stop, Some(signal), &self.tracees);
        self.shutdown.detach_early_if_ignored(&stop, &mut self.tracees);
        if let Some(stop) = self.signals.held.hold_if_fatal(stop, &mut self.tracees) {
            self.resume(stop);
        }
    }

    pub(super) fn deliver_held_signals(&mut self) {
        for stop in self.signals.held.take_due() {
            self.resume(stop);
        }
    }

    fn on_group_stop(&mut self, stop: Stopped<Group>) {
        births::init_if_newborn(&stop, &mut self.tracees);
        let thread = &self.tracees[stop.tid()];
        if thread.state.is_running() {
            self.signals.restarts.keep_interruption(&stop);
        }
        let (pid, signal) = (thread.process, stop.signal());
        self.injections.pending.set_stopped(pid, true);
        if self.tracees.root.is(pid) {
            self.observer.observe(pid, self.tracees.root.stop_event(signal));
        } else if matches!(signal, libc::SIGTTIN | libc::SIGTTOU) {
            self.observer.observe(pid, Event::Stopped { signal, by_itself: false });
        }
        self.resume(stop);
    }

    fn on_trap(&mut self, stop: Stopped<Plain>) {
        if births::init_if_newborn(&stop, &mut self.tracees) {
            if let Some(stop) = self.births.parent_first.hold(stop) {
                self.resume(stop);
            }
            return;
        }
        self.signals.hide_interruption(&stop, None, &self.tracees);
        self.sampler.on_trap(&stop, &self.tracees, &self.signals.restarts);
        self.injections.inject_if_safe(&stop, &mut self.tracees, &self.signals.restarts, &mut self.observer);
        self.resume(stop);
    }

    fn on_syscall(&mut self, stop: Stopped<Plain>) {
        let tid = stop.tid();
        let Some(thread) = self.tracees.thread_mut(tid) else { return };
        let pid = thread.process;
        match (&mut thread.state, self.injections.payload()) {
            (State::MemfdInjection(injection), Some(payload)) => {
                match injection.on_syscall(&stop, payload, |file| self.observer.init_arena(tid, file)) {
                    Ok(Progress::KeepStepping) => return self.resume(stop),
                    Ok(Progress::Done) => {}
                    Err(error) => self.observer.observe(pid, Event::injection_failed(pid, error.to_string())),
                }
                thread.state = State::Running;
            }
            (State::DlopenInjection(injection), _) => {
                if let Some(result) = injection.on_syscall(&stop) {
                    thread.state = State::Running;
                    self.injections.pending.complete(pid, result, &mut self.tracees, &mut self.observer);
                    // The restored registers make sense only at the trap that is to come, so do not detach before it.
                    return stop.resume(Resume::Run);
                }
            }
            (State::SetuidReexec(reexec), payload) => {
                if let Some(is_execing_again) = reexec.on_syscall(&stop, payload) {
                    thread.state = State::Running;
                    if is_execing_again {
                        detach::at_next_stops(pid, ReleaseReason::Setuid, &mut self.tracees);
                    }
                }
            }
            _ => match self.signals.restarts.on_syscall(&stop) {
                Some(SyscallStop::Entry) => return self.enter_restarted_syscall(stop, pid),
                // A syscall-exit stop takes the place of any trap that was due, and the injection needs a trap.
                Some(SyscallStop::Exit) if self.injections.pending.contains(pid) => {
                    self.signals.interrupts.interrupt_if_harmless(tid);
                }
                Some(SyscallStop::Exit) => self.sampler.on_restart_ended(&stop, &self.tracees, &self.signals.restarts),
                None => {}
            },
        }
        self.resume(stop);
    }

    /// Never detach at the syscall-entry stop of a restarted call: a detach wakes the thread as a signal would, which
    /// would cut the call short. A thread that is to be detached goes on to the syscall-exit stop.
    fn enter_restarted_syscall(&mut self, stop: Stopped<Plain>, pid: Pid) {
        if self.tracees.process(pid).is_some_and(|process| process.detaching.is_some()) {
            self.detacher.interrupt(stop.tid(), &mut self.signals.interrupts);
        }
        stop.resume(Resume::ToNextSyscall);
    }

    fn on_spawned(&mut self, stop: Stopped<WithTid>) {
        let Some(child) = stop.other_tid().or_log(stop.tid(), "read its child's id") else { return self.resume(stop) };
        let flags = births::clone_flags(&stop);
        self.claim_child(child, stop.tid(), flags);
        if flags.is_some_and(|flags| flags & (libc::CLONE_VFORK | libc::CLONE_THREAD) == 0) {
            self.births.parent_first.begin(stop.tid(), child);
        }
        self.resume(stop);
        self.dispatch_first_stop(child);
    }

    /// Adds a child that its parent has reported, unless the child is known already.
    fn claim_child(&mut self, child: Pid, parent_tid: Pid, flags: Option<i32>) {
        if self.tracees.has_thread(child) {
            return;
        }
        let Some(fate) = self.births.fate_of(child) else { return };
        self.add_child(child, Origin::reported(child, parent_tid, flags));
        if let Fate::Died(status) = fate {
            self.on_death(child, status);
        }
    }

    fn add_child(&mut self, child: Pid, origin: Origin) {
        let Some(parent) = self.births.add(child, origin, &mut self.tracees, &mut self.observer) else { return };
        if self.injections.pending.contains(parent) && !origin.shares_memory() {
            self.injections.pending.add(child, &mut self.observer);
        }
        self.detacher.on_new_process(child, &mut self.tracees, &mut self.signals.interrupts);
    }

    /// Handles a child's first stop, if that came before its parent's report.
    fn dispatch_first_stop(&mut self, child: Pid) {
        if let Some(status) = self.births.take_unclaimed(child) {
            self.dispatch(child, status);
        }
    }

    /// Resumes children whose parents have run first, and adds those whose parents have taken too long to report them.
    pub(super) fn resume_overdue_children(&mut self) {
        for stop in self.births.parent_first.take_due() {
            self.resume(stop);
        }
        for child in self.births.overdue_unclaimed() {
            self.add_child(child, Origin::from_proc(child, self.tracees.root.pid()));
            self.dispatch_first_stop(child);
        }
    }

    fn on_exiting(&mut self, stop: Stopped<Plain>) {
        let (tid, pid) = (stop.tid(), self.tracees[stop.tid()].process);
        failed_execs::on_exiting(&stop, &self.tracees, &mut self.observer);
        let speaks_for_process = tid == pid || self.tracees.is_last_live_thread(tid);
        if speaks_for_process {
            snapshot::report(&stop, pid, &self.tracees, &mut self.observer);
        }
        let is_to_be_held = self.deaths.on_exiting(&stop, &self.tracees, &mut self.observer);
        if self.tracees.is_last_live_thread(tid) {
            self.sampler.on_process_exiting(pid, &self.tracees);
        }
        if let Some(thread) = self.tracees.thread_mut(tid) {
            thread.state = State::Exited;
        }
        if let Some((child, flags)) = births::child_of_exiting(&stop, &self.tracees) {
            self.claim_child(child, tid, Some(flags));
            self.dispatch_first_stop(child);
        }
        if is_to_be_held && !self.shutdown.has_begun() {
            self.deaths.hold(stop, pid, &self.signals.restarts, &mut self.observer);
        } else if let Some(stop) = self.sampler.delay_exit(stop, &self.tracees, &self.signals.interrupts) {
            stop.resume(Resume::Run);
        }
        // These stay in `/proc` until the tracer reaps the thread, so whoever joins it need not wait for them.
        if !speaks_for_process {
            snapshot::report_name(tid, pid, &mut self.observer);
        }
        snapshot::report_times(tid, pid, &mut self.observer);
        self.signals.restarts.forget(tid);
    }

    pub(super) fn resume_held_exits(&mut self) {
        let delayed = self.sampler.take_due_exits(&self.tracees, &self.signals.interrupts);
        for stop in self.deaths.holds.take_due().into_iter().chain(delayed) {
            self.tracees.expect_status(stop.tid());
            stop.resume(Resume::Run);
        }
    }

    fn on_death(&mut self, tid: Pid, status: ExitStatus) {
        let Some(pid) = self.remove_thread(tid) else { return };
        // A leader is reported only when all of its threads are gone. A leader that exited before an attach never is.
        if tid == pid || self.tracees.process(pid).is_some_and(|process| process.has_ended_without_leader()) {
            self.tracees.remove_process(pid);
            self.injections.pending.cancel(pid);
            self.report_end(pid, status);
        } else {
            self.observer.observe(pid, Event::ThreadEnded { tid });
            self.complete_detach_if_due(pid);
        }
    }

    fn report_end(&mut self, pid: Pid, status: ExitStatus) {
        self.tracees.root.note_end(pid, status);
        self.deaths.on_end(pid, status, &mut self.observer);
        self.sampler.forget(pid);
        self.observer.observe(pid, Event::Ended(status));
    }

    /// Ends a stop of a known thread: detaches the thread if that is due, and otherwise lets it run.
    fn resume<K: StopKind>(&mut self, stop: Stopped<K>) {
        let tid = stop.tid();
        if !self.signals.restarts.is_querying(tid)
            && let Some(pid) = detach::prepare(&stop, &mut self.tracees, &mut self.observer)
        {
            if stop.detach() {
                self.remove_thread(tid);
                self.complete_detach_if_due(pid);
            }
            return;
        }
        let is_stepping = self.tracees.thread(tid).is_some_and(|thread| thread.state.is_stepping())
            || self.signals.restarts.is_stepping(tid);
        stop.resume(if is_stepping { Resume::ToNextSyscall } else { Resume::Run });
    }

    fn complete_detach_if_due(&mut self, pid: Pid) {
        if self.detacher.complete_if_due(pid, &mut self.tracees, &mut self.observer) {
            self.deaths.forget(pid);
            self.injections.pending.cancel(pid);
        }
    }

    /// Returns the thread's process.
    fn remove_thread(&mut self, tid: Pid) -> Option<Pid> {
        self.signals.restarts.forget(tid);
        self.sampler.forget(tid);
        self.tracees.remove_thread(tid)
    }
}
