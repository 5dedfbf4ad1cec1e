//! Puts a deadlock into words, as a cause. It was noted during the recording, or the path has gone round it.

use std::io;

use super::answer::{Cause, CauseKind};
use super::failure;
use super::parties::{Place, Places};
use super::segments::{ChainId, Segments};
use crate::analysis::code;
use crate::analysis::path::{Activity, Step};
use crate::analysis::waits::Threads;
use crate::model::{Deadlock, DeadlockMember, ObjectKind, WaitObject, text};

const MAX_LISTED: usize = 8;
/// Each member's stack is looked for in each sample of its process.
const MAX_MEMBERS: usize = 1024;

/// The deadlock that the step closes, if that has lasted long enough to be believed.
pub(super) fn inferred(threads: &Threads, step: &Step) -> Option<Deadlock> {
    const MIN_NS: u64 = 1_000_000_000;
    let (Activity::Waiting(wait, _), Some(first)) = (step.activity, step.cycle_from) else { return None };
    let waits = step.waiters[first..].iter().map(|waiter| (waiter.thread, &waiter.wait)).chain([(step.thread, wait)]);
    let since = waits.clone().map(|(_, wait)| wait.start).max()?;
    let awaited = waits.clone().cycle().skip(1).map(|(thread, _)| threads.life(thread).thread.tid);
    let members = waits.zip(awaited).map(|((thread, wait), awaited)| DeadlockMember {
        pid: threads.process(thread).pid(),
        tid: threads.life(thread).thread.tid,
        waits_on: Some((*wait.object).clone()),
        waits_for: vec![awaited],
    });
    let found = since.midpoint(step.during.end);
    (step.during.end.saturating_sub(since) >= MIN_NS).then(|| Deadlock {
        found,
        ended: None,
        members: members.collect(),
    })
}

/// `chain` is that of the threads that waited for a member.
pub(super) fn cause(
    threads: &Threads,
    deadlock: &Deadlock,
    time_ns: u64,
    segments: &Segments,
    chain: ChainId,
) -> io::Result<Option<Cause>> {
    let found = deadlock.found;
    let mut members = Vec::new();
    for member in deadlock.members.iter().take(MAX_MEMBERS) {
        let thread = threads.find(member.tid, found);
        if member.waits_on.is_none() {
            // A dead member's stack is the last that was seen.
            members.push((member, thread, found..found));
        } else if thread.is_some() {
            members.push((member, thread, found.saturating_sub(1)..found + 1));
        }
    }
    let known = members.iter().filter_map(|(_, thread, during)| Some(((*thread)?, during.clone())));
    let waits = segments.waiters(chain).map(|(waiter, wait)| (waiter.thread, wait.start..wait.end));
    let places = Places::read(threads, known.chain(waits).collect())?;
    let members = Vec::from_iter(
        members.iter().map(|(member, thread, during)| (*member, thread.map(|it| places.get(it, during)))),
    );
    let placed = || members.iter().filter_map(|(member, place)| Some((member, place.as_ref()?)));
    let cycle = Vec::from_iter(placed().map(|(member, place)| place.party(threads, member.waits_on.as_ref())));
    let Some(culprit) = cycle.iter().find(|party| party.waits_on.is_some()).cloned() else { return Ok(None) };
    let is_outer = |thread| placed().all(|(_, place)| place.thread != thread);
    let waiters = segments.waiters(chain).filter(|(waiter, _)| is_outer(waiter.thread));
    let waiters = Vec::from_iter(
        waiters.map(|(waiter, wait)| (places.get(waiter.thread, &(wait.start..wait.end)), &wait.object)),
    );
    let has_dead = members.iter().any(|(member, _)| member.waits_on.is_none());
    // A worker that dies takes its task with it.
    let children = placed().flat_map(|(_, place)| threads.children_ended(threads.process(place.thread), 0, found));
    let lost = children.filter(|child| !has_dead && failure::has_failed(child));
    let lost = lost.max_by_key(|child| child.end.map(|end| end.time)).and_then(|child| failure::ending(threads, child));
    let is_inferred = !threads.deadlocks.contains(&deadlock);
    let (headline, advice) = (headline(deadlock, is_inferred), advice(deadlock, lost.is_some()));
    let mut details = Vec::from_iter(lost.map(|lost| format!("before that, {lost}")));
    for (member, place) in members.iter().take(MAX_LISTED) {
        details.extend(lines(threads, member, place.as_ref()));
    }
    if members.len() > MAX_LISTED {
        details.push(format!("and {} more, which --json lists", members.len() - MAX_LISTED));
    }
    // The members may be a library's servers, and only those who wait for them the user's code.
    let is_users = |place: &Place| place.own_frames().last().is_some_and(|frame| code::is_users(frame));
    if !placed().any(|(_, place)| is_users(place)) {
        let user =
            waiters.iter().find(|(place, _)| is_users(place) && threads.process(place.thread).has_python_samples);
        details.extend(user.map(|(place, _)| place.sentence(threads, "waits for them")));
    }
    let waiters = waiters.iter().map(|(place, object)| place.party(threads, Some(object))).collect();
    Ok(Some(Cause {
        kind: CauseKind::Deadlock,
        time_ns,
        culprit,
        function: None,
        is_start_up: false,
        is_import: false,
        during: None,
        waiters,
        cycle,
        is_inferred,
        headline,
        details,
        advice,
    }))
}

fn headline(deadlock: &Deadlock, is_inferred: bool) -> String {
    let live = deadlock.members.iter().filter(|member| member.waits_on.is_some()).count();
    match &deadlock.members[..] {
        all if live < all.len() => {
            format!("deadlock: {} left waiting for one that has ended", text::counted(live as u64, "thread"))
        }
        [only] if only.waits_for.is_empty() => "deadlock: no other thread is left that could end a wait".to_owned(),
        [_] => "deadlock: a thread waits for itself".to_owned(),
        _ if is_inferred => {
            format!("likely deadlock: {live} threads wait for each other, and the rest only sleep or wait")
        }
        _ => format!("deadlock: {live} threads wait for each other"),
    }
}

fn advice(deadlock: &Deadlock, has_lost_child: bool) -> &'static str {
    let mut objects = deadlock.members.iter().flat_map(|member| &member.waits_on);
    let is_for_data = |object: &WaitObject| matches!(object.kind, ObjectKind::Pipe | ObjectKind::Socket);
    match &deadlock.members[..] {
        all if all.iter().any(|member| member.waits_on.is_none()) => {
            "Find out why the holder ended, and release the lock however that happens"
        }
        _ if objects.clone().any(|object| object.is_for_room) => {
            "Empty a pipe or a queue before waiting for its writer"
        }
        _ if has_lost_child => "Find out why that process ended, and whether the rest wait for its work",
        _ if objects.any(is_for_data) => "Look for a message that is never sent, or an end that is never closed",
        [_] => "Look for a lock that is taken twice or was copied by a fork, or a wake-up that came too early",
        _ => "Take locks in one order, and hold none while waiting for another thread",
    }
}

fn lines(threads: &Threads, member: &DeadlockMember, place: Option<&Place>) -> Vec<String> {
    let Some(place) = place else { return vec![format!("thread {} held it, and is not in this process", member.tid)] };
    let life = threads.life(place.thread);
    let what = match &member.waits_on {
        Some(object) => {
            let others = Vec::from_iter(member.waits_for.iter().map(u32::to_string));
            let others = if others.is_empty() { String::new() } else { format!(", for {}", text::listed(&others, 3)) };
            format!("waits on {object}{others}")
        }
        None if life.process.end.is_some_and(|end| end.time <= life.end) => {
            format!("held it when it ended ({})", life.process.outcome())
        }
        None => "held it when it ended or was left behind by a fork".to_owned(),
    };
    let own = place.own_frames();
    let frames = place.callee().into_iter().chain(own.iter().rev().take(3).copied());
    let frames = Vec::from_iter(frames.map(super::parties::name));
    let (owner, with_tid) = (place.owner(threads), format!("thread {} ", life.thread.tid));
    // The others name it by its tid.
    let has_tid = life.thread.tid == life.process.pid() || owner.starts_with(&with_tid);
    let owner = if has_tid { owner } else { owner.replacen("thread ", &with_tid, 1) };
    let heading = format!("{owner} {what}");
    [heading].into_iter().chain((!frames.is_empty()).then(|| format!("  at {}", frames.join(" ← ")))).collect()
}
