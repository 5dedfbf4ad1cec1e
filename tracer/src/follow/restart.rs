//! Hides interruptions that happen only under a tracer.
//!
//! The kernel discards an ignored signal when it is sent, unless the target is traced. Then the signal wakes it, as
//! does a tracer's interrupt. Most system calls restart unseen, but `epoll_wait` and its kin fail with EINTR, and a
//! blocking write comes back short. Those are made again here, and stepped once so that their arguments are put back.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::{ReceiveTimeout, SendTimeout};

use super::Mode;
use crate::arch::{RED_ZONE_BYTES, Registers};
use crate::proc::{self, Dir};
use crate::stop::Tracee;

const EINTR: i64 = -(libc::EINTR as i64);
/// The kernel repeats a call with this result, unless a handler runs first.
const ERESTARTNOHAND: i64 = -514;
const SYS_IO_PGETEVENTS: libc::c_long = 333;
const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
/// The stop that follows an interrupted call comes at once. One that is later belongs to some other call.
const SAME_INTERRUPTION: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
enum Remainder {
    /// The argument at this index is a timeout in milliseconds.
    Milliseconds(usize),
    /// The argument at this index points to a timeout.
    Timespec(usize),
    /// The call has moved part of the buffer in its second and third arguments.
    Bytes,
    /// The first argument is a socket, and this option of it is the timeout.
    Socket(libc::c_int),
    /// It has a timeout that cannot be shortened.
    OpaqueTimeout,
    Same,
}

/// Whether a receive with these flags takes bytes as they come until it has all that it asked for.
pub(super) fn takes_all(flags: u64) -> bool {
    flags as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL
}

fn remainder(registers: &Registers) -> Option<Remainder> {
    use libc::*;
    let (call, result) = (registers.syscall()?, registers.result());
    let waits_for_all = call == SYS_recvfrom && takes_all(registers.argument(3));
    if (call == SYS_write || call == SYS_sendto || waits_for_all) && (1..registers.argument(2) as i64).contains(&result)
    {
        return Some(Remainder::Bytes);
    }
    #[allow(non_upper_case_globals)]
    match call {
        _ if result != self::EINTR => None,
        SYS_epoll_wait | SYS_epoll_pwait => Some(Remainder::Milliseconds(3)),
        SYS_rt_sigtimedwait => Some(Remainder::Timespec(2)),
        SYS_epoll_pwait2 | SYS_semtimedop => Some(Remainder::Timespec(3)),
        SYS_io_getevents | SYS_IO_PGETEVENTS => Some(Remainder::Timespec(4)),
        SYS_io_uring_enter if registers.argument(3) & IORING_ENTER_EXT_ARG != 0 => Some(Remainder::OpaqueTimeout),
        SYS_semop | SYS_io_uring_enter => Some(Remainder::Same),
        // These fail so only on a socket that has a timeout.
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_accept | SYS_accept4 => {
            Some(Remainder::Socket(SO_RCVTIMEO))
        }
        SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => Some(Remainder::Socket(SO_SNDTIMEO)),
        _ => None,
    }
}

/// Whether the thread has been woken from a read or a write that it had done a part of.
pub(super) fn is_cut_short(registers: &Registers) -> bool {
    matches!(remainder(registers), Some(Remainder::Bytes))
}

pub(super) struct Restart {
    /// As the thread would see them if we had done nothing.
    interrupted: Registers,
    /// Counted from the first interruption, since the start of the call went unseen.
    deadline: Option<Instant>,
    phase: Phase,
    /// The stop at the end of the call takes the place of any trap that is due, so that must be asked for again.
    pub owes_trap: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Rewound,
    InCall,
    Returned(Instant),
}

impl Restart {
    pub fn is_under_way(&self) -> bool {
        !matches!(self.phase, Phase::Returned(_))
    }

    /// The kernel could not take this over: it knows nothing of the bytes that have been moved.
    pub fn is_moving_the_rest(&self) -> bool {
        self.is_under_way() && is_cut_short(&self.interrupted)
    }

    pub fn on_syscall(&mut self, tracee: &Tracee) {
        if std::mem::replace(&mut self.phase, Phase::InCall) == Phase::Rewound {
            return;
        }
        self.phase = Phase::Returned(Instant::now());
        let Ok(result) = tracee.registers().map(|registers| registers.result()) else { return };
        let moved = self.interrupted.result();
        self.interrupted.set_result(if moved > 0 { moved + result.max(0) } else { result });
        let _ = tracee.set_registers(&self.interrupted);
        if self.owes_trap {
            let _ = nix::sys::ptrace::interrupt(tracee.tid());
        }
    }
}

/// Undoes a restart that has not yet begun, and returns the thread's registers and the call's deadline.
fn settle(tracee: &Tracee, mode: &mut Mode) -> Result<(Registers, Option<Instant>), Errno> {
    let Mode::Restarting(restart) = mode else { return Ok((tracee.registers()?, None)) };
    let Restart { interrupted, deadline, phase, .. } = **restart;
    *mode = Mode::Running;
    if phase == Phase::Rewound {
        tracee.set_registers(&interrupted)?;
    }
    let registers = tracee.registers()?;
    let is_stale = matches!(phase, Phase::Returned(at) if at.elapsed() > SAME_INTERRUPTION);
    Ok((registers, deadline.filter(|_| registers == interrupted && !is_stale)))
}

/// As they would be if we had done nothing.
pub(super) fn own_registers(tracee: &Tracee, mode: &Mode) -> Result<Registers, Errno> {
    match mode {
        Mode::Restarting(restart) if restart.phase == Phase::Rewound => Ok(restart.interrupted),
        _ => tracee.registers(),
    }
}

/// Gives the thread its [`own_registers`].
pub(super) fn cancel(tracee: &Tracee, mode: &mut Mode) {
    let _ = settle(tracee, mode);
}

/// For a stop by `signal`, or with none for a trap that the tracer caused.
pub(super) fn hide_interruption(tracee: &Tracee, mode: &mut Mode, signal: Option<i32>) {
    let is_ignored = |signal| Dir::of(tracee.tid()).status().is_ok_and(|status| status.ignores(signal));
    // A write that raises one of these has ended for a reason of its own, and would raise it again at each repeat.
    let is_verdict = |remainder| matches!((remainder, signal), (Remainder::Bytes, Some(libc::SIGPIPE | libc::SIGXFSZ)));
    if matches!(mode, Mode::Running | Mode::Restarting(_))
        && let Ok((interrupted, deadline)) = settle(tracee, mode)
        && let Some(remainder) = remainder(&interrupted)
        && !is_verdict(remainder)
        && signal.is_none_or(is_ignored)
        && let Ok(deadline) = rewind(tracee, interrupted, remainder, deadline)
    {
        *mode = Mode::Restarting(Box::new(Restart { interrupted, deadline, phase: Phase::Rewound, owes_trap: false }));
    }
}

/// Returns the call's deadline, or fails if the call is not to be made again.
fn rewind(
    tracee: &Tracee,
    mut registers: Registers,
    remainder: Remainder,
    known: Option<Instant>,
) -> Result<Option<Instant>, Errno> {
    let now = Instant::now();
    let mut deadline = None;
    let mut time_left = |timeout: Duration| {
        deadline = known.or(now.checked_add(timeout));
        deadline.map_or(timeout, |deadline| deadline.saturating_duration_since(now))
    };
    match remainder {
        Remainder::Milliseconds(index) => {
            if let Ok(timeout) = u64::try_from(registers.argument(index) as i32) {
                *registers.argument_mut(index) =
                    time_left(Duration::from_millis(timeout)).as_micros().div_ceil(1000) as u64;
            }
        }
        Remainder::Timespec(index) => {
            if let Ok([seconds, nanoseconds]) = tracee.read_words(registers.argument(index)) {
                let left = time_left(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds)));
                let scratch = registers.stack_pointer().wrapping_sub(RED_ZONE_BYTES + 16) / 8 * 8;
                tracee.write_words(scratch, &[left.as_secs(), left.subsec_nanos().into()])?;
                *registers.argument_mut(index) = scratch;
            }
        }
        Remainder::Bytes => {
            let moved = registers.result() as u64;
            *registers.argument_mut(1) = registers.argument(1).wrapping_add(moved);
            *registers.argument_mut(2) -= moved;
        }
        Remainder::Socket(option) => match socket_timeout(tracee, registers.argument(0), option) {
            Some(timeout) if time_left(timeout).is_zero() => {
                registers.set_result(-i64::from(libc::EAGAIN));
                tracee.set_registers(&registers)?;
                return Err(Errno::ETIMEDOUT);
            }
            Some(_) => {}
            None => return rewind(tracee, registers, Remainder::OpaqueTimeout, known),
        },
        // Each repeat starts the timeout again, so there is only one.
        Remainder::OpaqueTimeout if known.is_some() => return Err(Errno::EINTR),
        Remainder::OpaqueTimeout => deadline = Some(now),
        Remainder::Same => {}
    }
    registers.rewind();
    tracee.set_registers(&registers).map(|()| deadline)
}

/// `None` if it has none, or if we cannot borrow the socket.
fn socket_timeout(tracee: &Tracee, fd: u64, option: libc::c_int) -> Option<Duration> {
    let socket = proc::borrow_descriptor(Dir::of(tracee.tid()).status().ok()?.relative("Tgid")?, fd)?;
    let timeout = match option {
        libc::SO_RCVTIMEO => getsockopt(&socket, ReceiveTimeout),
        _ => getsockopt(&socket, SendTimeout),
    };
    timeout
        .ok()
        .map(|it| Duration::new(it.tv_sec() as u64, it.tv_usec() as u32 * 1000))
        .filter(|timeout| !timeout.is_zero())
}

/// A stop and a continue interrupt these calls with no tracer too, so that EINTR must stay.
pub(super) fn let_stand(tracee: &Tracee, mode: &mut Mode) {
    if matches!(mode, Mode::Running | Mode::Restarting(_))
        && let Ok((mut registers, _)) = settle(tracee, mode)
        && remainder(&registers).is_some()
    {
        registers.forget_syscall();
        let _ = tracee.set_registers(&registers);
    }
}

/// For a thread that is about to lose its tracer: leaves a restart to the kernel, with its timeout started again.
/// A repeated call must end first, so it is interrupted, and `mode` stays as it is until a later stop. One that moves bytes
/// is left to finish, unless the matter `is_urgent`.
pub(super) fn hand_to_kernel(tracee: &Tracee, mode: &mut Mode, is_urgent: bool) {
    let Mode::Restarting(restart) = mode else { return };
    if restart.is_moving_the_rest() && !is_urgent {
        return;
    }
    if restart.phase != Phase::Rewound {
        let _ = nix::sys::ptrace::interrupt(tracee.tid());
    } else if let Ok((mut registers, _)) = settle(tracee, mode)
        && registers.result() == EINTR
    {
        registers.set_result(ERESTARTNOHAND);
        let _ = tracee.set_registers(&registers);
    }
}
