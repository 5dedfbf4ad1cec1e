//! The path of a record from a hook into the thread's lane.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use forkline_shm_ring::{LaneWriter, NoLane, Owner};
use forkline_wire::{Kind, Record};

use crate::hold::Hold;
use crate::link::{self, Link};
use crate::thread::{self, Lane, Thread};
use crate::wait::{Need, Wait};
use crate::{arch, clock, startup};

/// A lane's next block is usually the next in memory.
const PREFETCH_WORDS: usize = 64;

/// Writes a record that begins one of the target's events, or counts the event as lost.
///
/// The slow path gets a rebuilt record, so that only it pays for putting one in memory.
#[inline(always)]
pub fn event(record: Record) -> bool {
    quickly(&record, clock::now) || slowly(Record { ..record }, true)
}

/// Writes any other record. Returns whether it was published.
#[inline(always)]
pub fn aside(record: Record) -> bool {
    quickly(&record, clock::now) || slowly(Record { ..record }, false)
}

/// Writes the record only if that takes no call, so that a hook whose usual path this is needs no stack frame.
/// `commit` runs once the write is certain, before it is published.
#[inline(always)]
pub fn at_once(record: &Record, commit: impl FnOnce()) -> bool {
    let committed_tick = || {
        commit();
        arch::cpu_ticks()
    };
    clock::uses_cpu_ticks() && quickly(record, committed_tick)
}

/// Writes a record without which a gap would go unexplained, and so waits for room whatever `--on-full` says.
#[inline(never)]
pub fn news(record: Record) -> bool {
    let never_dropped = Thread::current().never_drops.replace(true);
    let written = slowly(record, false);
    Thread::current().never_drops.set(never_dropped);
    written
}

/// Returns `None` if the thread has no lane yet, or is in a signal handler that interrupted a write to it. The caller is
/// no guest of the thread.
#[inline(always)]
pub fn with_first_lane<T>(work: impl FnOnce(&mut LaneWriter<'static>) -> T) -> Option<T> {
    // The hold comes first, so that a handler's fork either is seen in the token or sees the hold.
    let hold = Hold::first_if_free(Thread::current())?;
    let lane = hold.lane;
    if lane.not_token.get() != !link::ring_token() {
        return None;
    }
    // SAFETY: the token shows that the writer is initialised, and the hold that nothing else uses it.
    Some(work(unsafe { (*lane.writer.get()).assume_init_mut() }))
}

/// Shows the thread as in no blocking call. For a handler that will never return, even to a write that it interrupted.
pub fn clear_status() {
    let [held_at, ..] = &Thread::current().notes.held_at;
    let abandoned_at = held_at.swap(0, Relaxed);
    with_first_lane(|writer| writer.swap_status(0));
    // The lane's next holder must still recover it.
    held_at.store(abandoned_at, Relaxed);
}

#[inline(always)]
fn quickly(record: &Record, now: impl FnOnce() -> u64) -> bool {
    if Thread::current().has_guests() {
        return false;
    }
    let written = with_first_lane(
        #[inline(always)]
        |writer| try_write(writer, record, now),
    );
    written == Some(true)
}

#[inline(always)]
fn try_write(writer: &mut LaneWriter, record: &Record, now: impl FnOnce() -> u64) -> bool {
    writer.try_write(
        record.words(),
        #[inline(always)]
        |cells| {
            // The drain has read these lines since we last wrote them, so they are in its cache, not ours.
            arch::prefetch_for_write(cells.as_ptr().wrapping_add(PREFETCH_WORDS));
            let mut cell = cells.as_ptr();
            record.encode(now(), |word| {
                // SAFETY: `encode` gives as many words as `words` said, and there is a cell for each.
                unsafe { &*cell }.store(word, Relaxed);
                cell = cell.wrapping_add(1);
            });
        },
    )
}

#[cold]
#[inline(never)]
fn slowly(mut record: Record, is_event: bool) -> bool {
    let (link, hold) = link_and_hold();
    let written = link.as_ref().zip(hold.as_ref()).is_some_and(|(link, hold)| {
        record.cut_to(link.ring.geometry().max_record_words().saturating_sub(stall(0).words()));
        write(link, hold.lane, &record).is_some()
    });
    if is_event && !written {
        count_lost_in(link.as_ref());
    }
    written
}

/// The ring may be touched only while some lane is held: see [`crate::fork`].
#[inline(always)]
fn link_and_hold() -> (Option<Link>, Option<Hold<'static>>) {
    let thread = Thread::current();
    let link = if thread.may_read_clock() { Link::get() } else { None };
    let hold = Hold::first_available(thread);
    // A handler may have forked since.
    let link = link.and_then(|link| if link.is_current() { Some(link) } else { Link::get() });
    if let Some(Hold { lane, was_abandoned: true, .. }) = hold {
        match link.as_ref().filter(|link| lane.not_token.get() == !link.token) {
            // SAFETY: the token shows that the writer is initialised, and the hold that nothing else uses it.
            Some(link) => unsafe { (*lane.writer.get()).assume_init_mut() }.recover(&link.ring),
            None => lane.not_token.set(0),
        }
    }
    (link, hold)
}

#[cold]
#[inline(never)]
pub fn count_lost() {
    let (link, _hold) = link_and_hold();
    count_lost_in(link.as_ref());
}

pub fn count_lost_blocking_call() {
    let (link, _hold) = link_and_hold();
    link.inspect(|link| link.ring.count_dropped_extra());
}

fn count_lost_in(link: Option<&Link>) {
    match (link, startup::mailbox()) {
        (Some(link), _) => link.ring.count_dropped(1),
        (None, Some(mailbox)) => drop(mailbox.lost.fetch_add(1, Relaxed)),
        (None, None) => {}
    }
}

fn stall(since: u64) -> Record<'static> {
    Record { id: Some(since), ..Record::new(Kind::Stall) }
}

fn write(link: &Link, lane: &Lane, record: &Record) -> Option<()> {
    let mut wait = Wait::new(link);
    // SAFETY: the caller holds this lane, so nothing else uses the writer.
    let slot = unsafe { &mut *lane.writer.get() };
    if lane.not_token.get() != !link.token {
        slot.write(open_lane(link, &mut wait, record.kind)?);
        compiler_fence(SeqCst);
        lane.not_token.set(!link.token);
    }
    // SAFETY: the token now shows that it is initialised.
    let writer = unsafe { slot.assume_init_mut() };
    while !writer.reserve(&link.ring, record.words() + wait.since().map_or(0, |since| stall(since).words())) {
        wait.for_room(writer)?;
    }
    // A writer that is abandoned between two blocks cannot be recovered, and the thread then opens another lane.
    lane.not_token.set(0);
    compiler_fence(SeqCst);
    for record in wait.since().map(stall).iter().chain([record]) {
        writer.write(&link.ring, |put| record.encode(clock::now(), put));
    }
    compiler_fence(SeqCst);
    lane.not_token.set(!link.token);
    Some(())
}

fn open_lane(link: &Link, wait: &mut Wait, purpose: Kind) -> Option<LaneWriter<'static>> {
    let owner = Owner { tid: thread::tid(), born: clock::now() };
    loop {
        match LaneWriter::open(&link.ring, owner) {
            Ok(writer) => return Some(writer),
            // A thread that has no event to lose is not held up.
            Err(NoLane::TableFull) if purpose == Kind::Hello => return None,
            Err(NoLane::TableFull) => wait.briefly(Need::Lane, false)?,
            Err(NoLane::PoolEmpty) => wait.briefly(Need::Block, false)?,
        }
    }
}
