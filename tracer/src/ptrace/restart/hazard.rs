//! The calls in which an interrupt does harm that a restart cannot undo, for a tracer that may choose its moment.

use libc::*;
use nix::unistd::Pid;

use super::descriptor::FileType;
use super::kind::{self, Buffer, Direction, Kind};
use super::transfer::has_control_buffer;
use crate::arch::Syscall;
use crate::proc::Dir;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hazard {
    /// The call would end early, or with the wrong result.
    NotRestartable,
    /// The call looks for a signal before it looks at its timeout. So if the thread is interrupted just as the timeout
    /// wakes it, the timeout starts again.
    OnWaking,
}

impl Hazard {
    /// Whether a thread that has these arguments to its call must never be interrupted in it.
    pub fn is_unrestartable(tid: Pid, call: &Syscall) -> bool {
        match Kind::of(call.number).filter(|_| kind::has_flag(call, MSG_WAITALL)) {
            Some(Kind::Transfer(Direction::In, Buffer::Message)) => has_control_buffer(&Dir::of(tid), call),
            Some(Kind::Transfer(Direction::In, Buffer::Messages)) => true,
            _ => false,
        }
    }

    /// For a thread that is asleep. `is_filtered` says whether it has a seccomp filter.
    pub fn of_blocked(tid: Pid, is_filtered: bool) -> Option<Self> {
        let call = Dir::of(tid).blocked_syscall()?;
        if call.number == SYS_close || Self::is_unrestartable(tid, &call) {
            return Some(Self::NotRestartable);
        }
        let may_time_out = |fd| matches!(FileType::of(tid, call.arguments[fd]), FileType::Socket | FileType::Device);
        let looks_for_signal_first = match Kind::of(call.number)? {
            Kind::Transfer(..) => may_time_out(0),
            Kind::Copy { input, output, .. } => may_time_out(input) || may_time_out(output),
            Kind::Accept | Kind::Connect | Kind::AioEvents | Kind::UringEnter => true,
            // Without a filter the kernel restarts these itself, and keeps their deadlines.
            Kind::Sleep(..) => is_filtered,
            Kind::Wait(..) | Kind::Fill(_) => false,
        };
        looks_for_signal_first.then_some(Self::OnWaking)
    }
}
