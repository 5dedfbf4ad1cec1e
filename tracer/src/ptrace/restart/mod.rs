//! Restarts a system call that only the tracer's presence interrupted, so that it ends as it would have untraced.
//!
//! The kernel discards an ignored signal when it is sent, unless the target is traced. Then the signal wakes the
//! thread, as does `PTRACE_INTERRUPT`. Most calls restart unseen, but some fail with EINTR, return a short count, or
//! start their timeout again. The remainder of such a call is made from the [`Trampoline`], so it ends correctly even
//! if the tracer dies. While the tracer lives, it steps the thread and restores its registers before any handler runs.

mod descriptor;
mod finished;
mod hazard;
mod kind;
mod plan;
pub mod sleeps;
mod thread;
mod transfer;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use self::finished::FinishedCalls;
pub use self::hazard::Hazard;
use self::kind::INTERRUPTED;
use self::sleeps::{SleepTracker, now};
use self::thread::{Next, Phase, Restart, finalize_result};
pub use self::transfer::{BlockedTransfer, blocked_transfer};
use super::stop::SyscallStop;
use super::tracee::{Tracee, interrupt};
use super::trampoline::Trampoline;
use crate::arch::{ERESTARTNOHAND, ERESTARTNOINTR, ERESTARTSYS, FORGETS_SYSCALL_AT_SIGNAL, Registers};
use crate::proc::Dir;
use crate::proc::failure::OrLog;

/// The stop that follows an interrupted call comes at once. A later stop than this belongs to some other call.
const SAME_INTERRUPTION: Duration = Duration::from_millis(250);

/// The threads whose calls are being restarted.
#[derive(Default)]
pub struct Restarts {
    threads: FxHashMap<Pid, Restart>,
    /// When to interrupt threads whose restarted calls would otherwise overrun their timeouts.
    alarms: BinaryHeap<Reverse<(Duration, Pid)>>,
    pub sleeps: SleepTracker,
    finished: FinishedCalls,
}

impl Restarts {
    /// Whether the thread must stop at its next system call.
    pub fn is_stepping(&self, tid: Pid) -> bool {
        self.threads.get(&tid).is_some_and(|restart| !matches!(restart.phase, Phase::Returned(_)))
    }

    /// Whether some thread has yet to get past the syscall-entry stop of its restart.
    pub fn are_starting(&self) -> bool {
        self.threads.values().any(|restart| matches!(restart.phase, Phase::Ready(_)) || restart.is_querying())
    }

    /// Whether the thread is querying a descriptor for us. Its own call would fail if it were detached now.
    pub fn is_querying(&self, tid: Pid) -> bool {
        self.threads.get(&tid).is_some_and(Restart::is_querying)
    }

    pub fn forget(&mut self, tid: Pid) {
        self.threads.remove(&tid);
        self.finished.forget(tid);
    }

    /// For a running thread that is being interrupted. It may be at the start of a call that looks just like an earlier
    /// one, and would time out early if it were taken to be still in that.
    pub fn forget_earlier_calls(&mut self, tid: Pid) {
        self.threads.remove(&tid);
        self.sleeps.forget(tid);
    }

    /// The registers that a stopped thread has in its program, even if it is in a restart.
    pub fn program_registers(&self, tracee: &Tracee) -> Option<Registers> {
        match self.threads.get(&tracee.tid()) {
            Some(restart) if self.is_stepping(tracee.tid()) => Some(restart.original),
            _ => tracee.registers().or_log(tracee.tid(), "read its registers"),
        }
    }

    /// The thread's own registers, if it has been pointed at a restart and has yet to enter the call.
    pub fn original_registers(&self, tid: Pid) -> Option<Registers> {
        self.threads
            .get(&tid)
            .filter(|restart| matches!(restart.phase, Phase::Ready(_)))
            .map(|restart| restart.original)
    }

    /// At a stop by `signal`, or with `None` at a trap: restarts the thread's call if only tracing interrupted it.
    /// `mailbox` is that of the thread's program.
    pub fn hide_interruption(&mut self, tracee: &Tracee, signal: Option<i32>, mailbox: Option<u64>) {
        // The program's own mask is back for a moment, so the handler runs as if its signal had come before the call.
        let is_masked = |original| signal.is_some_and(|signal| kind::blocks_signal(tracee, &original, signal));
        if self.original_registers(tracee.tid()).is_some_and(is_masked) {
            return self.forget(tracee.tid());
        }
        let Some((original, known)) = self.restore_registers(tracee).or_log(tracee.tid(), "undo a restart") else {
            return;
        };
        if FORGETS_SYSCALL_AT_SIGNAL && self.is_finished(tracee, original, known.is_some(), signal) {
            return;
        }
        if !kind::may_be_interrupted(tracee, &original) {
            return;
        }
        let Some(status) = Dir::of(tracee.tid()).status().or_log(tracee.tid(), "read its status") else { return };
        if signal.is_some() && !status.has_signal_masks() {
            leave_to_kernel(tracee, original);
        } else if signal.is_none_or(|signal| status.ignores(signal)) {
            let mut restart = known.unwrap_or_else(|| {
                Restart::new(original, self.sleeps.times(tracee, &original, &status, mailbox), &status)
            });
            restart.mailbox = mailbox;
            self.continue_syscall(tracee, restart, true);
        }
    }

    /// Keeps the record of a call's end that this CPU's kernel does not. Returns whether the call must be left alone.
    fn is_finished(&mut self, tracee: &Tracee, mut original: Registers, is_restart: bool, signal: Option<i32>) -> bool {
        let tid = tracee.tid();
        if !original.is_at_syscall() || (!is_restart && self.finished.contains(tid, &original)) {
            return true;
        }
        let Some((signal, status)) = signal.map(|signal| (signal, Dir::of(tid).status_or_empty())) else {
            return false;
        };
        if status.ignores(signal) {
            return false;
        }
        // The kernel's choice between EINTR and a restart was for the trampoline's call.
        let ends_at_handler = original.will_restart() && ![ERESTARTSYS, ERESTARTNOINTR].contains(&original.result());
        if is_restart && ends_at_handler && status.catches(signal) {
            original.set_result(INTERRUPTED);
            finalize_result(tracee, original);
        }
        self.finished.add(tid, original);
        true
    }

    /// At a group-stop. A stop and a continue interrupt these calls with no tracer too, so that result must stay.
    pub fn keep_interruption(&mut self, tracee: &Tracee) {
        if let Some((original, _)) = self.restore_registers(tracee).or_log(tracee.tid(), "undo a restart")
            && kind::may_be_interrupted(tracee, &original)
        {
            finalize_result(tracee, original);
            self.finished.add(tracee.tid(), original);
        }
    }

    /// Gives the thread its own registers. Returns them, and what is known of its call.
    fn restore_registers(&mut self, tracee: &Tracee) -> Result<(Registers, Option<Restart>), Errno> {
        let (registers, known) = (tracee.registers()?, self.threads.remove(&tracee.tid()));
        match known.as_ref().map(|restart| (restart.phase, restart.original)) {
            Some((Phase::Ready(_), original)) => tracee.set_registers(&original).map(|()| (original, known)),
            Some((Phase::Returned(at), original)) if original == registers && now() - at < SAME_INTERRUPTION => {
                Ok((original, known))
            }
            _ if Trampoline::has_just_called(tracee, &registers) => {
                Restart::take_over(tracee, &registers).map(|restart| (restart.original, Some(restart)))
            }
            _ => Ok((registers, None)),
        }
    }

    /// Returns which end of a call this stop is at, or `None` if the thread has no restart.
    pub fn on_syscall(&mut self, tracee: &Tracee) -> Option<SyscallStop> {
        let mut restart = self.threads.remove(&tracee.tid())?;
        match restart.phase {
            Phase::Ready(purpose) => {
                self.store(tracee, restart, Phase::InCall(purpose));
                return Some(SyscallStop::Entry);
            }
            Phase::InCall(purpose) => {
                let next = restart.take_result(tracee, purpose).or_log(tracee.tid(), "end a restart");
                if matches!(next, Some(Next::Return | Next::End)) {
                    self.finished.add(tracee.tid(), restart.original);
                }
                match next {
                    Some(Next::Continue { may_poll }) => self.continue_syscall(tracee, restart, may_poll),
                    Some(Next::Return) => self.store(tracee, restart, Phase::Returned(now())),
                    Some(Next::End) => finalize_result(tracee, restart.original),
                    // The thread has been killed, or has unmapped its own stack.
                    None => {}
                }
            }
            Phase::Returned(_) => {}
        }
        Some(SyscallStop::Exit)
    }

    /// Starts the remainder of the call, if there is one. The thread has its own registers.
    fn continue_syscall(&mut self, tracee: &Tracee, mut restart: Restart, may_poll: bool) {
        let earlier_alarm = restart.alarm.take();
        if let Some(purpose) = restart.start_remainder(tracee, may_poll) {
            if let Some(alarm) = restart.alarm.filter(|&alarm| Some(alarm) != earlier_alarm) {
                self.alarms.push(Reverse((alarm, tracee.tid())));
            }
            self.store(tracee, restart, Phase::Ready(purpose));
        } else if !restart.original.will_restart() {
            self.finished.add(tracee.tid(), restart.original);
        }
    }

    fn store(&mut self, tracee: &Tracee, mut restart: Restart, phase: Phase) {
        restart.phase = phase;
        self.threads.insert(tracee.tid(), restart);
    }

    pub fn time_to_alarm(&self) -> Option<Duration> {
        self.alarms.peek().map(|Reverse((alarm, _))| alarm.saturating_sub(now()))
    }

    pub fn interrupt_overdue(&mut self) {
        while self.time_to_alarm() == Some(Duration::ZERO)
            && let Some(Reverse((alarm, tid))) = self.alarms.pop()
        {
            if let Some(restart) = self.threads.get_mut(&tid).filter(|restart| restart.alarm == Some(alarm)) {
                restart.alarm = None;
                interrupt(tid);
            }
        }
    }
}

/// Has the kernel restart a call that failed, unless a handler runs first.
fn leave_to_kernel(tracee: &Tracee, mut original: Registers) {
    if original.result() == INTERRUPTED {
        original.set_result(ERESTARTNOHAND);
        tracee.set_registers(&original).or_log(tracee.tid(), "have the kernel restart its call");
    }
}
