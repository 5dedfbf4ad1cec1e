//! Guesses what a process waited for from its children's or siblings' lives, where no hook and no sample shows it.

use std::io;
use std::ops::Range;

use crate::analysis::waits::{Evidence, Life, Link, ThreadId, ThreadWait, Threads};
use crate::file::Recording;
use crate::model::{ObjectKind, Outcome, Process, Time, WaitObject};

/// Children end together if they do so within this fraction of the last one's life.
const TOGETHER: u64 = 10;
/// A process is idle if it uses a CPU for less than this fraction of its life.
const IDLE: u64 = 20;
const MAX_COMPARED: usize = 256;

/// A wait for the child that ended last by `now`, for all of that child's life. If the path begins at `now` in
/// mid-life, a child that is running then counts as ending then.
///
/// A pool's workers are told to exit together, so their order says nothing. Of children that end together, it is the
/// one whose last event is latest, or else one that used far more CPU time than the last.
pub(super) fn guess_wait(
    threads: &Threads,
    process: &Process,
    now: Time,
    is_cut: bool,
) -> io::Result<Option<(ThreadWait, Link)>> {
    let recording = threads.recording;
    let outlives = |child: &Process| recording.end_of(child) > recording.end_of(process);
    let running = threads.children_at(process, now).filter(|child| is_cut && !outlives(child));
    let children = running.chain(threads.children_ended(process, 0, now)).take(MAX_COMPARED);
    let mut children = children.filter(|child| child.birth.time < now && !is_bystander(threads, process, child));
    let Some(last) = children.next() else { return Ok(None) };
    let end = |child: &Process| recording.end_of(child).min(now);
    let together_from = end(last) - (end(last) - last.birth.time) / TOGETHER;
    let cpu_ns = |child: &Process| child.snapshot.cpu_ns.unwrap_or(0);
    let far_more = (cpu_ns(last) + cpu_ns(last) / 2).saturating_add(end(last) - together_from);
    let (mut child, mut best) = (last, None);
    for other in children.take_while(|other| end(other) >= together_from) {
        let rank = (last_event(recording, other)?, if cpu_ns(other) > far_more { cpu_ns(other) } else { 0 });
        best = best.or(Some((last_event(recording, last)?, 0)));
        if Some(rank) > best {
            (child, best) = (other, Some(rank));
        }
    }
    Ok(wait_for(threads, child, WaitObject::new(ObjectKind::Child, child.pid().into()), child.birth.time..end(child)))
}

/// For a thread that has had no CPU for most of its life, yet was in no known wait throughout `during`: a wait for the
/// busiest of the siblings that ended together with it, as the stages of a pipeline do.
pub(super) fn guess_feeder(threads: &Threads, thread: ThreadId, during: Range<Time>) -> Option<(ThreadWait, Link)> {
    let Life { process, thread, start, end } = threads.life(thread);
    let active_ns = process.snapshot.cpu_ns?.saturating_add(thread.times.map_or(0, |times| times.queued_ns));
    if active_ns >= (end - start) / IDLE || during.end - during.start <= (end - start) / 2 {
        return None;
    }
    let parent = threads.recording.tree().parent(process)?;
    let together = threads.children_ended(parent, during.end.saturating_sub((end - start) / TOGETHER), during.end);
    let feeder = together.take(MAX_COMPARED).max_by_key(|sibling| sibling.snapshot.cpu_ns)?;
    let is_busy = feeder.snapshot.cpu_ns? > (end - start) / 2;
    wait_for(threads, feeder, WaitObject::default(), during.start..threads.recording.end_of(feeder)).filter(|_| is_busy)
}

fn wait_for(threads: &Threads, waker: &Process, object: WaitObject, during: Range<Time>) -> Option<(ThreadWait, Link)> {
    let wait = ThreadWait {
        start: during.start,
        end: during.end,
        object: object.into(),
        waker: None,
        outcome: Outcome::Returned,
        evidence: Evidence::Name,
        is_unfinished: false,
    };
    Some((wait, Link::inferred(threads.main_thread(waker)?, during.end)))
}

/// Whether the child did nothing, and was killed or had a parent with work of its own. `sleep` is idle, yet waited for.
fn is_bystander(threads: &Threads, parent: &Process, child: &Process) -> bool {
    let life = |process: &Process| threads.recording.end_of(process) - process.birth.time;
    let is_idle = child.events == 0
        && child.snapshot.cpu_ns.is_some_and(|ns| ns < life(child) / IDLE)
        && threads.children_from(child, 0).is_empty();
    let has_busy_parent = parent.snapshot.cpu_ns.is_some_and(|ns| ns > life(parent).saturating_sub(life(child) / 2));
    is_idle && (has_busy_parent || child.end.is_some_and(|end| end.status.is_death()))
}

/// When the process's last finished event ended. It reads back from the process's end only as far as it must.
fn last_event(recording: &Recording, process: &Process) -> io::Result<Option<Time>> {
    if process.events == 0 {
        return Ok(None);
    }
    let end = recording.end_of(process);
    let mut last = None;
    // The last 64th of its life, then the last eighth, and then all of it.
    for fraction in [64, 8, 1] {
        recording.read_window(process, end - (end - process.birth.time) / fraction..=end, |batch| {
            let own = batch.events.iter().filter(|event| batch.label(event).kind.is_counted() && !event.unfinished);
            last = last.max(own.map(|event| event.end).max());
            io::Result::Ok(())
        })?;
        if last.is_some() {
            break;
        }
    }
    Ok(last)
}
