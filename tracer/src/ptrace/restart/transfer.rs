//! The remainder of a read or a write.
//!
//! Most short counts are not caused by a signal, and a restart would wait for data that the caller never asked to wait
//! for, or join two datagrams. So the kind of file decides how much the call would have transferred.

use std::time::Duration;

use libc::*;

use super::descriptor::{self, FileType, Query};
use super::kind::{self, Buffer, Direction, Kind};
use super::plan::{Deadline, Plan, Planner, Poll, max_transfer};
use crate::arch::Syscall;
use crate::proc::Dir;
use crate::ptrace::trampoline::Step;

const ALL: u64 = u64::MAX;
/// The words of a `msghdr`. An `mmsghdr` has its count in the next.
const HEADER_WORDS: usize = 7;
/// A restart must not connect again, nor add to the notifications that the caller counts on.
const ONLY_AT_FIRST: c_int = MSG_FASTOPEN | MSG_ZEROCOPY;
const ONLY_AT_LAST: c_int = MSG_EOR | MSG_OOB;

/// How a transfer blocks.
#[derive(Default)]
struct Blocking {
    /// The call returns once it has transferred this many bytes, or all that it was asked to.
    goal: u64,
    poll: Option<Poll>,
    timeout: Option<Deadline>,
    is_socket: bool,
}

/// An array of `iovec` in the thread's memory, which one step transfers.
struct VectorPart {
    array: u64,
    len: u64,
    /// The sum of its elements' lengths.
    bytes: u64,
}

impl Planner<'_> {
    pub fn transfer(&mut self, call: Syscall, direction: Direction, buffer: Buffer) -> Result<Option<Plan>, Query> {
        let Some(Blocking { goal, poll, timeout, is_socket }) = self.blocking(&call, direction)? else {
            return Ok(None);
        };
        let sends_rest = is_socket && direction == Direction::Out && self.transferred > 0 && buffer != Buffer::Messages;
        let call = if sends_rest { self.without_sigpipe(call, buffer) } else { call };
        let steps = match buffer {
            _ if kind::is_peek(&call) && self.original.result() as u64 >= goal && self.original.result() > 0 => {
                Vec::new()
            }
            _ if self.transferred == 0 => vec![self.counted(call)],
            Buffer::Plain => Vec::from_iter(self.rest_of_buffer(without_flags(call, ONLY_AT_FIRST), 1, goal)),
            Buffer::Vector if call.number == SYS_sendmsg => {
                let [_, array, len, ..] = self.original.arguments();
                self.messages_for(call, [array, len], (self.frame.total_at(), self.transferred), goal)
            }
            Buffer::Vector => self.rest_of_vector(call, goal),
            Buffer::Message => {
                self.rest_of_message(call, call.arguments[1], (self.frame.total_at(), self.transferred), goal)?
            }
            Buffer::Messages => self.rest_of_messages(call, direction, goal)?,
        };
        Ok((!steps.is_empty()).then_some(Plan { steps, poll, timeout }))
    }

    /// A send that has transferred something returns its count when the peer closes. A new send would raise SIGPIPE.
    fn without_sigpipe(&self, call: Syscall, buffer: Buffer) -> Syscall {
        let ([fd, address, len, ..], flag) = (call.arguments, MSG_NOSIGNAL as u64);
        match (kind::flags_at(&call), buffer) {
            (Some(index), _) => call.with(index, call.arguments[index] | flag),
            (None, _) if self.is_filtered => call,
            (None, Buffer::Plain) => Syscall::new(SYS_sendto, &[fd, address, len, flag]),
            (None, _) => Syscall::new(SYS_sendmsg, &[fd, 0, flag]),
        }
    }

    /// `None` if a signal makes no difference to the call, beyond EINTR.
    fn blocking(&mut self, call: &Syscall, direction: Direction) -> Result<Option<Blocking>, Query> {
        let (tid, fd) = (self.tracee.tid(), call.arguments[0]);
        // A handler ends a partial transfer, whatever SA_RESTART says. It ends a poll too, but not a new write.
        let all = Some(Blocking { goal: ALL, poll: Some(Poll { fd, direction }), ..Blocking::default() });
        match (FileType::of(tid, fd), direction) {
            (FileType::MemoryDevice, _) => Ok(Some(Blocking { goal: ALL, ..Blocking::default() })),
            (FileType::Other, _) | (FileType::Pipe, Direction::In) => Ok(None),
            (FileType::Socket, _) if self.original.will_restart() => Ok(None),
            _ if kind::has_flag(call, MSG_DONTWAIT | MSG_ERRQUEUE) || descriptor::is_nonblocking(tid, fd) => Ok(None),
            (FileType::Pipe, Direction::Out) => Ok(all),
            (FileType::Device, Direction::Out) => Ok(self.descriptors.terminal(fd)?.and(all)),
            (FileType::Device, Direction::In) => self.blocking_on_terminal(fd),
            (FileType::Socket, _) => self.blocking_on_socket(call, direction).map(Some),
        }
    }

    fn blocking_on_terminal(&mut self, fd: u64) -> Result<Option<Blocking>, Query> {
        let Some(terminal) = self.descriptors.terminal(fd)?.filter(|terminal| !terminal.is_canonical) else {
            return Ok(None);
        };
        // With a VMIN, VTIME is the time between bytes, and starts with the first byte.
        let start = match (terminal.minimum, self.transferred) {
            (0, 0) => self.times.began,
            (0, _) | (_, 0) => return Ok(None),
            _ => self.times.progressed,
        };
        let timeout = (terminal.time > Duration::ZERO).then(|| Deadline {
            deadline: start + terminal.time,
            result: 0,
            is_in_arguments: false,
        });
        Ok(Some(Blocking {
            goal: terminal.minimum,
            poll: timeout.map(|_| Poll { fd, direction: Direction::In }),
            timeout,
            is_socket: false,
        }))
    }

    fn blocking_on_socket(&mut self, call: &Syscall, direction: Direction) -> Result<Blocking, Query> {
        let fd = call.arguments[0];
        let is_stream = self.descriptors.socket_option(fd, SO_TYPE)?.map(|kind| kind == SOCK_STREAM);
        let low_water = match (direction, is_stream) {
            (Direction::In, Some(true)) => self.descriptors.socket_option(fd, SO_RCVLOWAT)?.unwrap_or(1).max(1) as u64,
            _ => 1,
        };
        let goal = match direction {
            Direction::Out => ALL,
            Direction::In if is_stream == Some(true) && kind::has_flag(call, MSG_WAITALL) => ALL,
            Direction::In => low_water,
        };
        let timeout = self.socket_deadline(fd, direction)?;
        // A poll would wait for the whole low-water mark again, and would not wait at all for what has been peeked at.
        // Unix datagrams wait for room at their destination.
        let can_poll = (low_water == 1 || self.transferred == 0)
            && !(kind::is_peek(call) && self.original.result() > 0)
            && (direction == Direction::In || is_stream == Some(true));
        Ok(Blocking { goal, poll: can_poll.then_some(Poll { fd, direction }), timeout, is_socket: true })
    }

    /// The `iovec` arrays that cover bytes `done..goal` of the caller's array: the rest of one element, and all later
    /// elements. The array is not copied, so the frame fits any stack.
    fn split_vector(&mut self, [array, len]: [u64; 2], done: u64, goal: u64) -> Vec<VectorPart> {
        let element_bytes = 2 * self.original.word_bytes();
        let bytes = self.tracee.read(array, len.min(UIO_MAXIOV as u64) as usize * element_bytes).unwrap_or_default();
        let words = self.original.decode_words(&bytes);
        let elements: &[[u64; 2]] = words.as_chunks().0;
        let total = elements.iter().fold(0u64, |sum, [_, len]| sum.saturating_add(*len));
        let goal = goal.min(total).min(max_transfer());
        let mut end = 0u64;
        for (index, &[address, element_len]) in elements.iter().enumerate() {
            let start = end;
            end = end.saturating_add(element_len);
            if end.min(goal) > done {
                let first_bytes = end.min(goal) - done;
                let rest_of_element = self.frame.put_words(&[address.wrapping_add(done - start), first_bytes]);
                let first = VectorPart { array: rest_of_element, len: 1, bytes: first_bytes };
                let later = VectorPart {
                    array: array + ((index + 1) * element_bytes) as u64,
                    len: (elements.len() - index - 1) as u64,
                    bytes: total - end,
                };
                return if goal == total && end < total { vec![first, later] } else { vec![first] };
            }
        }
        Vec::new()
    }

    /// One step for each part of a split vector. `step_for` takes an array, its length, and whether it is the last.
    fn steps_for(
        &mut self,
        vector: [u64; 2],
        (counter, mut done): (u64, u64),
        goal: u64,
        step_for: impl Fn(&mut Self, u64, u64, bool) -> Step,
    ) -> Vec<Step> {
        let parts = self.split_vector(vector, done, goal);
        let mut steps = Vec::new();
        for (index, &VectorPart { array, len, bytes }) in parts.iter().enumerate() {
            let step = step_for(self, array, len, index + 1 == parts.len());
            steps.push(Step { counter: Some((counter, done)), expected: Some(bytes as i64), ..step });
            done += bytes;
        }
        steps
    }

    fn rest_of_vector(&mut self, call: Syscall, goal: u64) -> Vec<Step> {
        let (vector, counter) = ([call.arguments[1], call.arguments[2]], (self.frame.total_at(), self.transferred));
        self.steps_for(vector, counter, goal, |_, array, len, _| Step::new(call.with(1, array).with(2, len)))
    }

    /// `call` takes one message, or a batch of one. The message's name and control data went with its first part.
    fn rest_of_message(
        &mut self,
        call: Syscall,
        header: u64,
        counter: (u64, u64),
        goal: u64,
    ) -> Result<Vec<Step>, Query> {
        let Ok([_, _, array, len, control, _, flags]) =
            self.tracee.read_abi_words::<HEADER_WORDS>(self.original, header)
        else {
            return Ok(Vec::new());
        };
        // Passed descriptors end a receive, and would be lost if they came in a restart: the kernel has overwritten the
        // size of the buffer for them.
        let may_carry_descriptors = control != 0 || flags as c_int & MSG_CTRUNC != 0;
        let receives = matches!(Kind::of(call.number), Some(Kind::Transfer(Direction::In, _)));
        if receives && may_carry_descriptors && self.descriptors.is_unix_socket(call.arguments[0])? {
            return Ok(Vec::new());
        }
        Ok(self.messages_for(call, [array, len], counter, goal))
    }

    fn messages_for(&mut self, call: Syscall, vector: [u64; 2], counter: (u64, u64), goal: u64) -> Vec<Step> {
        self.steps_for(vector, counter, goal, |planner, array, len, is_last| {
            let call = without_flags(call, if is_last { ONLY_AT_FIRST } else { ONLY_AT_FIRST | ONLY_AT_LAST });
            let length_at = planner.frame.put_words(&[0]);
            let header = planner.frame.put_words(&[0, 0, array, len, 0, 0, 0]);
            let is_batch = matches!(Kind::of(call.number), Some(Kind::Transfer(_, Buffer::Messages)));
            Step { result_at: is_batch.then_some(length_at), ..Step::new(call.with(1, header)) }
        })
    }

    fn rest_of_messages(&mut self, call: Syscall, direction: Direction, goal: u64) -> Result<Vec<Step>, Query> {
        let [fd, headers, count, flags, timeout, _] = call.arguments;
        let word_bytes = self.original.word_bytes() as u64;
        let header_at = |index: u64| headers.wrapping_add(index * (HEADER_WORDS as u64 + 1) * word_bytes);
        let mut steps = Vec::new();
        // On a stream, the last message that was counted may have been cut short.
        let last = header_at(self.transferred - 1);
        let length_at = last.wrapping_add(HEADER_WORDS as u64 * word_bytes);
        if let Ok([length]) = self.tracee.read_abi_words(self.original, length_at)
            && self.descriptors.socket_option(fd, SO_TYPE)? == Some(SOCK_STREAM)
        {
            // A seccomp filter may allow the batch call and not `sendmsg` or `recvmsg`.
            let single = Syscall::new(call.number, &[fd, 0, 1, flags]);
            steps = self.rest_of_message(single, last, (length_at, u64::from(length as u32)), goal)?;
        }
        let left = u64::from(count as u32).min(UIO_MAXIOV as u64).saturating_sub(self.transferred);
        let is_out_of_time = || self.tracee.read_abi_words(self.original, timeout) == Ok([0, 0]);
        let has_enough = direction == Direction::In && (kind::has_flag(&call, MSG_WAITFORONE) || is_out_of_time());
        if left > 0 && !has_enough {
            steps.push(self.counted(call.with(1, header_at(self.transferred)).with(2, left)));
        }
        Ok(steps)
    }
}

fn without_flags(call: Syscall, flags: c_int) -> Syscall {
    kind::flags_at(&call).map_or(call, |index| call.with(index, call.arguments[index] & !(flags as u64)))
}

/// Whether a transfer could be finished if it were interrupted now.
#[derive(PartialEq, Eq)]
pub enum BlockedTransfer {
    Restartable,
    /// A `recvmsg` that has room for descriptors.
    NotRestartable,
}

/// `None` unless the thread is blocked in a call that may have transferred part of its data.
pub fn blocked_transfer(thread: &Dir) -> Option<BlockedTransfer> {
    let call = thread.blocked_syscall()?;
    match Kind::of(call.number)? {
        Kind::Transfer(Direction::In, _) if !kind::has_flag(&call, MSG_WAITALL) => None,
        Kind::Transfer(Direction::In, Buffer::Message) if has_control_buffer(thread, &call) => {
            Some(BlockedTransfer::NotRestartable)
        }
        Kind::Transfer(..) | Kind::Copy { .. } => Some(BlockedTransfer::Restartable),
        _ => None,
    }
}

/// For a `recvmsg`. True if its header cannot be read.
pub(super) fn has_control_buffer(thread: &Dir, call: &Syscall) -> bool {
    thread.read_memory(call.arguments[1].wrapping_add(std::mem::offset_of!(msghdr, msg_control) as u64)) != Some([0; 8])
}
