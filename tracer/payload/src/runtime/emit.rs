//! The path of a record from a hook into the thread's lane.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use forkline_shm_ring::{LaneWriter, NoLane, Owner};
use forkline_wire::{Kind, Record};

use super::backpressure::{Backpressure, Need};
use super::lane_guard::LaneGuard;
use super::ring::RingHandle;
use super::thread::{Lane, Thread};
use super::{clock, mailbox, process, tid};
use crate::arch;

/// How far ahead of a record to prefetch. That may pass the block's end, but the next block usually follows it.
const PREFETCH_WORDS: usize = 64;

/// Writes a record that begins one of the target's events, or counts the event as lost.
///
/// The slow path gets a rebuilt record, so that only it pays for putting one in memory.
#[inline(always)]
pub fn event(record: Record) -> bool {
    write_fast(&record, clock::now) || write_slow(Record { ..record }, true)
}

/// Writes a record whose loss is not a lost event, such as an end or a name. Returns whether it was published.
#[inline(always)]
pub fn record(record: Record) -> bool {
    write_fast(&record, clock::now) || write_slow(Record { ..record }, false)
}

/// Writes the record only if that takes no function call, so that a hook's usual path needs no stack frame. `commit`
/// runs once the write is certain, before it is published.
#[inline(always)]
pub fn try_fast(record: &Record, commit: impl FnOnce()) -> bool {
    let committed_tick = || {
        commit();
        arch::cpu_ticks()
    };
    clock::uses_cpu_ticks() && write_fast(record, committed_tick)
}

/// Writes a record that explains a gap in the recording. It waits for room whatever `--on-full` says.
#[inline(never)]
pub fn diagnostic(record: Record) -> bool {
    let never_dropped = Thread::current().never_drops.replace(true);
    let written = write_slow(record, false);
    Thread::current().never_drops.set(never_dropped);
    written
}

/// Runs `work` on the thread's first lane. Returns `None` if the thread has no lane yet, or is in a signal handler that
/// interrupted a write to it. The caller has ruled out [`Thread::is_other_task`].
#[inline(always)]
pub fn with_first_lane<T>(work: impl FnOnce(&mut LaneWriter<'static>) -> T) -> Option<T> {
    // The guard comes first, so that a handler's fork either is seen in the token or sees the guard.
    let guard = LaneGuard::first_if_free(Thread::current())?;
    let lane = guard.lane;
    if lane.inverted_token.get() != !process::ring_token() {
        return None;
    }
    // SAFETY: the token shows that the writer is initialised, and the guard that nothing else uses it.
    Some(work(unsafe { (*lane.writer.get()).assume_init_mut() }))
}

/// Shows the thread as in no blocking call. It is for a signal handler that jumps away, so it also takes the lane from
/// a write that the handler interrupted.
pub fn clear_status() {
    let [held_at, ..] = &Thread::current().notes.held_at;
    let abandoned_at = held_at.swap(0, Relaxed);
    with_first_lane(|writer| writer.swap_status(0));
    // The lane's next holder must still recover it.
    held_at.store(abandoned_at, Relaxed);
}

#[inline(always)]
fn write_fast(record: &Record, now: impl FnOnce() -> u64) -> bool {
    if Thread::current().is_shared() {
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
            // The drain has read these lines since this thread last wrote them, so they are in the drain's cache.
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
fn write_slow(mut record: Record, is_event: bool) -> bool {
    let (handle, guard) = handle_and_guard();
    let mut written = false;
    if let (Some(handle), Some(guard)) = (&handle, &guard) {
        record.cut_to(handle.ring.geometry().max_record_words().saturating_sub(stall(0).words()));
        written = write(handle, guard.lane, &record).is_some();
    }
    if is_event && !written {
        count_lost_in(handle.as_ref());
    }
    written
}

/// The ring may be touched only while some lane's guard is held: see [`super::fork`].
#[inline(always)]
fn handle_and_guard() -> (Option<RingHandle>, Option<LaneGuard<'static>>) {
    let thread = Thread::current();
    let handle = if thread.may_read_clock() { RingHandle::get() } else { None };
    let guard = LaneGuard::first_available(thread);
    // A handler may have forked since.
    let handle = handle.and_then(|handle| if handle.is_current() { Some(handle) } else { RingHandle::get() });
    if let Some(LaneGuard { lane, was_abandoned: true, .. }) = guard {
        match handle.as_ref().filter(|handle| lane.inverted_token.get() == !handle.token) {
            // SAFETY: the token shows that the writer is initialised, and the guard that nothing else uses it.
            Some(handle) => unsafe { (*lane.writer.get()).assume_init_mut() }.recover(&handle.ring),
            None => lane.inverted_token.set(0),
        }
    }
    (handle, guard)
}

/// Counts an event that was not written.
#[cold]
#[inline(never)]
pub fn count_lost() {
    let (handle, _guard) = handle_and_guard();
    count_lost_in(handle.as_ref());
}

pub fn count_lost_blocking_call() {
    let (handle, _guard) = handle_and_guard();
    if let Some(handle) = handle {
        handle.ring.count_dropped_extra();
    }
}

fn count_lost_in(handle: Option<&RingHandle>) {
    if let Some(handle) = handle {
        handle.ring.count_dropped(1);
    } else if let Some(mailbox) = mailbox::get() {
        mailbox.lost.fetch_add(1, Relaxed);
    }
}

fn stall(since: u64) -> Record<'static> {
    Record { id: Some(since), ..Record::new(Kind::Stall) }
}

fn write(handle: &RingHandle, lane: &Lane, record: &Record) -> Option<()> {
    let mut wait = Backpressure::new(handle);
    // SAFETY: the caller holds this lane, so nothing else uses the writer.
    let slot = unsafe { &mut *lane.writer.get() };
    if lane.inverted_token.get() != !handle.token {
        slot.write(open_lane(handle, &mut wait, record.kind)?);
        compiler_fence(SeqCst);
        lane.inverted_token.set(!handle.token);
    }
    // SAFETY: the token now shows that the writer is initialised.
    let writer = unsafe { slot.assume_init_mut() };
    while !writer.reserve(&handle.ring, record.words() + wait.since().map_or(0, |since| stall(since).words())) {
        wait.wait_for_room(writer)?;
    }
    // A writer that is abandoned between two blocks cannot be recovered, and the thread then opens another lane.
    lane.inverted_token.set(0);
    compiler_fence(SeqCst);
    for record in wait.since().map(stall).iter().chain([record]) {
        writer.write(&handle.ring, |put| record.encode(clock::now(), put));
    }
    compiler_fence(SeqCst);
    lane.inverted_token.set(!handle.token);
    Some(())
}

fn open_lane(handle: &RingHandle, wait: &mut Backpressure, purpose: Kind) -> Option<LaneWriter<'static>> {
    let owner = Owner { tid: tid::current(), born: clock::now() };
    loop {
        match LaneWriter::open(&handle.ring, owner) {
            Ok(writer) => return Some(writer),
            // A thread that has no event to lose is not held up.
            Err(NoLane::TableFull) if purpose == Kind::OpenLane => return None,
            Err(NoLane::TableFull) => wait.pause(Need::Lane, false)?,
            Err(NoLane::PoolEmpty) => wait.pause(Need::Block, false)?,
        }
    }
}
