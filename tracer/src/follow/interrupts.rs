//! Interrupts threads, but not while that would spoil a call that cannot be repeated.

use std::time::{Duration, Instant};

use nix::sys::ptrace;

use crate::Pid;
use crate::repeat::is_in_unrepeatable_call;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Returns whether it did, or the thread is dying.
pub(super) fn interrupt_if_harmless(tid: Pid) -> bool {
    let is_harmless = !is_in_unrepeatable_call(tid);
    if is_harmless {
        let _ = ptrace::interrupt(tid);
    }
    is_harmless
}

#[derive(Default)]
pub(super) struct Interrupts {
    overdue: Vec<Pid>,
    next_retry: Option<Instant>,
}

impl Interrupts {
    /// Now, or at a later [`Self::retry`].
    pub fn interrupt_when_harmless(&mut self, tid: Pid) {
        if !interrupt_if_harmless(tid) {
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
