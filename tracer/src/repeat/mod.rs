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
mod transfer;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace;
use rustc_hash::FxHashMap;

use self::descriptor::{Answers, Question};
use self::kind::Kind;
use self::plan::{Plan, Planner, Rest, Times};
pub(crate) use self::sleeps::Sleeps;
use self::sleeps::now;
pub(crate) use self::transfer::is_beyond_repair;
use crate::Pid;
use crate::arch::Registers;
use crate::proc::{Dir, Status};
use crate::stop::Tracee;
use crate::trampoline::{Frame, Notes, Outcome, Step, Trampoline};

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

struct Repeat {
    /// As the thread would see them if its call ended here.
    own: Registers,
    times: Times,
    answers: Answers,
    trampoline: Option<Trampoline>,
    /// Its seccomp filter may punish any call but the one that it made itself.
    is_filtered: bool,
    phase: Phase,
    alarm: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Phase {
    Ready(Purpose),
    InCall(Purpose),
    /// The thread has its own registers. It may have been interrupted once more, and a stop then follows.
    Returned(Duration),
}

/// Of the call that is being made.
#[derive(Clone, Copy)]
enum Purpose {
    /// Its answer is left at this address.
    Ask(Question, u64),
    /// This is the address of its `pollfd`.
    Poll(u64),
    Rest,
    /// The thread's own call, from its own instruction.
    Whole,
}

impl Repeats {
    /// Whether the thread must stop at its next system call.
    pub fn is_stepping(&self, tid: Pid) -> bool {
        self.threads.get(&tid).is_some_and(|repeat| !matches!(repeat.phase, Phase::Returned(_)))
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
        let Ok((own, known)) = self.take_back(tracee) else { return };
        if !kind::may_be_cut_short(tracee, &own) {
            return;
        }
        let Ok(status) = Dir::of(tracee.tid()).status() else { return };
        if signal.is_some() && !status.tells_of_handlers() {
            leave_to_kernel(tracee, own);
        } else if signal.is_none_or(|signal| status.ignores(signal)) {
            let repeat =
                known.unwrap_or_else(|| Repeat::new(own, self.sleeps.times(tracee, &own, &status, mailbox), &status));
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
            // An earlier tracer has left it there.
            _ if Trampoline::just_left(tracee, &registers).is_some() => {
                let outcome = Trampoline::outcome(tracee, &registers)?;
                let [.., began, progressed] = outcome.notes.map(Duration::from_nanos);
                let progressed = if outcome.result > 0 { now() } else { progressed };
                let mut own = own_after(&outcome);
                if outcome.is_as_wanted && outcome.total == 0 {
                    own.set_result(outcome.notes[1] as i64);
                }
                tracee.set_registers(&own)?;
                Ok((
                    own,
                    Some(Repeat::new(
                        own,
                        Times { began, progressed },
                        &Dir::of(tracee.tid()).status().unwrap_or_default(),
                    )),
                ))
            }
            _ => Ok((registers, None)),
        }
    }

    /// Returns whether this is the end of a call.
    pub fn on_syscall(&mut self, tracee: &Tracee) -> bool {
        let Some(mut repeat) = self.threads.remove(&tracee.tid()) else { return false };
        match repeat.phase {
            Phase::Ready(purpose) => {
                self.threads.insert(tracee.tid(), Repeat { phase: Phase::InCall(purpose), ..repeat });
                return false;
            }
            Phase::InCall(purpose) => match repeat.take_result(tracee, purpose) {
                Ok(Next::GoOn { may_poll }) => self.go_on(tracee, repeat, may_poll),
                Ok(Next::Return) => {
                    drop(self.threads.insert(tracee.tid(), Repeat { phase: Phase::Returned(now()), ..repeat }))
                }
                Ok(Next::End) => end_call(tracee, repeat.own),
                // It has been killed, or has unmapped its own stack.
                Err(_) => {}
            },
            Phase::Returned(_) => {}
        }
        true
    }

    /// The thread has its own registers.
    fn go_on(&mut self, tracee: &Tracee, mut repeat: Repeat, may_poll: bool) {
        let earlier_alarm = repeat.alarm.take();
        if let Some(purpose) = repeat.start_rest(tracee, may_poll) {
            let alarm = repeat.alarm.filter(|&alarm| Some(alarm) != earlier_alarm);
            self.alarms.extend(alarm.map(|alarm| Reverse((alarm, tracee.tid()))));
            self.threads.insert(tracee.tid(), Repeat { phase: Phase::Ready(purpose), ..repeat });
        }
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

/// What follows a call that was made for the thread.
enum Next {
    GoOn {
        may_poll: bool,
    },
    /// It gets the result, unless a signal turns out to have caused that.
    Return,
    End,
}

impl Repeat {
    fn new(own: Registers, times: Times, status: &Status) -> Self {
        let (answers, is_filtered) = (Answers::new(status), status.has_own_seccomp_filter());
        Self { own, times, answers, trampoline: None, is_filtered, phase: Phase::Returned(now()), alarm: None }
    }

    fn frame(&self, total: u64) -> Frame {
        let [began, progressed] = [self.times.began, self.times.progressed].map(|time| time.as_nanos() as u64);
        let notes: Notes = [self.own.raw_syscall(), self.own.result() as u64, began, progressed];
        Frame::new(self.own, total, notes)
    }

    fn install_trampoline(&mut self, tracee: &Tracee) -> Option<Trampoline> {
        self.trampoline = self.trampoline.or_else(|| Trampoline::install(tracee, &self.own));
        self.trampoline
    }

    /// Returns `None` if the thread's call is over.
    fn start_rest(&mut self, tracee: &Tracee, may_poll: bool) -> Option<Purpose> {
        let moved = kind::progress(tracee, &self.own);
        let mut frame = self.frame(moved);
        let planner =
            Planner { tracee, own: &self.own, moved, times: self.times, answers: &mut self.answers, frame: &mut frame };
        match planner.rest() {
            // The kernel restarts a call only on the way to a signal, and the thread has left that.
            Ok(Rest::Nothing) if self.own.will_restart() && matches!(self.phase, Phase::InCall(_)) => {
                self.start_steps(tracee, frame, Plan::default(), may_poll)
            }
            Ok(Rest::Nothing) => None,
            Ok(Rest::Steps(plan)) => self.start_steps(tracee, frame, plan, may_poll),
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
            // A call that is ready is given a moment, however late it is.
            self.alarm = Some(timeout.deadline.max(now() + Duration::from_millis(1)));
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
    fn take_result(&mut self, tracee: &Tracee, purpose: Purpose) -> Result<Next, Errno> {
        let (registers, before) = (tracee.registers()?, self.own.result());
        let outcome = match purpose {
            Purpose::Whole => {
                self.own = registers;
                let is_known = Kind::of_own(tracee, &registers).is_some();
                return Ok(if is_known && registers.result() != 0 {
                    Next::GoOn { may_poll: true }
                } else {
                    Next::Return
                });
            }
            _ => Trampoline::outcome(tracee, &registers)?,
        };
        let was_interrupted = is_interruption(outcome.result);
        let next = match purpose {
            Purpose::Ask(question, at) => {
                self.answers
                    .note(question, tracee.read(at, descriptor::ANSWER_BYTES).ok().filter(|_| outcome.result == 0));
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
    result == EINTR || crate::arch::RESTART_RESULTS.contains(&result)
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

/// Has the kernel restart a call that failed, unless a handler runs first.
fn leave_to_kernel(tracee: &Tracee, mut own: Registers) {
    const ERESTARTNOHAND: i64 = -514;
    if own.result() == EINTR {
        own.set_result(ERESTARTNOHAND);
        // It fails only for a thread that has been killed.
        let _ = tracee.set_registers(&own);
    }
}

/// Makes the result final, so that no later stop repeats the call.
fn end_call(tracee: &Tracee, mut own: Registers) {
    if !own.will_restart() {
        own.forget_syscall();
    }
    // It fails only for a thread that has been killed.
    let _ = tracee.set_registers(&own);
}
