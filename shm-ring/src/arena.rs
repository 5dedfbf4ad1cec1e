//! The *front* of the arena: the control page, which has the supervisor's settings, and the directory, in which each
//! target announces its ring.
//!
//! A target keeps the control page mapped read-only. It maps the directory only for the moment of an announcement
//! or a trigger, and after that only its own ring and the link table, so stray writes cannot reach another process's
//! events.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use crate::arch::PAGE_BYTES;
use crate::bitmap::{self, Bitmap};

/// The smallest ring. A ring's size is a power of two.
pub const MIN_RING_BYTES: usize = 1 << 14;
/// The largest ring.
pub const MAX_RING_BYTES: usize = 1 << 30;
/// The most rings in one arena.
pub const MAX_SLOTS: usize = 1 << 15;

const MAGIC: u64 = u64::from_le_bytes(*b"fl-aren1");
/// The kernel sets this bit in a robust futex when its owner dies.
const OWNER_DIED: u64 = 0x4000_0000;
const ENTRY_WORDS: usize = 4;
const DIRECTORY_HEADER_WORDS: usize = 8;

/// What a writer does when the pool is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFull {
    /// Waits for the reader to free a block.
    Wait,
    /// Drops the event and counts it.
    Drop,
}

/// Fixed for the life of an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many rings the arena has room for.
    pub slots: usize,
    /// The size of each slot. A process may use a smaller ring at the start of its slot.
    pub ring_bytes: usize,
    /// What a writer does when its ring is full.
    pub on_full: OnFull,
    /// Whether records are stamped with the CPU's counter rather than the monotonic clock.
    pub cpu_clock: bool,
    /// An estimate of the clock's rate, for timeouts and thresholds.
    pub ticks_per_ms: u64,
}

impl Settings {
    /// The size of the control page and the directory together.
    pub fn front_bytes(&self) -> usize {
        let words = DIRECTORY_HEADER_WORDS + bitmap::words_for(self.slots) + self.slots * ENTRY_WORDS;
        PAGE_BYTES + (words * 8).next_multiple_of(PAGE_BYTES)
    }

    /// The size of the [link table](crate::links), which follows the directory. It is a power of two.
    pub fn links_bytes(&self) -> usize {
        (self.slots * 8).next_power_of_two().max(PAGE_BYTES)
    }

    /// Where a slot begins in the arena, which is at the start of a page.
    pub fn ring_offset(&self, slot: usize) -> usize {
        self.front_bytes() + self.links_bytes() + slot * self.ring_bytes.max(PAGE_BYTES)
    }

    /// The size of the whole arena.
    pub fn arena_bytes(&self) -> usize {
        self.ring_offset(self.slots)
    }
}

/// The first words of the control page; the [`crate::gate`] comes after them. Only the supervisor writes them, and it
/// never reads them back.
#[derive(Clone, Copy)]
pub struct Control<'a>(&'a [AtomicU64; 7]);

impl<'a> Control<'a> {
    /// `front` starts at the beginning of the arena.
    pub fn new(front: &'a [AtomicU64]) -> Option<Self> {
        front.first_chunk().map(Self)
    }

    /// Makes the settings visible to targets.
    pub fn publish(&self, settings: &Settings) {
        let [_, magic, slots, ring_bytes, drops, cpu_clock, ticks_per_ms] = self.0;
        slots.store(settings.slots as u64, Relaxed);
        ring_bytes.store(settings.ring_bytes as u64, Relaxed);
        drops.store(u64::from(settings.on_full == OnFull::Drop), Relaxed);
        cpu_clock.store(u64::from(settings.cpu_clock), Relaxed);
        ticks_per_ms.store(settings.ticks_per_ms, Relaxed);
        magic.store(MAGIC, Release);
    }

    /// Returns `None` unless valid settings have been published.
    pub fn settings(&self) -> Option<Settings> {
        let [_, magic, slots, ring_bytes, drops, cpu_clock, ticks_per_ms] = self.0;
        if magic.load(Acquire) != MAGIC {
            return None;
        }
        let settings = Settings {
            slots: slots.load(Relaxed) as usize,
            ring_bytes: ring_bytes.load(Relaxed) as usize,
            on_full: if drops.load(Relaxed) == 0 { OnFull::Wait } else { OnFull::Drop },
            cpu_clock: cpu_clock.load(Relaxed) != 0,
            ticks_per_ms: ticks_per_ms.load(Relaxed),
        };
        (settings.slots <= MAX_SLOTS && is_ring_size(settings.ring_bytes)).then_some(settings)
    }

    /// The word that the supervisor may register as a robust futex, so that even SIGKILL sets
    /// [`Self::supervisor_gone`].
    pub fn liveness_futex(&self) -> &'a AtomicU64 {
        &self.0[0]
    }

    /// Tells every writer that nobody reads any more.
    pub fn close(&self) {
        self.liveness_futex().store(OWNER_DIED, Relaxed);
    }

    /// Whether the supervisor has closed the arena or died.
    pub fn supervisor_gone(&self) -> bool {
        self.liveness_futex().load(Relaxed) & OWNER_DIED != 0
    }
}

/// Whether a ring may have this size.
pub fn is_ring_size(bytes: usize) -> bool {
    bytes.is_power_of_two() && (MIN_RING_BYTES..=MAX_RING_BYTES).contains(&bytes)
}

/// The process that made an announcement, as it reports itself. Ids are those of its own PID namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The serial number that a tracer left in this process or in an ancestor, or 0.
    pub serial: u32,
    /// Whether the serial was meant for this very process. If so, the ids below are not needed.
    pub serial_is_own: bool,
    /// Its process id, or 0 if it cannot tell.
    pub pid: u32,
    /// Its parent's process id, or 0 if it cannot tell.
    pub parent_pid: u32,
    /// The inode of its PID namespace, or 0 if it cannot tell.
    pub pid_namespace: u32,
    /// Of two programs that one process runs in turn, the later has the higher number.
    pub image: u32,
}

/// What a process tells the supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// The first `bytes` of the slot are now this process's ring.
    Ring {
        /// The ring's size.
        bytes: usize,
    },
    /// This process is about to trace a thread, which can have only one tracer. The supervisor detaches from the
    /// thread, and then frees the slot.
    Detach {
        /// The thread, in the sender's PID namespace.
        tid: u32,
    },
}

/// One entry of the [`Directory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// The sender.
    pub from: Identity,
    /// What the sender has to say.
    pub message: Message,
}

/// Says which slots are taken, and holds an [`Announcement`] for each.
pub struct Directory<'a> {
    posted: &'a AtomicU64,
    bitmap: &'a [AtomicU64],
    entries: &'a [[AtomicU64; ENTRY_WORDS]],
}

fn pack(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn unpack(word: &AtomicU64) -> (u32, u32) {
    let word = word.load(Acquire);
    (word as u32, (word >> 32) as u32)
}

const RING: u32 = 1;
const DETACH: u32 = 2;

impl<'a> Directory<'a> {
    /// `front` starts at the beginning of the arena.
    pub fn new(front: &'a [AtomicU64], slots: usize) -> Option<Self> {
        let (header, rest) = front.get(PAGE_BYTES / 8..)?.split_at_checked(DIRECTORY_HEADER_WORDS)?;
        let (bitmap, rest) = rest.split_at_checked(bitmap::words_for(slots))?;
        Some(Self { posted: header.first()?, bitmap, entries: rest.as_chunks().0.get(..slots)? })
    }

    fn slots(&self) -> Bitmap<'a, AtomicU64> {
        Bitmap { words: self.bitmap, len: self.entries.len() }
    }

    /// Takes a free slot, if there is one.
    pub fn claim(&self) -> Option<usize> {
        self.slots().claim()
    }

    /// Publishes the announcement for a slot that the caller has claimed.
    pub fn post(&self, slot: usize, Announcement { from, message }: Announcement) {
        let Some([what, serial, pids, context]) = self.entries.get(slot) else { return };
        serial.store(pack(from.serial, from.serial_is_own.into()), Relaxed);
        pids.store(pack(from.pid, from.parent_pid), Relaxed);
        context.store(pack(from.pid_namespace, from.image), Relaxed);
        let message = match message {
            Message::Ring { bytes } => pack(RING, bytes as u32),
            Message::Detach { tid } => pack(DETACH, tid),
        };
        what.store(message, Release);
        self.posted.fetch_add(1, Release);
    }

    /// Changes with every post: the cue to look at [`Self::claimed_except`].
    pub fn posts(&self) -> u64 {
        self.posted.load(Acquire)
    }

    /// The slots that are taken. Those whose bit is set in `known` are skipped, a word at a time.
    pub fn claimed_except(&self, known: &'a [u64]) -> impl Iterator<Item = usize> + 'a {
        self.slots().taken_except(known)
    }

    /// Returns `None` for a slot with no valid announcement.
    pub fn read(&self, slot: usize) -> Option<Announcement> {
        let [what, serial, pids, context] = self.entries.get(slot)?;
        let message = match unpack(what) {
            (RING, bytes) if is_ring_size(bytes as usize) => Message::Ring { bytes: bytes as usize },
            (DETACH, tid) => Message::Detach { tid },
            _ => return None,
        };
        let (serial, is_own) = unpack(serial);
        let (pid, parent_pid) = unpack(pids);
        let (pid_namespace, image) = unpack(context);
        let from = Identity { serial, serial_is_own: is_own != 0, pid, parent_pid, pid_namespace, image };
        Some(Announcement { from, message })
    }

    /// Offers the slot to the next process. Its ring must be all zeros again.
    pub fn free(&self, slot: usize) {
        if let Some([what, ..]) = self.entries.get(slot) {
            what.store(0, Relaxed);
            self.slots().release(slot);
        }
    }
}
