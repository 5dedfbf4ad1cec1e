//! The state of one thread while the remainder of its call is made.

use std::time::Duration;

use nix::errno::Errno;

use super::descriptor::{self, Descriptors, Query};
use super::kind::{self, INTERRUPTED, Kind};
use super::plan::{self, Plan, Planner};
use super::sleeps::{Times, now};
use crate::arch::{FORGETS_SYSCALL_AT_SIGNAL, RESTART_RESULTS, Registers};
use crate::proc::failure::OrLog;
use crate::proc::{Dir, Status};
use crate::ptrace::tracee::Tracee;
use crate::ptrace::trampoline::{Frame, Metadata, Outcome, Step, Trampoline};

/// A call that can make progress is given this long, however late it is.
const SHORTEST_ALARM: Duration = Duration::from_millis(1);

pub(super) struct Restart {
    /// The registers that the thread would see if its call ended here.
    pub original: Registers,
    times: Times,
    descriptors: Descriptors,
    /// The mailbox of the thread's program, once that has the payload.
    pub mailbox: Option<u64>,
    /// The thread has a seccomp filter, which may forbid any call but the one that it made itself.
    is_filtered: bool,
    pub phase: Phase,
    /// When the thread must be interrupted, if its call would otherwise overrun its timeout.
    pub alarm: Option<Duration>,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// The thread's registers lead to a call that it has yet to enter.
    Ready(Purpose),
    InCall(Purpose),
    /// The thread has had its own registers since this time. If it was interrupted once more, a stop follows.
    Returned(Duration),
}

/// Why the thread is making its current call.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To query a descriptor. The result is left at this address.
    Query(Query, u64),
    /// To wait for a descriptor. This is the address of the `pollfd`.
    Poll(u64),
    Remainder,
    /// The thread's own call, from its own instruction.
    Original,
}

/// What follows a call that was made for the thread.
pub(super) enum Next {
    Continue {
        may_poll: bool,
    },
    /// The thread gets the result, unless a signal turns out to have caused it.
    Return,
    /// The result is final.
    End,
}

/// What a trampoline's frame keeps of the thread's own call, so that a later tracer can take the restart over.
struct InterruptedCall {
    /// In the program's own numbering.
    number: u64,
    result: i64,
    times: Times,
}

impl InterruptedCall {
    fn encode(&self) -> Metadata {
        let Times { began, progressed } = self.times;
        [self.number, self.result as u64, began.as_nanos() as u64, progressed.as_nanos() as u64]
    }

    fn decode([number, result, began, progressed]: Metadata) -> Self {
        let times = Times { began: Duration::from_nanos(began), progressed: Duration::from_nanos(progressed) };
        Self { number, result: result as i64, times }
    }
}

impl Restart {
    pub fn new(original: Registers, times: Times, status: &Status) -> Self {
        let (descriptors, is_filtered) = (Descriptors::new(status), status.has_own_seccomp_filter());
        Self { original, times, descriptors, mailbox: None, is_filtered, phase: Phase::Returned(now()), alarm: None }
    }

    /// For a thread that an earlier tracer left in the trampoline. Gives the thread its own registers.
    pub fn take_over(tracee: &Tracee, registers: &Registers) -> Result<Self, Errno> {
        let outcome = Trampoline::outcome(tracee, registers)?;
        let InterruptedCall { result, mut times, .. } = InterruptedCall::decode(outcome.metadata);
        let mut original = original_after(&outcome);
        // Only the poll step has succeeded.
        if outcome.is_expected && outcome.total == 0 {
            original.set_result(result);
        }
        tracee.set_registers(&original)?;
        if outcome.result > 0 {
            times.progressed = now();
        }
        Ok(Self::new(original, times, &Dir::of(tracee.tid()).status_or_empty()))
    }

    pub fn is_querying(&self) -> bool {
        matches!(self.phase, Phase::Ready(Purpose::Query(..)) | Phase::InCall(Purpose::Query(..)))
    }

    fn frame(&self, total: u64) -> Frame {
        let call =
            InterruptedCall { number: self.original.raw_syscall(), result: self.original.result(), times: self.times };
        Frame::new(self.original, total, call.encode())
    }

    fn install_trampoline(&self, tracee: &Tracee) -> Option<Trampoline> {
        Trampoline::install(tracee, &self.original, self.mailbox)
    }

    /// Returns `None` if the thread's call is over.
    pub fn start_remainder(&mut self, tracee: &Tracee, may_poll: bool) -> Option<Purpose> {
        let transferred = kind::progress(tracee, &self.original);
        let mut frame = self.frame(transferred);
        let planner = Planner {
            tracee,
            original: &self.original,
            transferred,
            times: self.times,
            is_filtered: self.is_filtered,
            descriptors: &mut self.descriptors,
            frame: &mut frame,
        };
        match planner.remainder() {
            // The kernel restarts a call only during signal delivery, and the thread is past that.
            Ok(None) if self.original.will_restart() && matches!(self.phase, Phase::InCall(_)) => {
                // Only the kernel can choose between EINTR and a restart, and here it does not for a stepped call.
                self.start_steps(tracee, frame, Plan::default(), may_poll).filter(|_| !FORGETS_SYSCALL_AT_SIGNAL)
            }
            Ok(None) => None,
            Ok(Some(plan)) => self.start_steps(tracee, frame, plan, may_poll),
            Err(query) => {
                if let Some(purpose) = self.start_query(tracee, query) {
                    return Some(purpose);
                }
                self.descriptors.record(query, None);
                self.start_remainder(tracee, may_poll)
            }
        }
    }

    fn start_query(&mut self, tracee: &Tracee, query: Query) -> Option<Purpose> {
        if self.is_filtered {
            return None;
        }
        let trampoline = self.install_trampoline(tracee)?;
        let mut frame = self.frame(0);
        let (call, answer_at) = query.call(&mut frame);
        let result = if self.original.will_restart() { INTERRUPTED } else { self.original.result() };
        let steps = [Step::with_fixed_result(call, result)];
        trampoline.start(tracee, frame, &steps).or_log(tracee.tid(), "make it query a descriptor")?;
        Some(Purpose::Query(query, answer_at))
    }

    fn start_steps(&mut self, tracee: &Tracee, mut frame: Frame, plan: Plan, may_poll: bool) -> Option<Purpose> {
        let Plan { mut steps, poll, timeout } = plan;
        let trampoline = if steps.is_empty() { None } else { self.install_trampoline(tracee) };
        let poll = poll.filter(|_| may_poll && !self.is_filtered && trampoline.is_some());
        let mut purpose = Purpose::Remainder;
        if let Some(poll) = poll {
            let (step, pollfd) = poll.step(&mut frame, timeout);
            steps.insert(0, step);
            purpose = Purpose::Poll(pollfd);
        } else if let Some(timeout) = timeout.filter(|timeout| trampoline.is_none() || !timeout.is_in_arguments) {
            if may_poll && timeout.deadline <= now() {
                let so_far = self.original.result();
                self.original.set_result(if so_far > 0 { so_far } else { timeout.result });
                finalize_result(tracee, self.original);
                return None;
            }
            self.alarm = Some(timeout.deadline.max(now() + SHORTEST_ALARM));
        }
        if let Some(trampoline) = trampoline
            && trampoline.start(tracee, frame, &steps).or_log(tracee.tid(), "start the trampoline").is_some()
        {
            return Some(purpose);
        }
        // Without the trampoline, only a call that has done nothing can be made again.
        if self.original.result() >= 0 {
            return None;
        }
        let mut again = self.original;
        again.rewind();
        again.forget_syscall();
        tracee.set_registers(&again).or_log(tracee.tid(), "rewind its call")?;
        Some(Purpose::Original)
    }

    /// At the syscall-exit stop: reads the result, and gives the thread its own registers.
    pub fn take_result(&mut self, tracee: &Tracee, purpose: Purpose) -> Result<Next, Errno> {
        let (registers, before) = (tracee.registers()?, self.original.result());
        let outcome = match purpose {
            Purpose::Original => {
                self.original = registers;
                let may_have_more = Kind::of_current(tracee, &registers).is_some() && registers.result() != 0;
                return Ok(if may_have_more { Next::Continue { may_poll: true } } else { Next::Return });
            }
            _ => Trampoline::outcome(tracee, &registers)?,
        };
        let was_interrupted = is_interruption(outcome.result);
        let next = match purpose {
            Purpose::Query(query, at) => {
                let answer = tracee.read(at, descriptor::RESULT_BYTES).ok().filter(|_| outcome.result == 0);
                self.descriptors.record(query, answer);
                Next::Continue { may_poll: true }
            }
            Purpose::Poll(_) if outcome.result == 0 => {
                self.original = original_after(&outcome);
                Next::End
            }
            // A partial transfer leaves the connection's error for the next call, and a restart would consume it.
            Purpose::Poll(pollfd) if before > 0 && plan::is_broken(tracee, pollfd) => Next::End,
            Purpose::Poll(_) => Next::Continue { may_poll: was_interrupted },
            Purpose::Remainder | Purpose::Original => {
                self.original = original_after(&outcome);
                match outcome.result {
                    _ if was_interrupted => Next::Continue { may_poll: true },
                    _ if kind::restarts_from_beginning(tracee, &self.original) => Next::Return,
                    1.. => {
                        self.times.progressed = now();
                        Next::Continue { may_poll: !outcome.is_expected }
                    }
                    _ => Next::End,
                }
            }
        };
        tracee.set_registers(&self.original).map(|()| next)
    }
}

fn is_interruption(result: i64) -> bool {
    result == INTERRUPTED || RESTART_RESULTS.contains(&result)
}

/// An interrupted step leaves the result that the thread's own call had when it was interrupted.
fn original_after(outcome: &Outcome) -> Registers {
    let call = InterruptedCall::decode(outcome.metadata);
    let mut original = outcome.original;
    original.set_raw_syscall(call.number);
    if outcome.total == 0 && is_interruption(outcome.result) {
        original.set_result(if call.result == 0 { INTERRUPTED } else { call.result });
    }
    original
}

/// Makes the result final, so that no later stop restarts the call.
pub(super) fn finalize_result(tracee: &Tracee, mut original: Registers) {
    if !original.will_restart() {
        original.forget_syscall();
    }
    tracee.set_registers(&original).or_log(tracee.tid(), "set its call's result");
}
