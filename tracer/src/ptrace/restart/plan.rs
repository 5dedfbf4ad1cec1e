//! Works out what is left of a call.

use std::time::Duration;

use libc::*;

use super::descriptor::{Answers, FileType, Question};
use super::kind::{self, Buffer, Direction, Kind, Timeout, WOULD_BLOCK};
use super::sleeps::now;
use crate::arch::Registers;
use crate::stop::Tracee;
use crate::trampoline::{Call, Frame, Step};

/// No call moves more than this: `MAX_RW_COUNT`.
pub(super) const MAX_TRANSFER: u64 = 0x7fff_f000;
const AIO_EVENT_BYTES: u64 = 32;
const IORING_ENTER_GETEVENTS: u64 = 1;
const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
/// `IORING_ENTER_ABS_TIMER` and `IORING_ENTER_EXT_ARG_REG`
const IORING_TIMEOUT_IS_FIXED: u64 = 3 << 5;

/// On the monotonic clock. Neither is earlier than the truth, so no timeout comes early.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub began: Duration,
    /// When the call last moved something, or else began.
    pub progressed: Duration,
}

#[derive(Default)]
pub(super) struct Plan {
    /// With none, the call is made again as it was.
    pub steps: Vec<Step>,
    /// What the steps will wait for, if that can be waited for first.
    pub poll: Option<Poll>,
    pub timeout: Option<Deadline>,
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub deadline: Duration,
    /// That of a call that has moved nothing by then.
    pub result: i64,
    /// Otherwise it is a descriptor's, and each step would start it again.
    pub is_in_arguments: bool,
}

impl Deadline {
    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(now())
    }

    fn put_time_left(&self, frame: &mut Frame) -> u64 {
        let left = self.time_left();
        frame.put_words(&[left.as_secs().min(i32::MAX as u64), left.subsec_nanos().into()])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Poll(pub u64, pub Direction);

impl Poll {
    /// Also returns the address of its `pollfd`.
    pub fn step(self, frame: &mut Frame, timeout: Option<Deadline>) -> (Step, u64) {
        let events = if self.1 == Direction::In { POLLIN } else { POLLOUT };
        let pollfd = frame.put(&(u64::from(self.0 as u32) | (events as u64) << 32).to_ne_bytes());
        let call = Call::new(SYS_ppoll, &[pollfd, 1, timeout.map_or(0, |timeout| timeout.put_time_left(frame))]);
        (Step { wanted: Some(1), when_zero: timeout.map_or(0, |timeout| timeout.result), ..Step::new(call) }, pollfd)
    }
}

/// Whether a poll has found that the connection was reset, or for a sender that it is closed.
pub(super) fn is_broken(tracee: &Tracee, pollfd: u64) -> bool {
    let Ok([word]) = tracee.read_words(pollfd) else { return false };
    let (wanted, found) = ((word >> 32) as c_short, (word >> 48) as c_short);
    found & POLLHUP != 0 && (wanted == POLLOUT || found & POLLERR != 0)
}

pub(super) struct Planner<'a> {
    pub tracee: &'a Tracee,
    pub own: &'a Registers,
    /// The count that the call has reached.
    pub moved: u64,
    pub times: Times,
    /// The thread's seccomp filter may punish any call but its own.
    pub is_filtered: bool,
    pub answers: &'a mut Answers,
    pub frame: &'a mut Frame,
}

impl Planner<'_> {
    /// `None` if the call is over. It fails with what it must know first.
    pub fn rest(mut self) -> Result<Option<Plan>, Question> {
        if !kind::may_be_cut_short(self.tracee, self.own) {
            return Ok(None);
        }
        let call = self.tracee.own_call(self.own);
        let plan = match call.and_then(|call| Some((call, Kind::of(call.number)?))) {
            None => None,
            Some((call, Kind::Wait(timeout, result))) => Some(self.wait(call, timeout, result)),
            Some((call, Kind::Sleep(timeout, result))) => self.is_filtered.then(|| self.sleep(call, timeout, result)),
            Some((call, Kind::AioEvents)) => self.aio_events(call),
            Some((call, Kind::UringEnter)) => self.uring_enter(call),
            Some((call, Kind::Accept)) => self.on_socket(call, call.arguments[0], Direction::In)?,
            Some((call, Kind::Connect)) => self.connect(call)?,
            Some((call, Kind::Transfer(direction, buffer))) => self.transfer(call, direction, buffer)?,
            Some((call, Kind::Copy { input, output, count })) => self.copy(call, [input, output, count])?,
            Some((call, Kind::Fill(buffer))) => self.rest_of_buffer(call, buffer, u64::MAX).map(Self::only),
        };
        let plain_restart = (self.own.result() == super::EINTR).then(Plan::default);
        Ok(plan.or(plain_restart))
    }

    fn only(step: Step) -> Plan {
        Plan { steps: vec![step], ..Plan::default() }
    }

    /// A step whose result adds to the call's.
    pub fn counted(&self, call: Call) -> Step {
        Step { counter: Some((self.frame.total_at(), self.moved)), ..Step::new(call) }
    }

    /// `buffer` is the index of its address. `None` if the call has moved all of it, or `goal` bytes.
    pub fn rest_of_buffer(&self, call: Call, buffer: usize, goal: u64) -> Option<Step> {
        let left = call.arguments[buffer + 1].min(goal).min(MAX_TRANSFER).saturating_sub(self.moved);
        let rest = call.with(buffer, call.arguments[buffer].wrapping_add(self.moved)).with(buffer + 1, left);
        (left > 0).then(|| self.counted(rest))
    }

    fn deadline_in_arguments(&self, limit: Duration, result: i64) -> Deadline {
        Deadline { deadline: self.times.began.saturating_add(limit), result, is_in_arguments: true }
    }

    fn wait(&mut self, mut call: Call, timeout: Timeout, result: i64) -> Plan {
        let limit = match timeout {
            Timeout::Never => None,
            Timeout::Milliseconds(index) => u64::try_from(call.arguments[index] as i32).ok().map(Duration::from_millis),
            Timeout::Timespec(index) => self.tracee.read_own_words(self.own, call.arguments[index]).ok().map(timespec),
        };
        let deadline = limit.map(|limit| self.deadline_in_arguments(limit, result));
        match (timeout, deadline) {
            (Timeout::Milliseconds(index), Some(it)) => {
                call.arguments[index] = it.time_left().as_micros().div_ceil(1000) as u64
            }
            (Timeout::Timespec(index), Some(it)) => call.arguments[index] = it.put_time_left(self.frame),
            _ if self.moved == 0 => return Plan::default(),
            _ => {}
        }
        Plan { timeout: deadline, ..Self::only(self.counted(call)) }
    }

    #[allow(non_upper_case_globals)]
    fn sleep(&mut self, call: Call, timeout: Timeout, result: i64) -> Plan {
        match (call.number, timeout) {
            // Any other operation has the time at which it ends.
            (SYS_futex, _) if call.arguments[1] as c_int & FUTEX_CMD_MASK != FUTEX_WAIT => Plan::default(),
            // The kernel has stored what is left, perhaps over what was asked for.
            (SYS_nanosleep | SYS_clock_nanosleep, Timeout::Timespec(index)) if call.arguments[index + 1] != 0 => {
                Self::only(self.counted(call.with(index, call.arguments[index + 1])))
            }
            _ => self.wait(call, timeout, result),
        }
    }

    fn aio_events(&mut self, call: Call) -> Option<Plan> {
        let [_, least, most, events, ..] = call.arguments;
        let missing = least.checked_sub(self.moved).filter(|&missing| missing > 0)?;
        let rest = call.with(1, missing).with(2, most.saturating_sub(self.moved));
        Some(self.wait(rest.with(3, events.wrapping_add(self.moved * AIO_EVENT_BYTES)), Timeout::Timespec(4), 0))
    }

    /// Its result is the number that it has submitted, and says nothing of whether its wait was interrupted.
    fn uring_enter(&mut self, call: Call) -> Option<Plan> {
        let [_, to_submit, least, flags, extension, _] = call.arguments;
        let has_submitted = self.own.result() < 0 || self.moved == u64::from(to_submit as u32);
        if flags & IORING_ENTER_GETEVENTS == 0 || least as u32 == 0 || !has_submitted {
            return None;
        }
        let (mut rest, mut deadline) = (if self.moved > 0 { call.with(1, 0) } else { call }, None);
        if flags & (IORING_ENTER_EXT_ARG | IORING_TIMEOUT_IS_FIXED) == IORING_ENTER_EXT_ARG
            && let Ok([mask, sizes, limit]) = self.tracee.read_words(extension)
            && let Ok(limit) = self.tracee.read_words(limit).map(timespec)
        {
            let timeout = self.deadline_in_arguments(limit, -i64::from(ETIME));
            let left = timeout.time_left();
            let left = self.frame.put(forkline_wire::bytes_of(&[left.as_secs(), left.subsec_nanos().into()]));
            (rest, deadline) =
                (rest.with(4, self.frame.put(forkline_wire::bytes_of(&[mask, sizes, left]))), Some(timeout));
        }
        Some(Plan { timeout: deadline, ..Self::only(self.counted(rest)) })
    }

    pub fn socket_deadline(&mut self, fd: u64, direction: Direction) -> Result<Option<Deadline>, Question> {
        let option = if direction == Direction::In { SO_RCVTIMEO } else { SO_SNDTIMEO };
        let Some(limit) = self.answers.socket_timeout(self.own, fd, option)? else { return Ok(None) };
        // Each message gets the whole timeout, as does each piece of a file, and each that is sent to a Unix socket.
        let is_in_pieces = matches!(
            Kind::of_own(self.tracee, self.own),
            Some(Kind::Copy { .. } | Kind::Transfer(_, Buffer::Messages))
        );
        let is_per_piece =
            self.moved > 0 && (is_in_pieces || (direction == Direction::Out && self.answers.is_unix_socket(fd)?));
        let start = if is_per_piece { self.times.progressed } else { self.times.began };
        Ok(Some(Deadline { deadline: start.saturating_add(limit), result: WOULD_BLOCK, is_in_arguments: false }))
    }

    /// For a call that has done nothing yet. It fails with EINTR only if the socket has a timeout.
    fn on_socket(&mut self, call: Call, fd: u64, direction: Direction) -> Result<Option<Plan>, Question> {
        let timeout = self.socket_deadline(fd, direction)?;
        Ok(timeout.map(|_| Plan { steps: vec![self.counted(call)], poll: Some(Poll(fd, direction)), timeout }))
    }

    fn connect(&mut self, call: Call) -> Result<Option<Plan>, Question> {
        let Some(mut plan) = self.on_socket(call, call.arguments[0], Direction::Out)? else { return Ok(None) };
        if self.answers.is_unix_socket(call.arguments[0])? {
            // Room in a listener's backlog cannot be polled for.
            plan.poll = None;
        } else {
            plan.timeout = plan.timeout.map(|timeout| Deadline { result: -i64::from(EINPROGRESS), ..timeout });
        }
        Ok(Some(plan))
    }

    fn copy(&mut self, call: Call, [input, output, count]: [usize; 3]) -> Result<Option<Plan>, Question> {
        let [input, output] = [input, output].map(|index| call.arguments[index]);
        let [input_type, output_type] = [input, output].map(|fd| FileType::of(self.tracee.tid(), fd));
        let left = call.arguments[count].min(MAX_TRANSFER).saturating_sub(self.moved);
        match (input_type, output_type) {
            (FileType::Socket, _) if self.moved == 0 => self.on_socket(call, input, Direction::In),
            (_, FileType::Socket) if self.moved == 0 => self.on_socket(call, output, Direction::Out),
            // A pipe takes what it has room for, and the call then returns.
            (_, FileType::Pipe) if input_type != FileType::Generator || call.number != SYS_splice => Ok(None),
            _ if self.moved == 0 || left == 0 => Ok(None),
            _ => {
                let is_socket = output_type == FileType::Socket;
                let timeout = if is_socket { self.socket_deadline(output, Direction::Out)? } else { None };
                // The kernel has moved the offsets on. The input may have run out, so nothing must wait for more.
                let flags = if call.number == SYS_splice { u64::from(SPLICE_F_NONBLOCK) } else { 0 };
                let rest = call.with(count, left).with(5, call.arguments[5] | flags);
                Ok(Some(Plan { timeout, ..Self::only(self.counted(rest)) }))
            }
        }
    }
}

fn timespec([seconds, nanoseconds]: [u64; 2]) -> Duration {
    Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds))
}
