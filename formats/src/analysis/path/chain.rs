//! The threads that wait for the one on the path, and how far back each lets the path stay away from it.
//!
//! What a waker did before a wait began is on the path too: it is why the waker came late. But a waker that only stops
//! because it is told to, through a flag that no hook sees, would then get the whole past. So a waiter takes the path
//! back once it has itself been busy for several times as long as it waited.

use super::stuck::TEARDOWN_NS;
use crate::analysis::signals::SIGTERM;
use crate::analysis::waits::{Link, ThreadId, ThreadWait, WaitLog};
use crate::model::{ObjectKind, Process, Sender, Status, Time};

/// How much of a waiter's own work a nanosecond of its waiting outweighs.
const WAIT_WEIGHT: u64 = 10;
/// A longer chain loses its middle.
const MAX_WAITERS: usize = 32;
/// How many of the latest ends among a waker's children are looked at.
const MAX_KILLED: usize = 16;

pub(crate) struct Waiter {
    pub thread: ThreadId,
    pub wait: ThreadWait,
    pub is_inferred: bool,
    /// The path comes back to it at this time, unless its waits since `weighed_from` put that off.
    floor: Time,
    /// `None` if the path comes back where the wait began.
    weighed_from: Option<Time>,
}

impl Waiter {
    /// Whether the path may go back beyond `now` in another thread.
    fn lets_pass(&mut self, log: &WaitLog, now: Time) -> bool {
        if now > self.floor {
            return true;
        }
        let Some(until) = self.weighed_from else { return false };
        self.weighed_from = Some(now);
        let waker = self.wait.waker.map(|waker| waker.tid);
        for wait in log.all_before(self.thread, until).take_while(|wait| wait.end > now) {
            // A poll that times out has no one descriptor.
            let is_same_kind = [self.wait.object.kind, ObjectKind::Descriptors].contains(&wait.object.kind);
            let weight = match wait.waker.map(|waker| waker.tid) {
                _ if wait.is_sleep() => u64::from(is_same_kind || log.sleeps_in_library(self.thread, wait.end)),
                its_waker if its_waker == waker && wait.object == self.wait.object => 1 + WAIT_WEIGHT,
                _ => 1,
            };
            self.floor = self.floor.saturating_sub((wait.end.min(until) - wait.start.max(now)).saturating_mul(weight));
        }
        // Small gains would have the waits weighed again and again.
        now > self.floor + self.wait.duration()
    }
}

/// Whether the link is the end of the waker, which is dated `end`.
pub(super) fn is_exit(wait: &ThreadWait, link: Link, end: Time) -> bool {
    wait.object.kind == ObjectKind::Child || link.time >= end
}

/// An older recording does not say who sent a signal.
fn was_killed_by_relative(process: &Process) -> bool {
    match &process.signal_source {
        Some(source) => matches!(source.sender, Sender::Process { .. }),
        None => process.end.is_some_and(|end| end.status == Status::Signaled(SIGTERM)),
    }
}

/// Whether the waiter had killed a child of `parent`, and so waited to hear of its end, as from a fork server.
fn reports_own_kill(log: &WaitLog, waiter: ThreadId, wait: &ThreadWait, parent: &Process) -> bool {
    let killer = log.threads.process(waiter).pid();
    let ended = log.threads.children_ended(parent, wait.start.saturating_sub(TEARDOWN_NS), wait.end);
    let mut sources = ended.take(MAX_KILLED).filter_map(|child| child.signal_source.as_ref());
    parent.pid() != killer
        && sources.any(|source| matches!(source.sender, Sender::Process { pid, .. } if pid == killer))
}

#[derive(Default)]
pub(super) struct Chain(pub Vec<Waiter>);

impl Chain {
    /// Has `thread` wait for the thread of `link`.
    pub fn push(&mut self, log: &WaitLog, thread: ThreadId, wait: ThreadWait, link: Link) {
        if !wait.is_for_lock() && self.release(link.thread) {
            return;
        }
        let waker = log.threads.life(link.thread);
        let is_dismissed = was_killed_by_relative(waker.process) && is_exit(&wait, link, waker.end)
            || reports_own_kill(log, thread, &wait, waker.process);
        let is_bounded = wait.is_for_lock() || is_dismissed;
        let lead = if is_bounded { 0 } else { wait.duration().saturating_mul(WAIT_WEIGHT) };
        let (mut floor, mut weighed_from) = (wait.start.saturating_sub(lead), (!is_bounded).then_some(wait.start));
        // After a Ctrl-C, a thread waits only to clean up. What it was stuck on is the wait that was cut short.
        if let Some(cut) = log.cut_short_before(thread, wait.start).filter(|_| !is_bounded) {
            (floor, weighed_from) = (cut, None);
        }
        if self.0.len() >= MAX_WAITERS {
            self.0.remove(MAX_WAITERS / 2);
        }
        self.0.push(Waiter { thread, wait, is_inferred: link.is_inferred, floor, weighed_from });
    }

    /// The path has come to `thread`, so that no longer waits, and nor do those that it waited for. Returns whether it
    /// was in the chain. A wait for a lock is only a detour, so it keeps the waiters outside it.
    pub fn release(&mut self, thread: ThreadId) -> bool {
        let first = self.0.iter().rposition(|waiter| waiter.wait.is_for_lock()).unwrap_or(0);
        let position = (first..self.0.len()).find(|&position| self.0[position].thread == thread);
        self.0.truncate(position.unwrap_or(self.0.len()));
        position.is_some()
    }

    /// The outermost waiter that takes the path back at `now`.
    pub fn take_back(&mut self, log: &WaitLog, now: Time) -> Option<ThreadId> {
        let position = self.0.iter_mut().position(|waiter| !waiter.lets_pass(log, now))?;
        self.0.drain(position..).next().map(|waiter| waiter.thread)
    }

    /// The latest time at which a waiter may take the path back.
    pub fn floor(&self) -> Time {
        self.0.iter().map(|waiter| waiter.floor).max().unwrap_or(0)
    }
}
