//! Finds the thread that a wait which never ended was for: of those that could have ended it, directly or through
//! their own waits, one that was at work.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::chain::Waiter;
use super::polling::earlier_sleeps;
use crate::analysis::waits::{Ending, Link, ThreadId, ThreadWait, WaitLog, candidates};
use crate::model::{ObjectKind, Time};

const MAX_THREADS: usize = 512;
/// How many of a thread's earlier waits are looked at.
const MAX_WAITS: usize = 256;
/// A thread is at work if it has worked for one part in [`WORK_SHARE`] of this much recent time.
const RECENT_NS: u64 = 1_000_000_000;
const WORK_SHARE: u64 = 20;

/// A signal to a whole job ends its threads and their waits within this time, in any order.
pub(super) const TEARDOWN_NS: u64 = 100_000_000;

/// The last moment of a wait that nothing ended at which the others were still as they had been.
pub(super) fn before_teardown(log: &WaitLog, waiter: ThreadId, wait: &ThreadWait) -> Time {
    let life = log.threads.life(waiter);
    let is_killed = life.process.end.is_some() && life.end <= wait.end + TEARDOWN_NS;
    if is_killed || !wait.is_unfinished { wait.end - TEARDOWN_NS.min(wait.duration() / 10) } else { wait.end }
}

/// The first thread on the way from the waiter to the one that it was most likely waiting for at `now`.
pub(super) fn awaited(
    log: &WaitLog,
    waiter: ThreadId,
    wait: &ThreadWait,
    now: Time,
    is_avoided: impl Fn(ThreadId) -> bool,
) -> Option<Link> {
    if log.is_deadlocked(waiter, wait) {
        return None;
    }
    let mut able = candidates(log, waiter, wait, now);
    // A process that is itself waiting for the waiter may have a thread that ticks all the while.
    let is_heartbeat = |thread| {
        let process = log.threads.process(thread);
        let has_ticked = |sleep: ThreadWait| sleep.is_sleep() && earlier_sleeps(log, thread, &sleep).len() >= 2;
        process.id != log.threads.process(waiter).id
            && log.threads.alive_in(process, now - 1..now).any(&is_avoided)
            && log.before(thread, now).is_some_and(has_ticked)
    };
    able.retain(|&thread| !is_avoided(thread) && log.threads.life(thread).end >= now && !is_heartbeat(thread));
    let thread = match able[..] {
        // A shell waits for a signal from its child. Python's signal is more likely to come from outside.
        [only] if wait.object.kind != ObjectKind::Signal || !log.threads.process(waiter).has_python_samples => only,
        // A shell starts the job that it waits for last.
        [.., newest] if wait.object.kind == ObjectKind::Child => {
            search(log, waiter, &able, now, is_avoided).unwrap_or(newest)
        }
        _ => search(log, waiter, &able, now, is_avoided)?,
    };
    Some(Link::inferred(thread, now))
}

/// For a write that nobody at work will make room for, the position of the waiter that should be reading instead. No
/// deadlock is noted if the reader's process has any thread with a timeout, such as a progress bar's.
pub(super) fn absent_reader(
    log: &WaitLog,
    writer: ThreadId,
    wait: &ThreadWait,
    now: Time,
    waiters: &[Waiter],
) -> Option<usize> {
    let is_endless = |thread, wait: &ThreadWait| {
        (wait.is_unfinished || log.is_cut_short(thread, wait))
            && log.sample_in(thread, wait).is_some_and(|sample| !sample.blocked.is_timed)
    };
    if !wait.object.is_for_room || !is_endless(writer, wait) {
        return None;
    }
    let readers = candidates(log, writer, wait, now);
    let first = waiters.iter().position(|waiter| readers.contains(&waiter.thread))?;
    waiters[first..].iter().all(|waiter| is_endless(waiter.thread, &waiter.wait)).then_some(first)
}

/// Whether the wait is the last of a library's loop of sleeps, which went on until `cut_at`.
pub(super) fn is_polling_to_the_end(log: &WaitLog, thread: ThreadId, wait: &ThreadWait, cut_at: Time) -> bool {
    let is_last = wait.is_unfinished || (wait.is_sleep() && cut_at.saturating_sub(wait.end) < wait.duration());
    is_last && log.sleeps_in_library(thread, wait.end) && !earlier_sleeps(log, thread, wait).is_empty()
}

/// The same as [`awaited`] for such a loop, which may be looking at any thread of its process, or at a child.
pub(super) fn awaited_by_poller(
    log: &WaitLog,
    poller: ThreadId,
    now: Time,
    is_avoided: impl Fn(ThreadId) -> bool,
) -> Option<Link> {
    let process = log.threads.process(poller);
    let children = log.threads.children_at(process, now).filter_map(|child| log.threads.main_thread(child));
    let able = log.threads.alive_in(process, now - 1..now).chain(children);
    let able = Vec::from_iter(able.filter(|&thread| thread != poller && !is_avoided(thread)));
    search(log, poller, &able, now, is_avoided).map(|thread| Link::inferred(thread, now))
}

/// Searches breadth first from the threads in `first`, through their waits, for the likeliest one to be awaited.
/// Returns the thread of `first` that leads to it.
///
/// It prefers a member of a deadlock. Of the threads at work, it prefers one whose process has dealt with the waiter's,
/// then the nearest, then the newest: a program tends to start its helpers before its work.
fn search(
    log: &WaitLog,
    waiter: ThreadId,
    first: &[ThreadId],
    now: Time,
    is_avoided: impl Fn(ThreadId) -> bool,
) -> Option<ThreadId> {
    let mut seen = FxHashSet::from_iter(first.iter().copied().chain([waiter]));
    let mut queue = VecDeque::from_iter(first.iter().map(|&thread| (thread, waiter, thread, 0_i32)));
    let mut best = None;
    while let Some((thread, waited_by, via, distance)) = queue.pop_front() {
        let is_deadlocked = log.at(thread, now).is_some_and(|wait| log.is_deadlocked(thread, &wait));
        if is_deadlocked || is_at_work(log, thread, now) {
            let has_dealt = has_woken(log, thread, waited_by, now) || has_woken(log, waited_by, thread, now);
            best = best.max(Some((is_deadlocked, has_dealt, -distance, thread, via)));
        } else if let Some(wait) = log.at(thread, now).filter(|_| seen.len() < MAX_THREADS) {
            for next in candidates(log, thread, &wait, now) {
                if !is_avoided(next) && log.threads.life(next).end >= now && seen.insert(next) {
                    queue.push_back((next, thread, via, distance + 1));
                }
            }
        }
    }
    best.map(|(.., via)| via)
}

/// Whether the thread has lately run, done I/O, slept in the user's code, or waited for a peer outside the tree.
fn is_at_work(log: &WaitLog, thread: ThreadId, now: Time) -> bool {
    let since = now.saturating_sub(RECENT_NS).max(log.threads.life(thread).start).min(now);
    let (mut idle_ns, mut earliest) = (0, since);
    for (count, wait) in log.all_before(thread, now).take_while(|wait| wait.end > since).enumerate() {
        let is_work = match wait.object.kind {
            ObjectKind::File | ObjectKind::Lookup => true,
            ObjectKind::Socket => log.ending(thread, &wait) == Ending::Outside,
            _ => wait.is_sleep() && !log.sleeps_in_library(thread, wait.end),
        };
        idle_ns += if is_work { 0 } else { wait.end.min(now) - wait.start.max(since) };
        if count == MAX_WAITS {
            earliest = wait.start.max(since);
            break;
        }
    }
    let is_long_idle =
        log.at(thread, now).is_some_and(|wait| now - wait.start > RECENT_NS / 4 && idle_ns >= now - wait.start);
    !is_long_idle && (now - earliest).saturating_sub(idle_ns) > (now - earliest) / WORK_SHARE
}

/// Whether a thread of `waker`'s process has been seen to end one of the latest waits of `waiter`.
fn has_woken(log: &WaitLog, waker: ThreadId, waiter: ThreadId, now: Time) -> bool {
    let process = log.threads.process(waker);
    let wakers = log.all_before(waiter, now).take(MAX_WAITS).filter(|wait| wait.object.kind != ObjectKind::Gil);
    let mut wakers = wakers.filter_map(|wait| log.threads.find(wait.waker?.tid, wait.end));
    match process.id == log.threads.process(waiter).id {
        true => wakers.any(|thread| thread == waker),
        false => wakers.any(|thread| log.threads.process(thread).id == process.id),
    }
}
