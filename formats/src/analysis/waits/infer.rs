//! Works out who ended a wait that no hook saw anyone end, from who could have and who was running.

use super::link::Link;
use super::log::WaitLog;
use super::threads::ThreadId;
use super::wait::{Evidence, ThreadWait};
use crate::model::{ObjectKind, Process, Time, WaitObject};

const MS: Time = 1_000_000;
/// A thread that has been woken has run within this time, and a sample has shown that.
const MAX_LATENCY_NS: u64 = 50 * MS;
/// With no other evidence, a thread must have started, woken, blocked or ended this near to the wait's end.
const COINCIDENCE_NS: u64 = MS;
/// The stages of one pipeline are born within this time of each other.
const PIPELINE_START_NS: u64 = 50 * MS;

/// The threads other than the waiter that could end its wait, as of `time`.
pub(crate) fn candidates(log: &WaitLog, waiter: ThreadId, wait: &ThreadWait, time: Time) -> Vec<ThreadId> {
    let (threads, process) = (log.threads, log.threads.process(waiter));
    let during = time.saturating_sub(MAX_LATENCY_NS).max(wait.start)..time;
    let holder = log.sample_in(waiter, wait).and_then(|sample| threads.find(sample.blocked.holder?, time));
    if let Some(holder) = holder.filter(|&holder| holder != waiter && threads.life(holder).end > during.start) {
        return vec![holder];
    }
    let objects = log.objects_of(waiter, wait);
    let (mut processes, mut children) = (Vec::<&Process>::new(), Vec::new());
    for object in &objects {
        match object.kind {
            ObjectKind::Thread if object.id != 0 => {
                return Vec::from_iter(threads.find_in(process, object.id as u32, time));
            }
            ObjectKind::Pipe | ObjectKind::Socket => processes.extend(log.holders.of(object, during.clone())),
            ObjectKind::Child | ObjectKind::Signal => {
                children.extend(threads.children_at(process, time).filter(|child| may_be_for(object, child)));
            }
            ObjectKind::SharedSemaphore | ObjectKind::FileLock => processes.extend(relatives(log, process, time)),
            kind if is_private(kind) => processes.push(process),
            _ => {}
        }
    }
    // A poll may wait for SIGCHLD as well as for its descriptors.
    if wait.is_unfinished && (objects.len() > 1 || wait.object.kind == ObjectKind::Descriptors) {
        children.extend(threads.children_at(process, time));
    }
    let alive = processes.into_iter().flat_map(|process| threads.alive_in(process, during.clone()));
    let all = alive.chain(children.into_iter().filter_map(|child| threads.main_thread(child)));
    let mut all = Vec::from_iter(all.filter(|&thread| thread != waiter));
    all.sort_unstable();
    all.dedup();
    all
}

fn is_private(kind: ObjectKind) -> bool {
    use ObjectKind::{Condition, EventFd, Futex, Gil, Lock, Mutex, Semaphore, Thread};
    matches!(kind, Thread | Semaphore | Lock | Mutex | Condition | Futex | Gil | EventFd)
}

/// Whether a wait for a child or a signal may be for `child`. An id of 0 stands for any.
fn may_be_for(object: &WaitObject, child: &Process) -> bool {
    object.id == 0 || [Some(child.pid()), child.birth.inner_pid].contains(&Some(object.id as u32))
}

/// The process, its parent, and the children of both that were alive at about `time`.
fn relatives<'a>(log: &WaitLog<'a>, process: &'a Process, time: Time) -> Vec<&'a Process> {
    let mut all = vec![process];
    all.extend(log.threads.recording.tree().parent(process));
    for parent in all.clone() {
        all.extend(log.threads.children_ended(parent, time.saturating_sub(COINCIDENCE_NS), time).take(8));
        all.extend(log.threads.children_at(parent, time).filter(|child| child.id != process.id));
    }
    all
}

/// Of the threads that could have ended the wait and ran shortly before its end, the one that started or stopped
/// running nearest to then. A thread that runs throughout is chosen only if no other process has one.
pub(super) fn last_active(log: &WaitLog, waiter: ThreadId, wait: &ThreadWait) -> Option<Link> {
    let mut able = candidates(log, waiter, wait, wait.end);
    let is_bare = wait.evidence == Evidence::Name;
    let is_guess = is_bare || (able.is_empty() && may_be_closed_by_exit(wait));
    if is_guess {
        let (process, since) = (log.threads.process(waiter), wait.end.saturating_sub(COINCIDENCE_NS));
        let relatives = relatives(log, process, wait.end).into_iter();
        let relatives = relatives.filter(|other| is_bare || other.birth.parent == Some(process.id));
        able = relatives.flat_map(|it| log.threads.alive_in(it, since..wait.end)).filter(|&it| it != waiter).collect();
    }
    let earliest = wait.start.max(wait.end.saturating_sub(MAX_LATENCY_NS));
    let runs = able.into_iter().map(|thread| (thread, log.run_before(thread, wait.end)));
    let active = Vec::from_iter(runs.filter(|(_, run)| run.end > earliest).map(|(thread, run)| {
        let distance = run.end.abs_diff(wait.end).min(wait.end.saturating_sub(run.start));
        (distance, Link::inferred(thread, run.end.min(wait.end)))
    }));
    let &(distance, link) = active.iter().min_by_key(|(distance, _)| *distance)?;
    let process_of = |link: &Link| log.threads.process(link.thread);
    let is_alone = active.iter().all(|(_, other)| process_of(other).id == process_of(&link).id);
    let is_likely = match is_guess {
        true => distance <= COINCIDENCE_NS || (is_bare && is_alone && is_in_pipeline(log, waiter, wait, link.thread)),
        false => distance <= MAX_LATENCY_NS || is_alone,
    };
    is_likely.then_some(link)
}

/// A brief child may close a pipe by its exit or its exec before anyone has seen that it has it.
fn may_be_closed_by_exit(wait: &ThreadWait) -> bool {
    matches!(wait.object.kind, ObjectKind::Pipe | ObjectKind::Descriptors | ObjectKind::Unknown)
}

/// Whether a read or a write with no other record may have waited for `other`, as the stages of a pipeline do.
fn is_in_pipeline(log: &WaitLog, waiter: ThreadId, wait: &ThreadWait, other: ThreadId) -> bool {
    let [waiter, other] = [waiter, other].map(|thread| &log.threads.process(thread).birth);
    wait.object.kind == ObjectKind::Unknown
        && waiter.parent == other.parent
        && waiter.time.abs_diff(other.time) < PIPELINE_START_NS
}
