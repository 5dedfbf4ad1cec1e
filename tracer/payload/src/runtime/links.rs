//! This program's view of the arena's link table. It is mapped along with the first ring, and forked children keep it.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use forkline_shm_ring::links::{Key, Links};

use super::arena::{self, Arena, extent};
use crate::sys;

/// The table's token, or 0.
#[unsafe(link_section = ".data")]
static TOKEN: AtomicU64 = AtomicU64::new(0);
/// The token of the table that the last attach put out of use.
#[unsafe(link_section = ".data")]
static RETIRED_TOKEN: AtomicU64 = AtomicU64::new(0);
#[unsafe(link_section = ".data")]
static TICKS_PER_MS: AtomicU64 = AtomicU64::new(0);

/// What the number in a key means. The table's own keys take 0 and 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Data has been put into this channel.
    Data = 2,
    /// Data has been taken from it.
    Room,
    /// A descriptor that wrote to it has been closed.
    WriterClosed,
    /// A descriptor that read from it has been closed.
    ReaderClosed,
    /// The FIFO that is this channel has been opened.
    Opened,
    /// A thread is calling an address that its hook may not read yet. The number is 0.
    Calling,
    /// An alias from the inode of one socket of a pair to that of the other.
    PairedSocket,
    FileLock,
    /// A System V semaphore, by its set's id and its number.
    SemaphoreSet,
    /// A signal has been sent to this pid.
    Signal,
}

impl Class {
    #[inline(always)]
    pub fn key(self, number: u64) -> Key {
        Key::shared(self as u64, number)
    }
}

/// `None` until the program has a ring, and once the supervisor has gone.
#[inline(always)]
pub fn get() -> Option<Links<'static>> {
    let pages = extent(TOKEN.load(Acquire))?;
    if arena::control_page()?.0.supervisor_gone() {
        return None;
    }
    // SAFETY: a token that is not 0 describes a mapping that stays through the next attach.
    Links::new(unsafe { core::slice::from_raw_parts(pages.start as *const AtomicU64, pages.len() / 8) })
}

pub fn ticks_per_ms() -> u64 {
    TICKS_PER_MS.load(Relaxed)
}

pub(super) fn open(arena: &Arena) {
    if TOKEN.load(Relaxed) != 0 {
        return;
    }
    TICKS_PER_MS.store(arena.settings.ticks_per_ms, Relaxed);
    if let Some(table) = arena.map_links() {
        table.install(&TOKEN, arena.settings.links_bytes().trailing_zeros().into());
    }
}

/// The table in use, and the one that the last attach retired. Either may be empty.
pub fn mappings() -> [Range<usize>; 2] {
    [&TOKEN, &RETIRED_TOKEN].map(|token| extent(token.load(Relaxed)).unwrap_or(0..0))
}

/// A thread may be using the present table, so that stays mapped, and the one before it is unmapped.
pub(super) fn retire() {
    if let Some(pages) = extent(RETIRED_TOKEN.swap(TOKEN.swap(0, Relaxed), Relaxed)) {
        // SAFETY: no thread has had this token for a whole recording.
        unsafe { sys::unmap(pages.start, pages.len()) };
    }
}

/// Makes one number of two, in a way that depends on their order.
pub fn mix(first: u64, second: u64) -> u64 {
    let product = u128::from(first ^ 0xa076_1d64_78bd_642f) * u128::from(second ^ 0xe703_7ed1_a0b4_28db);
    (product >> 64) as u64 ^ product as u64
}
