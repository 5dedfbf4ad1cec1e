//! The path of a record from a hook into the thread's lane.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use forkline_shm_ring::{LaneWriter, NoLane, Owner};
use forkline_wire::{Kind, Record};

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
    quickly(&record) || slowly(Record { ..record }, true)
}

/// Writes any other record. Returns whether it was published.
#[inline(always)]
pub fn aside(record: Record) -> bool {
    quickly(&record) || slowly(Record { ..record }, false)
}

/// Keeps signal handlers off one of the thread's lanes until it is dropped.
struct Exclusive<'a>(&'a Thread, usize);

impl<'a> Exclusive<'a> {
    #[inline(always)]
    fn new(thread: &'a Thread, level: usize) -> Self {
        thread.level.set(level + 1);
        compiler_fence(SeqCst);
        Self(thread, level)
    }
}

impl Drop for Exclusive<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.level.set(self.1);
    }
}

#[inline(always)]
fn quickly(record: &Record) -> bool {
    let thread = Thread::current();
    let [lane, ..] = &thread.lanes;
    if thread.level.get() != 0 || lane.not_token.get() != !link::ring_token() {
        return false;
    }
    let _exclusive = Exclusive::new(thread, 0);
    // SAFETY: the token shows that the writer is initialised, and the level that nothing else uses it.
    let writer = unsafe { (*lane.writer.get()).assume_init_mut() };
    writer.try_write(
        record.words(),
        #[inline(always)]
        |cells| {
            // The drain has read these lines since we last wrote them, so they are in its cache, not ours.
            arch::prefetch_for_write(cells.as_ptr().wrapping_add(PREFETCH_WORDS));
            let mut cells = cells.iter();
            record.encode(clock::now(), |word| cells.next().map_or((), |cell| cell.store(word, Relaxed)));
        },
    )
}

#[cold]
#[inline(never)]
fn slowly(mut record: Record, is_event: bool) -> bool {
    let thread = Thread::current();
    let link = if thread.clock_denied.get() { None } else { Link::get() };
    let level = thread.level.get();
    let written = link.as_ref().zip(thread.lanes.get(level)).is_some_and(|(link, lane)| {
        record.cut_to(link.ring.geometry().max_record_words().saturating_sub(stall(0).words()));
        let _exclusive = Exclusive::new(thread, level);
        write(link, lane, &record).is_some()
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
