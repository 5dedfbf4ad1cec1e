//! Works out the system calls that make up the remainder of an interrupted call.

use std::time::Duration;

use libc::*;

use super::descriptor::{Descriptors, FileType, Query};
use super::kind::{self, Buffer, Direction, INTERRUPTED, Kind, Timeout, WOULD_BLOCK};
use super::sleeps::{Times, now};
use crate::arch::{Registers, Syscall, page_bytes};
use crate::ptrace::tracee::Tracee;
use crate::ptrace::trampoline::{Frame, Step};

const AIO_EVENT_BYTES: u64 = 32;
const IORING_ENTER_GETEVENTS: u64 = 1;
const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
/// `IORING_ENTER_ABS_TIMER` and `IORING_ENTER_EXT_ARG_REG`
const IORING_TIMEOUT_IS_FIXED: u64 = 3 << 5;

/// `MAX_RW_COUNT`: no call transfers more bytes than this.
pub(super) fn max_transfer() -> u64 {
    i32::MAX as u64 / page_bytes() * page_bytes()
}

#[derive(Default)]
pub(super) struct Plan {
    /// If there are no steps, the call is made again as it was.
    pub steps: Vec<Step>,
    /// What the steps will wait for, if it can be polled for first.
    pub poll: Option<Poll>,
    pub timeout: Option<Deadline>,
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub deadline: Duration,
    /// The result of a call that has transferred nothing by the deadline.
    pub result: i64,
    /// If false, the timeout is a descriptor's, and each step would start it again.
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

/// A descriptor, and the direction in which to wait for it.
#[derive(Clone, Copy)]
pub(super) struct Poll {
    pub fd: u64,
    pub direction: Direction,
}

impl Poll {
    /// The `ppoll` step, and the address of its `pollfd`.
    pub fn step(self, frame: &mut Frame, timeout: Option<Deadline>) -> (Step, u64) {
        let events = if self.direction == Direction::In { POLLIN } else { POLLOUT };
        let pollfd = frame.put(&(u64::from(self.fd as u32) | (events as u64) << 32).to_ne_bytes());
        let call = Syscall::new(SYS_ppoll, &[pollfd, 1, timeout.map_or(0, |timeout| timeout.put_time_left(frame))]);
        (Step { expected: Some(1), when_zero: timeout.map_or(0, |timeout| timeout.result), ..Step::new(call) }, pollfd)
    }
}

/// Whether a poll has found that the connection was reset, or for a sender that it is closed.
pub(super) fn is_broken(tracee: &Tracee, pollfd: u64) -> bool {
    let Ok([word]) = tracee.read_words(pollfd) else { return false };
    let (events, revents) = ((word >> 32) as c_short, (word >> 48) as c_short);
    revents & POLLHUP != 0 && (events == POLLOUT || revents & POLLERR != 0)
}

pub(super) struct Planner<'a> {
    pub tracee: &'a Tracee,
    pub original: &'a Registers,
    /// The count that the call has reached.
    pub transferred: u64,
    pub times: Times,
    /// The thread has a seccomp filter, which may forbid any call but the one that it made itself.
    pub is_filtered: bool,
    pub descriptors: &'a mut Descriptors,
    pub frame: &'a mut Frame,
}

impl Planner<'_> {
    /// `None` if the call is over. Fails with a query whose result is needed first.
    pub fn remainder(mut self) -> Result<Option<Plan>, Query> {
        if !kind::may_be_interrupted(self.tracee, self.original) {
            return Ok(None);
        }
        let call = self.tracee.current_syscall(self.original);
        let plan = match call.and_then(|call| Some((call, Kind::of(call.number)?))) {
            None => None,
            Some((call, Kind::Wait(timeout, result))) => Some(self.wait(call, timeout, result)),
            Some((call, Kind::Sleep(timeout, result))) => self.is_filtered.then(|| self.sleep(call, timeout, result)),
            Some((call, Kind::AioEvents)) => self.aio_events(call),
            Some((call, Kind::UringEnter)) => self.uring_enter(call),
            Some((call, Kind::Accept)) => self.on_socket(call, call.arguments[0], Direction::In)?,
            Some((call, Kind::Connect)) => self.connect(call)?,
            Some((call, Kind::Transfer(direction, buffer))) => self.transfer(call, direction, buffer)?,
            Some((call, Kind::Copy { input, output, count })) => self.copy(call, input, output, count)?,
            Some((call, Kind::Fill(buffer))) => self.rest_of_buffer(call, buffer, u64::MAX).map(Self::plan_of),
        };
        let has_failed = self.original.result() == INTERRUPTED || kind::was_abandoned(self.original);
        let plain_restart = has_failed.then(Plan::default);
        Ok(plan.or(plain_restart))
    }

    fn plan_of(step: Step) -> Plan {
        Plan { steps: vec![step], ..Plan::default() }
    }

    /// A step whose result adds to the call's.
    pub fn counted(&self, call: Syscall) -> Step {
        Step { counter: Some((self.frame.total_at(), self.transferred)), ..Step::new(call) }
    }

    /// `buffer` is the argument with the address. `None` if the whole buffer, or `goal` bytes, has been transferred.
    pub fn rest_of_buffer(&self, call: Syscall, buffer: usize, goal: u64) -> Option<Step> {
        let left = call.arguments[buffer + 1].min(goal).min(max_transfer()).saturating_sub(self.transferred);
        let rest = call.with(buffer, call.arguments[buffer].wrapping_add(self.transferred)).with(buffer + 1, left);
        (left > 0).then(|| self.counted(rest))
    }

    fn deadline_in_arguments(&self, limit: Duration, result: i64) -> Deadline {
        Deadline { deadline: self.times.began.saturating_add(limit), result, is_in_arguments: true }
    }

    fn wait(&mut self, mut call: Syscall, timeout: Timeout, result: i64) -> Plan {
        let limit = match timeout {
            Timeout::Never => None,
            Timeout::Milliseconds(index) => u64::try_from(call.arguments[index] as i32).ok().map(Duration::from_millis),
            Timeout::Timespec(index) => {
                self.tracee.read_abi_words(self.original, call.arguments[index]).ok().map(timespec)
            }
        };
        let deadline = limit.map(|limit| self.deadline_in_arguments(limit, result));
        match (timeout, deadline) {
            (Timeout::Milliseconds(index), Some(deadline)) => {
                call.arguments[index] = deadline.time_left().as_micros().div_ceil(1000) as u64
            }
            (Timeout::Timespec(index), Some(deadline)) => call.arguments[index] = deadline.put_time_left(self.frame),
            _ if self.transferred == 0 => return Plan::default(),
            _ => {}
        }
        Plan { timeout: deadline, ..Self::plan_of(self.counted(call)) }
    }

    #[allow(non_upper_case_globals)]
    fn sleep(&mut self, call: Syscall, timeout: Timeout, result: i64) -> Plan {
        match (call.number, timeout) {
            // Any other operation has an absolute timeout.
            (SYS_futex, _) if call.arguments[1] as c_int & FUTEX_CMD_MASK != FUTEX_WAIT => Plan::default(),
            // The kernel has stored the remaining time, perhaps over the requested time.
            (SYS_nanosleep | SYS_clock_nanosleep, Timeout::Timespec(index)) if call.arguments[index + 1] != 0 => {
                Self::plan_of(self.counted(call.with(index, call.arguments[index + 1])))
            }
            _ => self.wait(call, timeout, result),
        }
    }

    fn aio_events(&mut self, call: Syscall) -> Option<Plan> {
        let [_, min_events, max_events, events, ..] = call.arguments;
        let missing = min_events.checked_sub(self.transferred).filter(|&missing| missing > 0)?;
        let rest = call.with(1, missing).with(2, max_events.saturating_sub(self.transferred));
        Some(self.wait(rest.with(3, events.wrapping_add(self.transferred * AIO_EVENT_BYTES)), Timeout::Timespec(4), 0))
    }

    /// The call's result is the number of entries submitted, and says nothing of whether its wait was interrupted.
    fn uring_enter(&mut self, call: Syscall) -> Option<Plan> {
        let [_, to_submit, min_events, flags, extension, _] = call.arguments;
        let has_submitted = self.original.result() < 0 || self.transferred == u64::from(to_submit as u32);
        if flags & IORING_ENTER_GETEVENTS == 0 || min_events as u32 == 0 || !has_submitted {
            return None;
        }
        // Entries that have been submitted must not be submitted again.
        let mut rest = if self.transferred > 0 { call.with(1, 0) } else { call };
        let mut deadline = None;
        if flags & (IORING_ENTER_EXT_ARG | IORING_TIMEOUT_IS_FIXED) == IORING_ENTER_EXT_ARG
            && let Ok([mask, sizes, limit]) = self.tracee.read_words(extension)
            && let Ok(limit) = self.tracee.read_words(limit).map(timespec)
        {
            let timeout = self.deadline_in_arguments(limit, -i64::from(ETIME));
            let left = timeout.time_left();
            let left = self.frame.put(forkline_wire::bytes_of(&[left.as_secs(), left.subsec_nanos().into()]));
            rest = rest.with(4, self.frame.put(forkline_wire::bytes_of(&[mask, sizes, left])));
            deadline = Some(timeout);
        }
        Some(Plan { timeout: deadline, ..Self::plan_of(self.counted(rest)) })
    }

    pub fn socket_deadline(&mut self, fd: u64, direction: Direction) -> Result<Option<Deadline>, Query> {
        let option = if direction == Direction::In { SO_RCVTIMEO } else { SO_SNDTIMEO };
        let Some(limit) = self.descriptors.socket_timeout(self.original, fd, option)? else { return Ok(None) };
        // Each message gets the whole timeout, as does each piece of a file and each piece sent to a Unix socket.
        let is_in_pieces = matches!(
            Kind::of_current(self.tracee, self.original),
            Some(Kind::Copy { .. } | Kind::Transfer(_, Buffer::Messages))
        );
        let is_per_piece = self.transferred > 0
            && (is_in_pieces || (direction == Direction::Out && self.descriptors.is_unix_socket(fd)?));
        let start = if is_per_piece { self.times.progressed } else { self.times.began };
        Ok(Some(Deadline { deadline: start.saturating_add(limit), result: WOULD_BLOCK, is_in_arguments: false }))
    }

    /// For a call that has done nothing yet. Such a call fails with EINTR only if the socket has a timeout.
    fn on_socket(&mut self, call: Syscall, fd: u64, direction: Direction) -> Result<Option<Plan>, Query> {
        let timeout = self.socket_deadline(fd, direction)?;
        Ok(timeout.map(|_| Plan { steps: vec![self.counted(call)], poll: Some(Poll { fd, direction }), timeout }))
    }

    fn connect(&mut self, call: Syscall) -> Result<Option<Plan>, Query> {
        let Some(mut plan) = self.on_socket(call, call.arguments[0], Direction::Out)? else { return Ok(None) };
        if self.descriptors.is_unix_socket(call.arguments[0])? {
            // Room in a listener's backlog cannot be polled for.
            plan.poll = None;
        } else {
            plan.timeout = plan.timeout.map(|timeout| Deadline { result: -i64::from(EINPROGRESS), ..timeout });
        }
        Ok(Some(plan))
    }

    /// `input`, `output` and `count` are indexes of arguments.
    fn copy(&mut self, call: Syscall, input: usize, output: usize, count: usize) -> Result<Option<Plan>, Query> {
        let [input, output] = [input, output].map(|index| call.arguments[index]);
        let [input_type, output_type] = [input, output].map(|fd| FileType::of(self.tracee.tid(), fd));
        let left = call.arguments[count].min(max_transfer()).saturating_sub(self.transferred);
        match (input_type, output_type) {
            (FileType::Socket, _) if self.transferred == 0 => self.on_socket(call, input, Direction::In),
            (_, FileType::Socket) if self.transferred == 0 => self.on_socket(call, output, Direction::Out),
            // A pipe takes what it has room for, and the call then returns.
            (_, FileType::Pipe) if input_type != FileType::MemoryDevice || call.number != SYS_splice => Ok(None),
            _ if self.transferred == 0 || left == 0 => Ok(None),
            _ => {
                let is_socket = output_type == FileType::Socket;
                let timeout = if is_socket { self.socket_deadline(output, Direction::Out)? } else { None };
                // The kernel has moved the offsets on. The input may have run out, so nothing must wait for more.
                let flags = if call.number == SYS_splice { u64::from(SPLICE_F_NONBLOCK) } else { 0 };
                let rest = call.with(count, left).with(5, call.arguments[5] | flags);
                Ok(Some(Plan { timeout, ..Self::plan_of(self.counted(rest)) }))
            }
        }
    }
}

fn timespec([seconds, nanoseconds]: [u64; 2]) -> Duration {
    Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds))
}
