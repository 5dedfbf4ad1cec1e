//! The *link table*: for each thing that threads wait on, who last woke its waiters, and for a lock, who holds it.
//!
//! ```text
//! table   | wakes ... | holders of private locks ... | holders of shared locks ... |
//! wake    | check:40  flags:2  tid:22 | tick |
//! alias   | check:40  3:2      0:22   | value |    in the place of a wake
//! holder  | check:40  flags:2  tid:22 |
//! ```
//!
//! Every process of an arena writes to it, so a stray write can spoil links, though never events. An entry's place
//! comes from its key, and a key that collides takes the place over. The other bits of the key are the check.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Linux has no larger thread ids.
const TID_MASK: u64 = (1 << 22) - 1;
const FLAGS_SHIFT: u32 = 22;
const CHECK_MASK: u64 = !0 << 24;
/// The flag of a semaphore that has been used as a counter or a signal, and so has no holder.
const NOT_A_LOCK: u64 = 1 << FLAGS_SHIFT;
/// The flag of a semaphore that was taken by a thread which did not know its own id.
const UNKNOWN_HOLDER: u64 = 2 << FLAGS_SHIFT;
/// The flag of a semaphore that its holder has posted before, as a lock's holder does.
const PROVEN_LOCK: u64 = 3 << FLAGS_SHIFT;
/// The flags of an alias, which no [`Phase`] has.
const ALIAS: u64 = 3 << FLAGS_SHIFT;
/// The classes of one number never collide, or a pipe's reader would erase its writer's note at every read. Their
/// entries are two cache lines apart, and their checks differ.
const CLASS_STEP: u64 = 1 << 40 | 8;

/// A folded multiply. The constants are the fractions of pi and of the golden ratio.
#[inline(always)]
fn hash(number: u64, pid: u32) -> u64 {
    let product = u128::from(number ^ 0x243f_6a88_85a3_08d3) * u128::from(u64::from(pid) << 9 ^ 0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}

/// Names one thing to wait on, for all the processes that can reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    hash: u64,
    is_shared: bool,
}

impl Key {
    /// For what only the process `pid` can reach. That is its pid in its own PID namespace.
    #[inline(always)]
    pub fn private(pid: u32, address: u64) -> Self {
        Self { hash: hash(address, pid), is_shared: false }
    }

    /// For what several processes can reach. `class` is below 16, and keeps unlike numbers apart.
    #[inline(always)]
    pub fn shared(class: u64, number: u64) -> Self {
        Self { hash: hash(number, 0).wrapping_add(class.wrapping_mul(CLASS_STEP)), is_shared: true }
    }

    /// For a semaphore from `sem_open`, by the inode of its file.
    pub fn named_semaphore(inode: u64) -> Self {
        Self::shared(0, inode)
    }

    /// For anything else in shared memory, which has the same address in a process and its forks.
    pub fn shared_address(address: u64) -> Self {
        Self::shared(1, address)
    }

    fn check(self) -> u64 {
        self.hash & CHECK_MASK
    }

    #[inline(always)]
    fn entry_in<T>(self, entries: &[T]) -> Option<&T> {
        entries.get(self.hash as usize & entries.len().wrapping_sub(1))
    }
}

/// What the last waker of an object is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Its call ended, or could not block, at the tick.
    Done = 0,
    /// Its call began at the tick, and may wake others at any time until it ends.
    InCall = 1,
    /// It closed a descriptor, which ends a wait only if that was the last one.
    Closed = 2,
}

/// The last time that a thread did what ends waits on an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    /// The thread, or 0 if it did not know its own id.
    pub tid: u32,
    /// When, on the clock that stamps records.
    pub tick: u64,
    /// What the tick means.
    pub phase: Phase,
}

/// The thread that took a semaphore and has not posted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taker {
    /// Its id.
    pub tid: u32,
    /// Whether an earlier taker has posted it. If not, it may yet turn out to be a counter that others post.
    pub is_proven: bool,
}

/// Whether two notes are of one key and one thread, whatever their phases.
#[inline(always)]
fn is_same_waker(a: u64, b: u64) -> bool {
    (a ^ b) & (CHECK_MASK | TID_MASK) == 0
}

/// A view of an arena's link table.
#[derive(Clone, Copy)]
pub struct Links<'a> {
    wakes: &'a [[AtomicU64; 2]],
    holders: [&'a [AtomicU64]; 2],
}

impl<'a> Links<'a> {
    /// The length of `words` is a power of two.
    #[inline(always)]
    pub fn new(words: &'a [AtomicU64]) -> Option<Self> {
        let (wakes, holders) = words.split_at_checked(words.len() / 2)?;
        let (private, shared) = holders.split_at_checked(holders.len() / 2)?;
        Some(Self { wakes: wakes.as_chunks().0, holders: [private, shared] })
    }

    /// Call it before the system call or the store that wakes the waiters.
    #[inline(always)]
    pub fn note_wake(&self, key: Key, Wake { tid, tick, phase }: Wake) {
        if let Some([who, when]) = key.entry_in(self.wakes) {
            let new = key.check() | (phase as u64) << FLAGS_SHIFT | u64::from(tid) & TID_MASK;
            // An earlier waker's id must not be read with this tick.
            if !is_same_waker(who.load(Relaxed), new) {
                who.store(0, Relaxed);
            }
            when.store(tick, Release);
            who.store(new, Release);
        }
    }

    /// If two threads note a wake at once, this may pair the id of one with the tick of the other.
    pub fn last_wake(&self, key: Key) -> Option<Wake> {
        let [who, when] = key.entry_in(self.wakes)?;
        let (first, tick) = (who.load(Acquire), when.load(Acquire));
        let who = Some(first).filter(|&it| it & CHECK_MASK == key.check() && is_same_waker(it, who.load(Relaxed)))?;
        let phase = *[Phase::Done, Phase::InCall, Phase::Closed].get((who >> FLAGS_SHIFT & 3) as usize)?;
        Some(Wake { tid: (who & TID_MASK) as u32, tick, phase })
    }

    /// Leaves a number for another process to find, until a key that collides takes its place.
    pub fn note_alias(&self, key: Key, value: u64) {
        if let Some([who, what]) = key.entry_in(self.wakes) {
            what.store(value, Relaxed);
            who.store(key.check() | ALIAS, Release);
        }
    }

    /// What [`Self::note_alias`] has left.
    pub fn alias(&self, key: Key) -> Option<u64> {
        let [who, what] = key.entry_in(self.wakes)?;
        (who.load(Acquire) == key.check() | ALIAS).then(|| what.load(Relaxed))
    }

    /// The entry of a lock, and its flag and holder, or 0 if the entry is another lock's.
    #[inline(always)]
    fn holder_entry(&self, key: Key) -> Option<(&'a AtomicU64, u64)> {
        let entry = key.entry_in(self.holders[usize::from(key.is_shared)])?;
        let word = entry.load(Relaxed);
        Some((entry, if word & CHECK_MASK == key.check() { word & !CHECK_MASK } else { 0 }))
    }

    /// The thread has taken a semaphore. One that is taken while it has a holder is no lock.
    #[inline(always)]
    pub fn note_take(&self, key: Key, tid: u32) {
        if let Some((entry, state)) = self.holder_entry(key) {
            let taken = match state {
                // A store would make the cores pass the entry to and fro.
                NOT_A_LOCK => return,
                0 | PROVEN_LOCK if tid == 0 => UNKNOWN_HOLDER,
                0 | PROVEN_LOCK => state | u64::from(tid) & TID_MASK,
                _ => NOT_A_LOCK,
            };
            entry.store(key.check() | taken, Relaxed);
        }
    }

    /// The thread is about to post a semaphore. One that any thread but its holder posts is no lock.
    #[inline(always)]
    pub fn note_post(&self, key: Key, tid: u32) {
        if let Some((entry, state)) = self.holder_entry(key).filter(|&(_, state)| state != NOT_A_LOCK) {
            let is_holder = state == UNKNOWN_HOLDER || (tid != 0 && state & TID_MASK == u64::from(tid));
            entry.store(key.check() | if is_holder { PROVEN_LOCK } else { NOT_A_LOCK }, Relaxed);
        }
    }

    /// A new semaphore takes the key of an earlier one.
    #[inline(always)]
    pub fn forget_holder(&self, key: Key) {
        if let Some((entry, 1..)) = self.holder_entry(key) {
            entry.store(0, Relaxed);
        }
    }

    /// `None` unless the semaphore has only ever been used as a lock.
    pub fn holder(&self, key: Key) -> Option<Taker> {
        let (_, state) = self.holder_entry(key)?;
        let (tid, is_proven) = ((state & TID_MASK) as u32, state & !TID_MASK == PROVEN_LOCK);
        (tid != 0).then_some(Taker { tid, is_proven })
    }
}
