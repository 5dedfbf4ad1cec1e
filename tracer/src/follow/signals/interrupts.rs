//! Interrupts threads, but not one that is stuck in a read or a write.
//!
//! Such a call may have moved some of its bytes, and its repeat would be left with no tracer for as long as it is stuck.
//! So that is done only to one that is flowing.

use std::time::{Duration, Instant};

use nix::sys::ptrace;
use rustc_hash::FxHashMap;

use crate::Pid;
use crate::proc::Dir;
use crate::repeat::{BlockedTransfer, blocked_transfer};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A thread that is stuck in the kernel does not stop.
const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Interrupts {
    /// How often each thread that was spared had gone to sleep by then.
    spared: FxHashMap<Pid, Option<u64>>,
    /// When each thread that has yet to stop was interrupted.
    unanswered: FxHashMap<Pid, Instant>,
    overdue: Vec<Pid>,
    next_retry: Option<Instant>,
}

impl Interrupts {
    /// Returns whether it did, or the thread is dying.
    pub fn interrupt_if_harmless(&mut self, tid: Pid) -> bool {
        let thread = Dir::of(tid);
        let before = self.spared.remove(&tid);
        if let Some(transfer) = blocked_transfer(&thread) {
            let sleeps = thread.status().ok().and_then(|status| status.sleep_count());
            if transfer == BlockedTransfer::Unrepeatable || before.is_none_or(|before| before == sleeps) {
                self.spared.insert(tid, sleeps);
                return false;
            }
        }
        if ptrace::interrupt(tid).is_ok() {
            self.unanswered.insert(tid, Instant::now());
        }
        true
    }

    pub fn note_report(&mut self, tid: Pid) {
        self.unanswered.remove(&tid);
    }

    /// Whether the thread is about to stop. Its call would fail if it found no tracer there to repeat it.
    pub fn awaits(&self, tid: &Pid) -> bool {
        self.unanswered.get(tid).is_some_and(|since| since.elapsed() < PATIENCE)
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
