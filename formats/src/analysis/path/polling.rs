//! Recognises a thread that sleeps in a loop until another has done something.
//!
//! No hook sees it look. The sign is that the loop's last sleep, and none just before, is when the other finished.

use std::ops::Range;

use super::chain::Waiter;
use crate::analysis::waits::{Link, ThreadId, ThreadWait, WaitLog};
use crate::model::{ObjectKind, Time};

/// How many of the thread's earlier waits are looked at, and how many of another's.
const MAX_WAITS: usize = 64;
/// A thread that polls is awake for less than this fraction of each sleep.
const AWAKE: u64 = 4;
/// In a loop of fewer sleeps, another thread may well change what it does during the last by chance.
const MIN_STEADY_SLEEPS: usize = 6;
/// A longer timeout of an event loop is more likely one that the program asked for.
const MAX_TICK_NS: u64 = 25_000_000;

/// The thread that `sleep` was polling for, and when that finished, up to `now`. `is_last` says that no such sleep
/// follows at once. `waiter` waits for the thread itself.
pub(super) fn polled(
    log: &WaitLog,
    thread: ThreadId,
    sleep: &ThreadWait,
    now: Time,
    is_last: bool,
    waiter: Option<&Waiter>,
) -> Option<Link> {
    // Libraries poll all the time. The user's own sleep is taken at its word unless the evidence is strong.
    let is_in_library = log.sleeps_in_library(thread, sleep.end);
    if !is_last && !is_in_library {
        return None;
    }
    let earlier = earlier_sleeps(log, thread, sleep);
    let since = *earlier.last()?;
    if let Some(waiter) = waiter.filter(|waiter| has_told_to_stop(log, waiter, sleep, now, since)) {
        return Some(Link::inferred(waiter.thread, waiter.wait.start));
    }
    if earlier.len() < 2 && !is_in_library {
        return None;
    }
    let (process, during) = (log.threads.process(thread), sleep.start..sleep.end);
    let born_before = if is_in_library { sleep.start } else { earlier[1] + (sleep.start - earlier[1]) / 2 };
    // A child that ends while the thread is awake may be too late for that look.
    let awake_from = sleep.start.saturating_sub(sleep.duration() / AWAKE);
    let mut children = log.threads.children_ended(process, awake_from, sleep.end).take(MAX_WAITS);
    let child = children.find(|child| child.birth.time < born_before).and_then(|child| log.exit_of(child));
    let quiet_from = if is_in_library { sleep.start } else { since };
    let others = || log.threads.alive_in(process, during.clone()).filter(|&other| other != thread);
    let finished = others().filter_map(|other| finish_of(log, other, thread, during.clone(), quiet_from));
    let changed = || {
        let steady_from =
            *earlier.get(earlier.len() / 2).filter(|_| !is_in_library && earlier.len() >= MIN_STEADY_SLEEPS)?;
        let children = log.threads.children_at(process, sleep.end).filter_map(|child| log.threads.main_thread(child));
        let changes = others().chain(children).filter_map(|other| change_of(log, other, during.clone(), steady_from));
        changes.max_by_key(|link| link.time)
    };
    // The path may come to the sleep in its middle, before the other has finished.
    let link = finished.chain(child).max_by_key(|link| link.time).or_else(changed)?;
    Some(Link { time: link.time.min(now), ..link })
}

/// When `other` began a new wait or came out of one within `during`, after it had done one thing since `steady_from`.
fn change_of(log: &WaitLog, other: ThreadId, during: Range<Time>, steady_from: Time) -> Option<Link> {
    let is_pause = |wait: &ThreadWait| !wait.is_for_lock() && wait.object.kind != ObjectKind::File;
    let next = log.at(other, during.end).filter(|wait| is_pause(wait) && wait.start > during.start);
    let before = log.all_before(other, during.start).take(MAX_WAITS).find(is_pause);
    let woken_at = before.as_ref().map(|wait| wait.end).filter(|end| during.contains(end));
    let time = next.map(|wait| wait.start).or(woken_at)?;
    let is_steady =
        before.is_none_or(|wait| wait.end <= steady_from || (wait.start <= steady_from && wait.end > during.start));
    (is_steady && log.threads.life(other).start <= steady_from).then_some(Link::inferred(other, time))
}

/// The starts of the sleeps that the thread went through with next to nothing between them, the latest first.
pub(super) fn earlier_sleeps(log: &WaitLog, thread: ThreadId, sleep: &ThreadWait) -> Vec<Time> {
    let mut starts = Vec::<Time>::new();
    for wait in log.all_before(thread, sleep.start).take(MAX_WAITS).filter(ThreadWait::is_sleep) {
        // A wait that only samples show may overlap the next.
        let awake_ns = starts.last().unwrap_or(&sleep.start).saturating_sub(wait.end);
        if awake_ns > sleep.duration().max(wait.duration()) / AWAKE {
            break;
        }
        starts.push(wait.start);
    }
    starts
}

/// Whether the thread woke its waiter as soon as it could after the waiter had begun to wait, and not before.
fn has_told_to_stop(log: &WaitLog, waiter: &Waiter, sleep: &ThreadWait, now: Time, since: Time) -> bool {
    let earlier = log.all_before(waiter.thread, waiter.wait.start).take(MAX_WAITS);
    let waker = |wait: &ThreadWait| wait.waker.map(|waker| waker.tid);
    let mut recent = earlier.take_while(|wait| wait.end > since.max(sleep.start.saturating_sub(2 * sleep.duration())));
    let is_regular = recent.any(|wait| waker(&wait).is_some() && waker(&wait) == waker(&waiter.wait));
    (sleep.start + 1..=now).contains(&waiter.wait.start)
        && waiter.wait.duration() < 2 * sleep.duration()
        && !is_regular
        && !waiter.wait.is_for_lock()
}

/// When `other` ended or went idle within `during`, unless the poller had set it to work, or it had also gone idle
/// since `quiet_from` before that.
fn finish_of(log: &WaitLog, other: ThreadId, poller: ThreadId, during: Range<Time>, quiet_from: Time) -> Option<Link> {
    let life = log.threads.life(other);
    let is_idle = |wait: &ThreadWait| !wait.is_sleep() && !wait.is_for_lock() && wait.object.kind != ObjectKind::File;
    let time = match life.end <= during.end {
        true => life.end,
        false => log.at(other, during.end).filter(|wait| is_idle(wait) && wait.start > during.start)?.start,
    };
    let mut earlier = log.all_before(other, time).take(MAX_WAITS).filter(is_idle);
    let poller_tid = log.threads.life(poller).thread.tid;
    let (woken_at, is_by_poller) = match earlier.next() {
        Some(wait) => (wait.end, wait.waker.is_some_and(|waker| waker.tid == poller_tid)),
        None => (life.start, log.threads.creator(other) == Some(poller)),
    };
    let is_set_to_work = is_by_poller && woken_at + (during.end - during.start) > during.start;
    let is_frequent = earlier.any(|wait| (quiet_from..during.start).contains(&wait.end));
    (!is_set_to_work && !is_frequent).then_some(Link::inferred(other, time))
}

/// The last few threads that have done a piece of work on the path while another waited.
#[derive(Default)]
pub(super) struct Servers(Vec<ThreadId>);

impl Servers {
    pub const MIN_WORK_NS: u64 = 5_000_000;
    const MAX_THREADS: usize = 32;

    pub fn add(&mut self, thread: ThreadId) {
        self.0.retain(|&known| known != thread);
        self.0.truncate(Self::MAX_THREADS - 1);
        self.0.insert(0, thread);
    }
}

/// For a library's event loop that only ticks, the thread that is at work on what the loop will pass on. The path loses
/// that thread wherever a message came while the loop was awake. It is known by its later work on the path.
pub(super) fn served_by(
    log: &WaitLog,
    thread: ThreadId,
    sleep: &ThreadWait,
    now: Time,
    servers: &Servers,
) -> Option<Link> {
    if !log.sleeps_in_library(thread, sleep.end) || sleep.duration() > MAX_TICK_NS {
        return None;
    }
    let is_at_work = |&other: &ThreadId| {
        let life = log.threads.life(other);
        let is_busy = match log.at(other, now) {
            Some(wait) => wait.is_sleep() && !log.sleeps_in_library(other, wait.end),
            None => {
                let run = log.run_before(other, now);
                run.end - run.start >= Servers::MIN_WORK_NS
            }
        };
        other != thread && life.start < now && now <= life.end && is_busy
    };
    servers.0.iter().copied().find(is_at_work).map(|other| Link::inferred(other, now))
}
