//! Has a system call that only the tracer's presence cut short end as it would have untraced.
//!
//! The kernel discards an ignored signal when it is sent, unless the target is traced. Then the signal wakes it, as
//! does a tracer's interrupt. Most calls restart unseen, but some fail with EINTR, come back with a short count, or start
//! their timeout again. What is left of such a call is made from the [`Trampoline`], so it ends rightly even if the
//! tracer goes. While the tracer stays it steps the thread, and takes it back to its own registers before any handler runs.

mod descriptor;
mod kind;
mod plan;
mod sleeps;
mod thread;
mod transfer;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace;
use rustc_hash::FxHashMap;

pub(crate) use self::sleeps::Sleeps;
use self::sleeps::now;
use self::thread::{Next, Phase, Repeat, end_call};
pub(crate) use self::transfer::{BlockedTransfer, blocked_transfer};
use crate::Pid;
use crate::arch::Registers;
use crate::proc::Dir;
use crate::remote_call::Boundary;
use crate::stop::Tracee;
use crate::trampoline::Trampoline;

const EINTR: i64 = -(libc::EINTR as i64);
/// The stop that follows an interrupted call comes at once. One that is later belongs to some other call.
const SAME_INTERRUPTION: Duration = Duration::from_millis(250);

/// The threads whose calls are being repeated.
#[derive(Default)]
pub(crate) struct Repeats {
    threads: FxHashMap<Pid, Repeat>,
    /// Timeouts that the repeated calls would overrun, if they were not interrupted.
    alarms: BinaryHeap<Reverse<(Duration, Pid)>>,
    pub sleeps: Sleeps,
}

impl Repeats {
    /// Whether the thread must stop at its next system call.
    pub fn is_stepping(&self, tid: Pid) -> bool {
        self.threads.get(&tid).is_some_and(|repeat| !matches!(repeat.phase, Phase::Returned(_)))
    }

    /// Whether some thread has yet to get past the stop at the start of its repeat.
    pub fn are_starting(&self) -> bool {
        self.threads.values().any(|repeat| matches!(repeat.phase, Phase::Ready(_)))
    }

    pub fn forget(&mut self, tid: Pid) {
        self.threads.remove(&tid);
    }

    /// Those that it has been diverted from, if it has yet to make a call for us.
    pub fn own_registers(&self, tid: Pid) -> Option<Registers> {
        self.threads.get(&tid).filter(|repeat| matches!(repeat.phase, Phase::Ready(_))).map(|repeat| repeat.own)
    }

    /// For a stop by `signal`, or with none for a trap. `mailbox` is that of the thread's program.
    pub fn hide_interruption(&mut self, tracee: &Tracee, signal: Option<i32>, mailbox: Option<u64>) {
        // The program's own mask is back for a moment, so the handler runs as if its signal had come before the call.
        let is_masked = |own| signal.is_some_and(|signal| kind::masks(tracee, &own, signal));
        if self.own_registers(tracee.tid()).is_some_and(is_masked) {
            return self.forget(tracee.tid());
        }
        let Ok((own, known)) = self.take_back(tracee) else { return };
        if !kind::may_be_cut_short(tracee, &own) {
            return;
        }
        let Ok(status) = Dir::of(tracee.tid()).status() else { return };
        if signal.is_some() && !status.tells_of_handlers() {
            leave_to_kernel(tracee, own);
        } else if signal.is_none_or(|signal| status.ignores(signal)) {
            let mut repeat =
                known.unwrap_or_else(|| Repeat::new(own, self.sleeps.times(tracee, &own, &status, mailbox), &status));
            repeat.mailbox = mailbox;
            self.go_on(tracee, repeat, true);
        }
    }

    /// A stop and a continue cut these calls short with no tracer too, so that result must stay.
    pub fn let_stand(&mut self, tracee: &Tracee) {
        if let Ok((own, _)) = self.take_back(tracee)
            && kind::may_be_cut_short(tracee, &own)
        {
            end_call(tracee, own);
        }
    }

    /// Gives the thread its own registers. Returns those, and what is known of its call.
    fn take_back(&mut self, tracee: &Tracee) -> Result<(Registers, Option<Repeat>), Errno> {
        let (registers, known) = (tracee.registers()?, self.threads.remove(&tracee.tid()));
        match known.as_ref().map(|repeat| (repeat.phase, repeat.own)) {
            Some((Phase::Ready(_), own)) => tracee.set_registers(&own).map(|()| (own, known)),
            Some((Phase::Returned(at), own)) if own == registers && now() - at < SAME_INTERRUPTION => Ok((own, known)),
            _ if Trampoline::has_just_called(tracee, &registers) => {
                Repeat::take_over(tracee, &registers).map(|repeat| (repeat.own, Some(repeat)))
            }
            _ => Ok((registers, None)),
        }
    }

    /// Returns which end of a call this is, or `None` if the thread has no repeat.
    pub fn on_syscall(&mut self, tracee: &Tracee) -> Option<Boundary> {
        let mut repeat = self.threads.remove(&tracee.tid())?;
        match repeat.phase {
            Phase::Ready(purpose) => {
                self.keep(tracee, repeat, Phase::InCall(purpose));
                return Some(Boundary::Entry);
            }
            Phase::InCall(purpose) => match repeat.take_result(tracee, purpose) {
                Ok(Next::GoOn { may_poll }) => self.go_on(tracee, repeat, may_poll),
                Ok(Next::Return) => self.keep(tracee, repeat, Phase::Returned(now())),
                Ok(Next::End) => end_call(tracee, repeat.own),
                // It has been killed, or has unmapped its own stack.
                Err(_) => {}
            },
            Phase::Returned(_) => {}
        }
        Some(Boundary::Exit)
    }

    /// The thread has its own registers.
    fn go_on(&mut self, tracee: &Tracee, mut repeat: Repeat, may_poll: bool) {
        let earlier_alarm = repeat.alarm.take();
        if let Some(purpose) = repeat.start_rest(tracee, may_poll) {
            let alarm = repeat.alarm.filter(|&alarm| Some(alarm) != earlier_alarm);
            self.alarms.extend(alarm.map(|alarm| Reverse((alarm, tracee.tid()))));
            self.keep(tracee, repeat, Phase::Ready(purpose));
        }
    }

    fn keep(&mut self, tracee: &Tracee, mut repeat: Repeat, phase: Phase) {
        repeat.phase = phase;
        self.threads.insert(tracee.tid(), repeat);
    }

    pub fn time_to_alarm(&self) -> Option<Duration> {
        self.alarms.peek().map(|Reverse((alarm, _))| alarm.saturating_sub(now()))
    }

    pub fn interrupt_overdue(&mut self) {
        while self.time_to_alarm() == Some(Duration::ZERO)
            && let Some(Reverse((alarm, tid))) = self.alarms.pop()
        {
            if let Some(repeat) = self.threads.get_mut(&tid).filter(|repeat| repeat.alarm == Some(alarm)) {
                repeat.alarm = None;
                // It fails only for a thread that is dying.
                let _ = ptrace::interrupt(tid);
            }
        }
    }
}

/// Has the kernel restart a call that failed, unless a handler runs first.
fn leave_to_kernel(tracee: &Tracee, mut own: Registers) {
    const ERESTARTNOHAND: i64 = -514;
    if own.result() == EINTR {
        own.set_result(ERESTARTNOHAND);
        // It fails only for a thread that has been killed.
        let _ = tracee.set_registers(&own);
    }
}
