//! This process's ring, and how it gets one.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use forkline_shm_ring::Ring;
use forkline_shm_ring::arena::{
    Announcement, Control, Directory, Identity, MIN_RING_BYTES, Message, PAGE_BYTES, Settings,
};

use crate::sys::{self, Mapping};
use crate::{clock, introduction, startup, thread};

/// Under `ulimit -v`, a ring takes at most this share of the address space.
const ADDRESS_SPACE_SHARE: usize = 256;
const GENERATION_SHIFT: u32 = 48;
const SIZE_MASK: u64 = PAGE_BYTES as u64 - 1;

/// The kernel zeroes this page in a forked child, however the fork was made.
#[repr(C, align(4096))]
pub struct ThisProcess {
    ring_token: AtomicU64,
    cannot_get_ring: AtomicBool,
    /// A tid that libc has wrong, with the right one in the high half.
    stale_tid: AtomicU64,
    /// For blocks and for lanes, the complement of the drain's progress when a thread last gave up waiting. Until that
    /// moves, nobody waits.
    pub given_up_at: [AtomicU64; 2],
    /// The token of the ring that the last attach put out of use.
    retired_token: AtomicU64,
}

pub static THIS_PROCESS: ThisProcess = ThisProcess {
    ring_token: AtomicU64::new(0),
    cannot_get_ring: AtomicBool::new(false),
    stale_tid: AtomicU64::new(0),
    given_up_at: [const { AtomicU64::new(0) }; 2],
    retired_token: AtomicU64::new(0),
};

/// Not wiped, so a child's token differs from its parent's even if its ring has the same address.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The token of this process's ring, or until it has one, of its nearest ancestor's.
static LATEST_TOKEN: AtomicU64 = AtomicU64::new(0);

/// One more than the arena's count of announcements at this program's first, so that its next program's is higher.
static IMAGE: AtomicU32 = AtomicU32::new(0);

/// The ring's address, size and generation in one word, so that one store publishes it. 0 if there is no ring yet.
#[inline(always)]
pub fn ring_token() -> u64 {
    THIS_PROCESS.ring_token.load(Acquire)
}

/// What a thread needs in order to write.
pub struct Link {
    pub ring: Ring<'static>,
    pub token: u64,
    pub control: Control<'static>,
    pub settings: Settings,
}

impl Link {
    /// Gets this process a ring if it has none.
    pub fn get() -> Option<Self> {
        let (control, settings, anchor) = reach_arena()?;
        if ring_token() == 0 && !THIS_PROCESS.cannot_get_ring.load(Relaxed) && acquire_ring(anchor, &settings).is_none()
        {
            THIS_PROCESS.cannot_get_ring.store(true, Relaxed);
        }
        let token = ring_token();
        let (address, bytes) = extent(token)?;
        if LATEST_TOKEN.load(Relaxed) != token {
            LATEST_TOKEN.store(token, Relaxed);
        }
        // SAFETY: a token that is not 0 describes a mapping that stays through the next attach.
        let words = unsafe { core::slice::from_raw_parts(address as *const AtomicU64, bytes / 8) };
        Some(Self { ring: Ring::new(words)?, token, control, settings })
    }

    /// False in a child that a signal handler has forked since.
    pub fn is_current(&self) -> bool {
        self.token == ring_token()
    }
}

/// A ring's address and size.
fn extent(token: u64) -> Option<(usize, usize)> {
    (token != 0).then_some(((token & !SIZE_MASK & ((1 << GENERATION_SHIFT) - 1)) as usize, 1 << (token & 63)))
}

/// In a new child, the address and size of the ring that it did not inherit.
pub fn latest_ring() -> Option<(usize, usize)> {
    extent(LATEST_TOKEN.load(Relaxed))
}

/// Has the next event get a new ring. A thread may be in mid-write to the present one, so that is left mapped, and
/// the one before it goes.
pub fn retire_ring() {
    let token = THIS_PROCESS.ring_token.swap(0, Relaxed);
    THIS_PROCESS.cannot_get_ring.store(false, Relaxed);
    THIS_PROCESS.given_up_at.iter().for_each(|progress| progress.store(0, Relaxed));
    if let Some((address, bytes)) = extent(THIS_PROCESS.retired_token.swap(token, Relaxed)) {
        // SAFETY: no thread has had its token for a whole recording.
        unsafe { sys::unmap(address, bytes) };
    }
}

/// Also settles which clock to use.
pub fn reach_arena() -> Option<(Control<'static>, Settings, usize)> {
    startup::start();
    let (control, anchor) = startup::anchor()?;
    let settings = control.settings().filter(|_| !control.supervisor_gone())?;
    clock::use_cpu_ticks(settings.cpu_clock);
    Some((control, settings, anchor))
}

/// Threads may race here. Each gets a ring, and the losers' stay empty: nobody waits.
#[cold]
fn acquire_ring(anchor: usize, settings: &Settings) -> Option<()> {
    // SAFETY: zeros are the initial state, and the static fills a page of .bss.
    unsafe { sys::wipe_on_fork(&THIS_PROCESS) }?;
    let front = map_front(anchor, settings)?;
    let directory = Directory::new(front.words(), settings.slots)?;
    let slot = directory.claim()?;
    let Some(ring) = map_ring(anchor, settings, slot) else {
        directory.free(slot);
        return None;
    };
    Ring::new(ring.words())?.seal();
    let _ = IMAGE.compare_exchange(0, (directory.posts() as u32).wrapping_add(1), Relaxed, Relaxed);
    let (bytes, from) = (size_of_val(ring.words()), identity());
    directory.post(slot, Announcement { from, message: Message::Ring { bytes } });
    if let (Some(believed), Some(actual)) = (thread::libc_tid(), sys::tid()) {
        THIS_PROCESS.stale_tid.store(u64::from(believed) | u64::from(actual) << 32, Relaxed);
    }
    let tag = GENERATION.fetch_add(1, Relaxed) << GENERATION_SHIFT | u64::from(bytes.trailing_zeros());
    if ring.install(&THIS_PROCESS.ring_token, tag) && !from.stamp_is_own {
        introduction::emit();
    }
    Some(())
}

pub fn correct_tid(believed: u32) -> u32 {
    let pair = THIS_PROCESS.stale_tid.load(Relaxed);
    if pair as u32 == believed { (pair >> 32) as u32 } else { believed }
}

/// The control page and the directory, writable.
pub fn map_front(anchor: usize, settings: &Settings) -> Option<Mapping> {
    let Some(mut front) = Mapping::duplicate(anchor, PAGE_BYTES) else { return map_by_path(0, settings.front_bytes()) };
    front.hide_from_children();
    front.grow_to(settings.front_bytes())?;
    front.make_writable().map(|()| front)
}

fn map_ring(anchor: usize, settings: &Settings, slot: usize) -> Option<Mapping> {
    let Some(mut view) = Mapping::duplicate(anchor, PAGE_BYTES) else {
        return map_by_path(settings.ring_offset(slot), settings.ring_bytes);
    };
    view.hide_from_children();
    // Slide along the file to the slot: in one stride, unless `ulimit -v` leaves room only for shorter ones.
    let mut remaining = settings.ring_offset(slot);
    let mut stride = remaining;
    while remaining > 0 {
        stride = stride.min(remaining);
        if view.grow_to(stride + PAGE_BYTES).is_some() {
            view.keep_last(PAGE_BYTES)?;
            remaining -= stride;
        } else {
            stride = Some(stride / 2 / PAGE_BYTES * PAGE_BYTES).filter(|&shorter| shorter > 0)?;
        }
    }
    let affordable = sys::address_space_limit().map_or(usize::MAX, |limit| limit / ADDRESS_SPACE_SHARE);
    let mut bytes = settings.ring_bytes;
    while (bytes > MIN_RING_BYTES && bytes > affordable) || view.grow_to(bytes).is_none() {
        bytes = Some(bytes / 2).filter(|&smaller| smaller >= MIN_RING_BYTES)?;
    }
    view.make_writable().map(|()| view)
}

/// For where a mapping cannot be duplicated, as under Valgrind.
fn map_by_path(offset: usize, len: usize) -> Option<Mapping> {
    let view = startup::map_arena(offset, len)?;
    view.hide_from_children();
    view.make_writable().map(|()| view)
}

fn identity() -> Identity {
    let stamp = startup::mailbox().map_or(0, |mailbox| mailbox.stamp.load(Relaxed));
    if stamp != 0 && sys::pid().is_none_or(|pid| u64::from(pid) == stamp >> 32) {
        return Identity { stamp: stamp as u32, stamp_is_own: true, ..Identity::default() };
    }
    Identity { stamp: stamp as u32, ..identity_without_stamp() }
}

pub fn identity_without_stamp() -> Identity {
    // The link reads `pid:[4026531836]`.
    let mut buffer = [0; 32];
    let digits = sys::read_link(c"/proc/self/ns/pid", &mut buffer).unwrap_or(&[]).iter().filter(|c| c.is_ascii_digit());
    Identity {
        stamp: 0,
        stamp_is_own: false,
        pid: sys::pid().unwrap_or(0),
        parent_pid: sys::parent_pid().unwrap_or(0),
        pid_namespace: digits.fold(0u32, |number, digit| number.wrapping_mul(10).wrapping_add(u32::from(digit & 15))),
        image: IMAGE.load(Relaxed),
    }
}
