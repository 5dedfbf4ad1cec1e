//! The path of a record from a hook into the thread's lane.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use forkline_shm_ring::{LaneWriter, NoLane, Owner};
use forkline_wire::{Kind, Record};

use crate::link::{self, Link};
use crate::thread::{self, Lane, Thread};
use crate::wait::{Need, Wait};
use crate::{clock, startup};

/// Writes a record that begins one of the target's events, or counts the event as lost.
#[inline(always)]
pub fn event(record: Record) -> bool {
    quickly(&record) || slowly(record, true)
}

/// Writes any other record. Returns whether it was published.
#[inline(always)]
pub fn aside(record: Record) -> bool {
    quickly(&record) || slowly(record, false)
}

/// Runs `write` with a lane that no signal handler will touch meanwhile.
#[inline(always)]
fn exclusively(thread: &Thread, level: usize, write: impl FnOnce() -> bool) -> bool {
    thread.level.set(level + 1);
    compiler_fence(SeqCst);
    let written = write();
    compiler_fence(SeqCst);
    thread.level.set(level);
    written
}

#[inline(always)]
fn quickly(record: &Record) -> bool {
    let thread = Thread::current();
    let [lane, ..] = &thread.lanes;
    thread.level.get() == 0
        && lane.not_token.get() == !link::ring_token()
        && exclusively(thread, 0, || {
            // SAFETY: the token shows that the writer is initialised, and the level that nothing else uses it.
            let writer = unsafe { (*lane.writer.get()).assume_init_mut() };
            writer.try_write(record.words(), |cells| {
                let mut cells = cells.iter();
                record.encode(clock::now(), |word| cells.next().map_or((), |cell| cell.store(word, Relaxed)));
            })
        })
}

#[cold]
#[inline(never)]
fn slowly(mut record: Record, is_event: bool) -> bool {
    let thread = Thread::current();
    let link = if thread.clock_denied.get() { None } else { Link::get() };
    let level = thread.level.get();
    let written = link.as_ref().zip(thread.lanes.get(level)).is_some_and(|(link, lane)| {
        record.cut_to(link.ring.geometry().max_record_words().saturating_sub(stall(0).words()));
        exclusively(thread, level, || write(link, lane, &record).is_some())
    });
    if is_event && !written {
        count_lost(link.as_ref());
    }
    written
}

pub fn count_lost(link: Option<&Link>) {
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
    // SAFETY: the caller holds this lane's level, so nothing else uses the writer.
    let slot = unsafe { &mut *lane.writer.get() };
    if lane.not_token.get() != !link.token {
        slot.write(open_lane(link, &mut wait)?);
        lane.not_token.set(!link.token);
    }
    // SAFETY: the token now shows that it is initialised.
    let writer = unsafe { slot.assume_init_mut() };
    while !writer.reserve(&link.ring, record.words() + wait.since().map_or(0, |since| stall(since).words())) {
        wait.for_room(writer)?;
    }
    for record in wait.since().map(stall).iter().chain([record]) {
        writer.write(&link.ring, |put| record.encode(clock::now(), put));
    }
    Some(())
}

fn open_lane(link: &Link, wait: &mut Wait) -> Option<LaneWriter<'static>> {
    let owner = Owner { tid: thread::tid(), born: clock::now() };
    loop {
        match LaneWriter::open(&link.ring, owner) {
            Ok(writer) => return Some(writer),
            Err(NoLane::TableFull) => wait.briefly(Need::Lane, false)?,
            Err(NoLane::PoolEmpty) => wait.briefly(Need::Block, false)?,
        }
    }
}
