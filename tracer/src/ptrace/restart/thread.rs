//! One thread's way through the rest of its call.

use std::time::Duration;

use nix::errno::Errno;

use super::EINTR;
use super::descriptor::{self, Answers, Question};
use super::kind::{self, Kind};
use super::plan::{self, Plan, Planner, Times};
use super::sleeps::now;
use crate::arch::{RESTART_RESULTS, Registers};
use crate::proc::{Dir, Status};
use crate::stop::Tracee;
use crate::trampoline::{Frame, Outcome, Step, Trampoline};

/// A call that is ready to go on is given this long, however late it is.
const SHORTEST_ALARM: Duration = Duration::from_millis(1);

pub(super) struct Repeat {
    /// As the thread would see them if its call ended here.
    pub own: Registers,
    times: Times,
    answers: Answers,
    /// That of its program, once that has the payload.
    pub mailbox: Option<u64>,
    /// Its seccomp filter may punish any call but the one that it made itself.
    is_filtered: bool,
    pub phase: Phase,
    /// When it must be interrupted, if its call would otherwise overrun its timeout.
    pub alarm: Option<Duration>,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// Its registers lead to a call that it has yet to enter.
    Ready(Purpose),
    InCall(Purpose),
    /// The thread has its own registers. It may have been interrupted once more, and a stop then follows.
    Returned(Duration),
}

/// Of the call that is being made.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// Its answer is left at this address.
    Ask(Question, u64),
    /// This is the address of its `pollfd`.
    Poll(u64),
    Rest,
    /// The thread's own call, from its own instruction.
    Whole,
}

/// What follows a call that was made for the thread.
pub(super) enum Next {
    GoOn {
        may_poll: bool,
    },
    /// It gets the result, unless a signal turns out to have caused that.
    Return,
    End,
}

impl Repeat {
    pub fn new(own: Registers, times: Times, status: &Status) -> Self {
        let (answers, is_filtered) = (Answers::new(status), status.has_own_seccomp_filter());
        Self { own, times, answers, mailbox: None, is_filtered, phase: Phase::Returned(now()), alarm: None }
    }

    /// For a thread that an earlier tracer left in the trampoline. Gives it its own registers.
    pub fn take_over(tracee: &Tracee, registers: &Registers) -> Result<Self, Errno> {
        let outcome = Trampoline::outcome(tracee, registers)?;
        let ([_, interrupted, began, progressed], mut own) = (outcome.notes, own_after(&outcome));
        // Only its poll has succeeded.
        if outcome.is_as_wanted && outcome.total == 0 {
            own.set_result(interrupted as i64);
        }
        tracee.set_registers(&own)?;
        let progressed = if outcome.result > 0 { now() } else { Duration::from_nanos(progressed) };
        let times = Times { began: Duration::from_nanos(began), progressed };
        Ok(Self::new(own, times, &Dir::of(tracee.tid()).status().unwrap_or_default()))
    }

    fn frame(&self, total: u64) -> Frame {
        let [began, progressed] = [self.times.began, self.times.progressed].map(|time| time.as_nanos() as u64);
        Frame::new(self.own, total, [self.own.raw_syscall(), self.own.result() as u64, began, progressed])
    }

    fn install_trampoline(&self, tracee: &Tracee) -> Option<Trampoline> {
        Trampoline::install(tracee, &self.own, self.mailbox)
    }

    /// Returns `None` if the thread's call is over.
    pub fn start_rest(&mut self, tracee: &Tracee, may_poll: bool) -> Option<Purpose> {
        let moved = kind::progress(tracee, &self.own);
        let mut frame = self.frame(moved);
        let planner = Planner {
            tracee,
            own: &self.own,
            moved,
            times: self.times,
            is_filtered: self.is_filtered,
            answers: &mut self.answers,
            frame: &mut frame,
        };
        match planner.rest() {
            // The kernel restarts a call only on the way to a signal, and the thread has left that.
            Ok(None) if self.own.will_restart() && matches!(self.phase, Phase::InCall(_)) => {
                self.start_steps(tracee, frame, Plan::default(), may_poll)
            }
            Ok(None) => None,
            Ok(Some(plan)) => self.start_steps(tracee, frame, plan, may_poll),
            Err(question) => self.ask(tracee, question).or_else(|| {
                self.answers.note(question, None);
                self.start_rest(tracee, may_poll)
            }),
        }
    }

    fn ask(&mut self, tracee: &Tracee, question: Question) -> Option<Purpose> {
        let trampoline = if self.is_filtered { None } else { self.install_trampoline(tracee) }?;
        let mut frame = self.frame(0);
        let (call, answer_at) = question.call(&mut frame);
        let result = if self.own.will_restart() { EINTR } else { self.own.result() };
        trampoline.start(tracee, frame, &[Step::unseen(call, result)]).ok().map(|()| Purpose::Ask(question, answer_at))
    }

    fn start_steps(&mut self, tracee: &Tracee, mut frame: Frame, plan: Plan, may_poll: bool) -> Option<Purpose> {
        let Plan { mut steps, poll, timeout } = plan;
        let trampoline = if steps.is_empty() { None } else { self.install_trampoline(tracee) };
        let poll = poll.filter(|_| may_poll && !self.is_filtered && trampoline.is_some());
        let mut purpose = Purpose::Rest;
        if let Some(poll) = poll {
            let (step, pollfd) = poll.step(&mut frame, timeout);
            steps.insert(0, step);
            purpose = Purpose::Poll(pollfd);
        } else if let Some(timeout) = timeout.filter(|timeout| trampoline.is_none() || !timeout.is_in_arguments) {
            if may_poll && timeout.deadline <= now() {
                self.own.set_result(if self.own.result() > 0 { self.own.result() } else { timeout.result });
                end_call(tracee, self.own);
                return None;
            }
            self.alarm = Some(timeout.deadline.max(now() + SHORTEST_ALARM));
        }
        if trampoline.is_some_and(|trampoline| trampoline.start(tracee, frame, &steps).is_ok()) {
            return Some(purpose);
        }
        let mut again = Some(self.own).filter(|own| own.result() < 0)?;
        again.rewind();
        again.forget_syscall();
        tracee.set_registers(&again).ok().map(|()| Purpose::Whole)
    }

    /// Gives the thread its own registers.
    pub fn take_result(&mut self, tracee: &Tracee, purpose: Purpose) -> Result<Next, Errno> {
        let (registers, before) = (tracee.registers()?, self.own.result());
        let outcome = match purpose {
            Purpose::Whole => {
                self.own = registers;
                let may_have_more = Kind::of_own(tracee, &registers).is_some() && registers.result() != 0;
                return Ok(if may_have_more { Next::GoOn { may_poll: true } } else { Next::Return });
            }
            _ => Trampoline::outcome(tracee, &registers)?,
        };
        let was_interrupted = is_interruption(outcome.result);
        let next = match purpose {
            Purpose::Ask(question, at) => {
                let answer = tracee.read(at, descriptor::ANSWER_BYTES).ok().filter(|_| outcome.result == 0);
                self.answers.note(question, answer);
                Next::GoOn { may_poll: true }
            }
            Purpose::Poll(_) if outcome.result == 0 => {
                self.own = own_after(&outcome);
                Next::End
            }
            // A call that has moved something leaves the connection's error for the next one, and a repeat would take it.
            Purpose::Poll(pollfd) if before > 0 && plan::is_broken(tracee, pollfd) => Next::End,
            Purpose::Poll(_) => Next::GoOn { may_poll: was_interrupted },
            Purpose::Rest | Purpose::Whole => {
                self.own = own_after(&outcome);
                match outcome.result {
                    _ if was_interrupted => Next::GoOn { may_poll: true },
                    _ if kind::repeats_whole(tracee, &self.own) => Next::Return,
                    1.. => {
                        self.times.progressed = now();
                        Next::GoOn { may_poll: !outcome.is_as_wanted }
                    }
                    _ => Next::End,
                }
            }
        };
        tracee.set_registers(&self.own).map(|()| next)
    }
}

fn is_interruption(result: i64) -> bool {
    result == EINTR || RESTART_RESULTS.contains(&result)
}

/// An interrupted step leaves the result that the thread's own call had when it was interrupted.
fn own_after(outcome: &Outcome) -> Registers {
    let (mut own, [number, interrupted, ..]) = (outcome.own, outcome.notes);
    own.set_raw_syscall(number);
    if outcome.total == 0 && is_interruption(outcome.result) {
        own.set_result(if interrupted == 0 { EINTR } else { interrupted as i64 });
    }
    own
}

/// Makes the result final, so that no later stop repeats the call.
pub(super) fn end_call(tracee: &Tracee, mut own: Registers) {
    if !own.will_restart() {
        own.forget_syscall();
    }
    // It fails only for a thread that has been killed.
    let _ = tracee.set_registers(&own);
}
