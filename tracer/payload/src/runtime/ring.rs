//! This process's ring, and how it gets one.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use forkline_shm_ring::Ring;
use forkline_shm_ring::arena::{
    Announcement, Control, Directory, Identity, MIN_RING_BYTES, Message, PAGE_BYTES, Settings,
};

use crate::handoff::Mailbox;
use crate::sys::{self, Mapping};
use crate::{clock, introduction, libc, spare_stack, startup, thread};

/// Under `ulimit -v`, a ring takes at most this share of the address space.
const ADDRESS_SPACE_SHARE: usize = 256;
const GENERATION_SHIFT: u32 = 48;
const SIZE_MASK: u64 = PAGE_BYTES as u64 - 1;

/// The kernel zeroes this page in a forked child, however the fork was made. Where it will not, see [`IS_WIPED_BY_HAND`].
#[repr(C, align(4096))]
pub struct ThisProcess {
    ring_token: AtomicU64,
    cannot_get_ring: AtomicBool,
    is_on_spare_stack: AtomicBool,
    /// A thread whose id libc has wrong or cannot tell: its `pthread_self`, libc's answer or 0, and the right one.
    misnamed_thread: [AtomicU64; 3],
    /// For blocks and for lanes, the complement of the drain's progress when a thread last gave up waiting. Until that
    /// moves, nobody waits.
    pub given_up_at: [AtomicU64; 2],
    /// The token of the ring that the last attach put out of use.
    retired_token: AtomicU64,
}

const PER_PROCESS_BYTES: usize = core::mem::offset_of!(ThisProcess, retired_token) + size_of::<AtomicU64>();

pub static THIS_PROCESS: ThisProcess = ThisProcess {
    ring_token: AtomicU64::new(0),
    cannot_get_ring: AtomicBool::new(false),
    is_on_spare_stack: AtomicBool::new(false),
    misnamed_thread: [const { AtomicU64::new(0) }; 3],
    given_up_at: [const { AtomicU64::new(0) }; 2],
    retired_token: AtomicU64::new(0),
};

/// gVisor and some seccomp filters refuse the advice that has the kernel do it. Then the tracer or the fork handler
/// does, and a child inherits the ring, so that one which neither has seen can do no worse than write to that.
static IS_WIPED_BY_HAND: AtomicBool = AtomicBool::new(false);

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
        if ring_token() == 0 && !THIS_PROCESS.cannot_get_ring.load(Relaxed) {
            // With signals blocked, no handler can fork a child that would come back to mappings which it lacks.
            spare_stack::run(&THIS_PROCESS.is_on_spare_stack, &mut || {
                if acquire_ring(anchor, &settings).is_none() {
                    THIS_PROCESS.cannot_get_ring.store(true, Relaxed);
                }
            });
        }
        let token = ring_token();
        let pages = extent(token)?;
        if LATEST_TOKEN.load(Relaxed) != token {
            LATEST_TOKEN.store(token, Relaxed);
            tell_tracer(|mailbox| &mailbox.ring, pages.clone());
        }
        // SAFETY: a token that is not 0 describes a mapping that stays through the next attach.
        let words = unsafe { core::slice::from_raw_parts(pages.start as *const AtomicU64, pages.len() / 8) };
        Some(Self { ring: Ring::new(words)?, token, control, settings })
    }

    /// False in a child that a signal handler has forked since.
    pub fn is_current(&self) -> bool {
        self.token == ring_token()
    }
}

fn extent(token: u64) -> Option<Range<usize>> {
    let address = (token & !SIZE_MASK & ((1 << GENERATION_SHIFT) - 1)) as usize;
    (token != 0).then(|| address..address.wrapping_add(1 << (token & 63)))
}

fn tell_tracer(field: fn(&Mailbox) -> &[AtomicU64; 2], bytes: Range<usize>) {
    if let Some([address, len]) = startup::mailbox().map(field) {
        address.store(bytes.start as u64, Relaxed);
        len.store(bytes.len() as u64, Relaxed);
    }
}

/// The one in use, and the one that the last attach put out of use. Either may be empty.
pub fn mapped_rings() -> [Range<usize>; 2] {
    [ring_token(), THIS_PROCESS.retired_token.load(Relaxed)].map(|token| extent(token).unwrap_or(0..0))
}

/// For a new child, whose thread may be in mid-write to its parent's ring.
pub fn leave_parents_ring(is_writing: bool) {
    let is_inherited = IS_WIPED_BY_HAND.load(Relaxed);
    if is_inherited {
        // SAFETY: zeros are the initial state, and the child has only this thread.
        unsafe { (&raw const THIS_PROCESS).cast_mut().cast::<u8>().write_bytes(0, PER_PROCESS_BYTES) };
    }
    // A grandchild must not take whatever is mapped there later for a ring.
    let Some(pages) = extent(LATEST_TOKEN.swap(0, Relaxed)) else { return };
    tell_tracer(|mailbox| &mailbox.ring, 0..0);
    // SAFETY: only the interrupted write can still use the parent's ring.
    unsafe {
        if is_writing {
            sys::map_blank(pages, is_inherited);
        } else if is_inherited {
            sys::unmap(pages.start, pages.len());
        }
    }
}

/// Has the next event get a new ring. A thread may be in mid-write to the present one, so that is left mapped, and
/// the one before it goes.
pub fn retire_ring() {
    let token = THIS_PROCESS.ring_token.swap(0, Relaxed);
    THIS_PROCESS.cannot_get_ring.store(false, Relaxed);
    THIS_PROCESS.given_up_at.iter().for_each(|progress| progress.store(0, Relaxed));
    if let Some(pages) = extent(THIS_PROCESS.retired_token.swap(token, Relaxed)) {
        // SAFETY: no thread has had its token for a whole recording.
        unsafe { sys::unmap(pages.start, pages.len()) };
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
#[inline(never)]
fn acquire_ring(anchor: usize, settings: &Settings) -> Option<()> {
    startup::heed_filters_at_birth();
    // SAFETY: zeros are the initial state, and the static fills a page of .bss.
    if unsafe { sys::wipe_on_fork(&THIS_PROCESS) }.is_none() {
        let address = &raw const THIS_PROCESS as usize;
        IS_WIPED_BY_HAND.store(true, Relaxed);
        tell_tracer(|mailbox| &mailbox.to_wipe, address..address + PER_PROCESS_BYTES);
    }
    let from = identity();
    let is_borrower =
        startup::mailbox().is_some_and(|it| from.pid != 0 && it.borrower.load(Relaxed) == from.pid.into());
    // A borrower has the storage of its parent's thread, whose id libc knows unless that came from a raw fork.
    let believed = thread::libc_tid();
    let lenders_tid = || Some(stamped_pid()).filter(|&pid| believed.is_none_or(|tid| !sys::is_thread_of(pid, tid)));
    note_true_tid(believed, if is_borrower { lenders_tid() } else { sys::tid() });
    let front = map_front(anchor, settings)?;
    let directory = Directory::new(front.words(), settings.slots)?;
    let slot = directory.claim()?;
    let Some(ring) = map_ring(anchor, settings, slot) else {
        directory.free(slot);
        return None;
    };
    Ring::new(ring.words())?.seal();
    let _ = IMAGE.compare_exchange(0, (directory.posts() as u32).wrapping_add(1), Relaxed, Relaxed);
    let (bytes, from) = (size_of_val(ring.words()), Identity { image: IMAGE.load(Relaxed), ..from });
    directory.post(slot, Announcement { from, message: Message::Ring { bytes } });
    let tag = GENERATION.fetch_add(1, Relaxed) << GENERATION_SHIFT | u64::from(bytes.trailing_zeros());
    if ring.install(&THIS_PROCESS.ring_token, tag) && !from.stamp_is_own && !is_borrower {
        introduction::emit();
    }
    Some(())
}

fn note_true_tid(believed: Option<u32>, actual: Option<u32>) {
    if let Some(actual) = actual.filter(|&actual| believed != Some(actual)) {
        let words = [libc::pthread_self() as u64, believed.unwrap_or(0).into(), actual.into()];
        THIS_PROCESS.misnamed_thread.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
    }
}

/// The calling thread's id, if it is not what libc `believed`.
pub fn corrected_tid(believed: Option<u32>) -> Option<u32> {
    let [thread, wrong, right] = THIS_PROCESS.misnamed_thread.each_ref().map(|cell| cell.load(Relaxed));
    (thread == libc::pthread_self() as u64 && wrong == believed.unwrap_or(0).into()).then_some(right as u32)
}

/// Maps the control page and the directory, writable, for a moment.
pub fn with_front<T>(anchor: usize, settings: &Settings, work: impl FnOnce(&[AtomicU64]) -> Option<T>) -> Option<T> {
    // A child that a signal handler forked would come back here, and lack the mapping.
    let _blocked = sys::BlockedSignals::new();
    work(map_front(anchor, settings)?.words())
}

fn map_front(anchor: usize, settings: &Settings) -> Option<Mapping> {
    let Some(mut front) = Mapping::duplicate(anchor, PAGE_BYTES) else { return map_by_path(0, settings.front_bytes()) };
    hide_from_children(&front);
    front.grow_to(settings.front_bytes())?;
    front.make_writable().map(|()| front)
}

fn hide_from_children(view: &Mapping) {
    if !IS_WIPED_BY_HAND.load(Relaxed) {
        view.hide_from_children();
    }
}

fn map_ring(anchor: usize, settings: &Settings, slot: usize) -> Option<Mapping> {
    let Some(mut view) = Mapping::duplicate(anchor, PAGE_BYTES) else {
        return map_by_path(settings.ring_offset(slot), settings.ring_bytes);
    };
    hide_from_children(&view);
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

/// For where a mapping cannot be duplicated, as under Valgrind or a seccomp filter.
fn map_by_path(offset: usize, len: usize) -> Option<Mapping> {
    let view = startup::map_arena(offset, len)?;
    hide_from_children(&view);
    view.make_writable().map(|()| view)
}

fn stamped_pid() -> u32 {
    startup::mailbox().map_or(0, |mailbox| (mailbox.stamp.load(Relaxed) >> 32) as u32)
}

fn identity() -> Identity {
    let stamp = startup::mailbox().map_or(0, |mailbox| mailbox.stamp.load(Relaxed));
    if stamp != 0 && sys::pid().is_none_or(|pid| pid == stamped_pid()) {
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
