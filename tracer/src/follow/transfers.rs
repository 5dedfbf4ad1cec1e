//! Interrupts a thread without cutting short a read or a write that it is blocked in.
//!
//! Such a call may have moved some of its bytes, and an interrupt makes it return with those. The simple ones can be
//! made again for the rest, but only while the tracer stays, so that is done only to one that is flowing.

use std::time::{Duration, Instant};

use nix::sys::ptrace;
use rustc_hash::FxHashMap;

use super::restart::takes_all;
use crate::Pid;
use crate::proc::Dir;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Transfers {
    /// How often each thread that was spared had gone to sleep by then.
    spared: FxHashMap<Pid, Option<u64>>,
    overdue: Vec<Pid>,
    next_retry: Option<Instant>,
}

enum Transfer {
    Repeatable,
    Unrepeatable,
}

fn blocked_in(thread: &Dir) -> Option<Transfer> {
    use libc::*;
    let text = String::from_utf8(thread.read("syscall").ok()?).ok()?;
    let mut words = text.split(' ');
    let call: c_long = words.next()?.parse().ok()?;
    let arguments: Vec<_> = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let waits_for_all = |index: usize| arguments.get(index).is_some_and(|flags| flags & MSG_WAITALL as u64 != 0);
    #[allow(non_upper_case_globals)]
    match call {
        SYS_write | SYS_sendto => Some(Transfer::Repeatable),
        SYS_recvfrom if arguments.get(3).is_some_and(|&flags| takes_all(flags)) => Some(Transfer::Repeatable),
        SYS_recvfrom if waits_for_all(3) => Some(Transfer::Unrepeatable),
        SYS_recvmsg if waits_for_all(2) => Some(Transfer::Unrepeatable),
        SYS_writev | SYS_pwritev2 | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile => Some(Transfer::Unrepeatable),
        _ => None,
    }
}

impl Transfers {
    /// Returns whether it did, or the thread is dying.
    pub fn interrupt_if_harmless(&mut self, tid: Pid) -> bool {
        let thread = Dir::of(tid);
        let (before, transfer) = (self.spared.remove(&tid), blocked_in(&thread));
        if let Some(transfer) = transfer {
            let sleeps = thread.status().ok().and_then(|status| status.number("voluntary_ctxt_switches"));
            if matches!(transfer, Transfer::Unrepeatable) || before.is_none_or(|before| before == sleeps) {
                self.spared.insert(tid, sleeps);
                return false;
            }
        }
        let _ = ptrace::interrupt(tid);
        true
    }

    /// Now, or at a later [`Self::retry`].
    pub fn interrupt_when_harmless(&mut self, tid: Pid) {
        if !self.interrupt_if_harmless(tid) {
            self.overdue.push(tid);
        }
    }

    pub fn retry(&mut self, is_traced: impl Fn(&Pid) -> bool) {
        if self.needs_retry() && self.next_retry.is_none_or(|time| Instant::now() >= time) {
            self.next_retry = Some(Instant::now() + RETRY_INTERVAL);
            let overdue = std::mem::take(&mut self.overdue);
            overdue.into_iter().filter(is_traced).for_each(|tid| self.interrupt_when_harmless(tid));
        }
    }

    pub fn needs_retry(&self) -> bool {
        !self.overdue.is_empty()
    }
}
