//! Interrupts threads, except those that are stuck in a read or a write.
//!
//! Such a call may have transferred some of its bytes, and its restart would be left with no tracer for as long as it
//! is stuck. So a thread in a transfer is interrupted only if it has made progress since the last try.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::proc::Dir;
use crate::ptrace::restart::{BlockedTransfer, blocked_transfer};
use crate::ptrace::tracee::interrupt;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How long an interrupted thread is expected to stop. A thread that is stuck in the kernel never does.
const STOP_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Interrupts {
    /// For each thread that was skipped, how often it had gone to sleep by then.
    skipped: FxHashMap<Pid, Option<u64>>,
    /// When each thread that has yet to stop was interrupted.
    in_flight: FxHashMap<Pid, Instant>,
    /// Skipped threads that must be tried again.
    deferred: Vec<Pid>,
    next_retry: Option<Instant>,
}

impl Interrupts {
    /// Returns false if the thread was skipped, and true if it was interrupted or is dying.
    pub fn interrupt_if_harmless(&mut self, tid: Pid) -> bool {
        let thread = Dir::of(tid);
        let before = self.skipped.remove(&tid);
        if let Some(transfer) = blocked_transfer(&thread) {
            let sleeps = thread.status_or_empty().sleep_count();
            if transfer == BlockedTransfer::NotRestartable || before.is_none_or(|before| before == sleeps) {
                self.skipped.insert(tid, sleeps);
                return false;
            }
        }
        self.interrupt(tid);
        true
    }

    /// For a caller that has chosen a harmless moment itself.
    pub fn interrupt(&mut self, tid: Pid) {
        if interrupt(tid) {
            self.in_flight.insert(tid, Instant::now());
        }
    }

    pub fn note_status(&mut self, tid: Pid) {
        self.in_flight.remove(&tid);
    }

    /// Whether the thread is about to stop. Its call would fail if it found no tracer there to restart it.
    pub fn is_in_flight(&self, tid: Pid) -> bool {
        self.in_flight.get(&tid).is_some_and(|since| since.elapsed() < STOP_TIMEOUT)
    }

    /// Interrupts the thread now, or at a later [`Self::retry_deferred`].
    pub fn interrupt_when_harmless(&mut self, tid: Pid) {
        if !self.interrupt_if_harmless(tid) {
            self.deferred.push(tid);
        }
    }

    pub fn retry_deferred(&mut self, is_traced: impl Fn(Pid) -> bool) {
        if self.has_deferred() && self.next_retry.is_none_or(|time| Instant::now() >= time) {
            self.next_retry = Some(Instant::now() + RETRY_INTERVAL);
            for tid in std::mem::take(&mut self.deferred) {
                if is_traced(tid) {
                    self.interrupt_when_harmless(tid);
                }
            }
        }
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }
}
