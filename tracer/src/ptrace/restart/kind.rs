//! The system calls whose result a pending signal can change, though no handler runs.
//!
//! Any other call that fails with EINTR has done nothing, and is simply made again. `close` is the exception.

use libc::*;

use crate::arch::{ERESTART_RESTARTBLOCK, Registers, SYS_EPOLL_WAIT, SYS_IO_PGETEVENTS, SYS_POLL, Syscall};
use crate::ptrace::tracee::Tracee;

pub(super) const INTERRUPTED: i64 = -(EINTR as i64);
pub(super) const WOULD_BLOCK: i64 = -(EAGAIN as i64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Waits for one thing, and has this result on a timeout.
    Wait(Timeout, i64),
    /// A wait that the kernel resumes with `restart_syscall`, which a seccomp filter may forbid.
    Sleep(Timeout, i64),
    /// `io_getevents` waits for a number of events.
    AioEvents,
    UringEnter,
    Accept,
    Connect,
    Transfer(Direction, Buffer),
    /// Copies between descriptors. Each field is the index of an argument.
    Copy {
        input: usize,
        output: usize,
        count: usize,
    },
    /// Fills as much of a buffer as it can without waiting. This argument is the address, and the next the length.
    Fill(usize),
}

/// Which argument has a call's timeout, and in what form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    Never,
    Milliseconds(usize),
    Timespec(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    In,
    Out,
}

/// What a transfer's second and third arguments are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Buffer {
    /// An address and a length.
    Plain,
    /// An array of `iovec`, and its length.
    Vector,
    /// A `msghdr`, and flags.
    Message,
    /// An array of `mmsghdr`, and its length. The result counts messages.
    Messages,
}

impl Kind {
    #[allow(non_upper_case_globals)]
    pub fn of(number: c_long) -> Option<Self> {
        use Direction::{In, Out};
        Some(match number {
            SYS_EPOLL_WAIT | SYS_epoll_pwait => Self::Wait(Timeout::Milliseconds(3), 0),
            SYS_epoll_pwait2 => Self::Wait(Timeout::Timespec(3), 0),
            SYS_rt_sigtimedwait => Self::Wait(Timeout::Timespec(2), WOULD_BLOCK),
            SYS_semtimedop => Self::Wait(Timeout::Timespec(3), WOULD_BLOCK),
            SYS_semop => Self::Wait(Timeout::Never, 0),
            SYS_POLL => Self::Sleep(Timeout::Milliseconds(2), 0),
            SYS_nanosleep => Self::Sleep(Timeout::Timespec(0), 0),
            SYS_clock_nanosleep => Self::Sleep(Timeout::Timespec(2), 0),
            SYS_futex => Self::Sleep(Timeout::Timespec(3), -i64::from(ETIMEDOUT)),
            SYS_io_getevents | SYS_IO_PGETEVENTS => Self::AioEvents,
            SYS_io_uring_enter => Self::UringEnter,
            SYS_accept | SYS_accept4 => Self::Accept,
            SYS_connect => Self::Connect,
            SYS_read | SYS_pread64 | SYS_recvfrom => Self::Transfer(In, Buffer::Plain),
            SYS_write | SYS_pwrite64 | SYS_sendto => Self::Transfer(Out, Buffer::Plain),
            SYS_readv | SYS_preadv | SYS_preadv2 => Self::Transfer(In, Buffer::Vector),
            SYS_writev | SYS_pwritev | SYS_pwritev2 => Self::Transfer(Out, Buffer::Vector),
            SYS_recvmsg => Self::Transfer(In, Buffer::Message),
            SYS_sendmsg => Self::Transfer(Out, Buffer::Message),
            SYS_recvmmsg => Self::Transfer(In, Buffer::Messages),
            SYS_sendmmsg => Self::Transfer(Out, Buffer::Messages),
            SYS_sendfile => Self::Copy { input: 1, output: 0, count: 3 },
            SYS_splice | SYS_copy_file_range => Self::Copy { input: 0, output: 2, count: 4 },
            SYS_getrandom => Self::Fill(0),
            SYS_getdents64 => Self::Fill(1),
            _ => return None,
        })
    }

    pub fn of_current(tracee: &Tracee, original: &Registers) -> Option<Self> {
        Self::of(tracee.current_syscall(original)?.number)
    }
}

/// Which argument has a socket call's flags.
#[allow(non_upper_case_globals)]
pub(super) fn flags_at(call: &Syscall) -> Option<usize> {
    match call.number {
        SYS_recvfrom | SYS_sendto | SYS_recvmmsg | SYS_sendmmsg => Some(3),
        SYS_recvmsg | SYS_sendmsg => Some(2),
        _ => None,
    }
}

pub(super) fn has_flag(call: &Syscall, flag: c_int) -> bool {
    flags_at(call).is_some_and(|index| call.arguments[index] as c_int & flag != 0)
}

/// Whether a signal may have changed the call's result, judging from the registers alone.
pub(super) fn may_be_interrupted(tracee: &Tracee, original: &Registers) -> bool {
    let (call, result) = (tracee.current_syscall(original), original.result());
    if result == INTERRUPTED {
        return original.is_at_syscall() && original.syscall() != Some(SYS_close);
    }
    if was_abandoned(original) {
        return true;
    }
    if is_rewound(tracee, original) {
        return false;
    }
    let Some((call, kind)) = call.and_then(|call| Some((call, Kind::of(call.number)?))) else { return false };
    match kind {
        Kind::Sleep(..) => result == ERESTART_RESTARTBLOCK,
        // A terminal's timeout starts again with the call, and so does that of `io_pgetevents`.
        _ if original.will_restart() => [SYS_read, SYS_readv, SYS_IO_PGETEVENTS].contains(&call.number),
        // At the start of a handler the result reads 0 too.
        Kind::UringEnter => result >= 0 && original.is_just_after_syscall(),
        Kind::Wait(..) | Kind::Accept | Kind::Connect => false,
        Kind::Transfer(_, Buffer::Plain) => (1..call.arguments[2]).contains(&(result.max(0) as u64)),
        _ => result > 0,
    }
}

/// Whether the call has given up with an error other than EINTR, as the BPF verifier does at a signal.
pub(super) fn was_abandoned(original: &Registers) -> bool {
    const BPF_PROG_LOAD: u32 = 5;
    original.syscall() == Some(SYS_bpf)
        && original.argument(0) as u32 == BPF_PROG_LOAD
        && original.result() == WOULD_BLOCK
}

/// Whether the kernel has moved the thread back to make its call again, and the thread has stopped before it could.
/// Where the result would be, it then has the call's number.
fn is_rewound(tracee: &Tracee, original: &Registers) -> bool {
    let code = original.syscall_code();
    original.result() as u64 == original.raw_syscall()
        && tracee.read(original.instruction_pointer(), code.len()).is_ok_and(|found| found == code)
}

/// Whether the call has a signal mask of its own, which blocks this signal.
pub(super) fn blocks_signal(tracee: &Tracee, original: &Registers, signal: c_int) -> bool {
    let call =
        tracee.current_syscall(original).filter(|call| [SYS_epoll_pwait, SYS_epoll_pwait2].contains(&call.number));
    let can_be_blocked = signal != SIGSTOP;
    can_be_blocked
        && call
            .is_some_and(|call| tracee.read_words(call.arguments[4]).is_ok_and(|[mask]| mask >> (signal - 1) & 1 == 1))
}

/// Whether a restart gives the result of the whole call, with no sign of whether it was interrupted too.
pub(super) fn restarts_from_beginning(tracee: &Tracee, original: &Registers) -> bool {
    tracee.current_syscall(original).is_some_and(|call| call.number == SYS_io_uring_enter || is_peek(&call))
}

pub(super) fn is_peek(call: &Syscall) -> bool {
    matches!(Kind::of(call.number), Some(Kind::Transfer(Direction::In, _))) && has_flag(call, MSG_PEEK)
}

/// The count that the call has reached, and that a restart adds to.
pub(super) fn progress(tracee: &Tracee, original: &Registers) -> u64 {
    if tracee.current_syscall(original).is_some_and(|call| is_peek(&call)) {
        0
    } else {
        original.result().max(0) as u64
    }
}
