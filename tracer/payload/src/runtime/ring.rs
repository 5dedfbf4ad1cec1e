//! This process's ring, and how it gets one.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::Ring;
use forkline_shm_ring::arena::{Announcement, Directory, Identity, Message};

use super::arena::{Arena, extent};
use super::{config, descriptors, identity, links, mailbox, process, process_info, spare_stack, startup, tid};
use crate::{arch, sys};

/// Not wiped at a fork, so a child's token differs from its parent's even if its ring has the same address.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The token of this process's ring, or until it has one, of its nearest ancestor's.
static LATEST_TOKEN: AtomicU64 = AtomicU64::new(0);

/// What a thread needs in order to write to the ring.
pub struct RingHandle {
    pub(super) ring: Ring<'static>,
    pub(super) arena: Arena,
    pub token: u64,
}

impl RingHandle {
    /// Gets this process a ring if it has none.
    pub fn get() -> Option<Self> {
        let (arena, state) = (startup::connect()?, process::state());
        if process::ring_token() == 0 && !state.cannot_get_ring.load(Relaxed) {
            // This blocks signals, so no handler can fork a child that would come back to mappings which it lacks.
            spare_stack::run(&state.is_on_spare_stack, &mut || {
                if acquire(&arena).is_none() {
                    state.cannot_get_ring.store(true, Relaxed);
                }
            });
        }
        let token = process::ring_token();
        let pages = extent(token)?;
        if LATEST_TOKEN.load(Relaxed) != token {
            LATEST_TOKEN.store(token, Relaxed);
            mailbox::publish_range(|mailbox| &mailbox.ring, pages.clone());
        }
        // SAFETY: a token that is not 0 describes a mapping that stays through the next attach.
        let words = unsafe { core::slice::from_raw_parts(pages.start as *const AtomicU64, pages.len() / 8) };
        Some(Self { ring: Ring::new(words)?, arena, token })
    }

    /// False in a child that a signal handler has forked since the handle was made.
    pub fn is_current(&self) -> bool {
        self.token == process::ring_token()
    }
}

/// Gets the ring now, in a traced process that may come under a seccomp filter that the payload does not see.
///
/// Getting a ring takes system calls, for which such a filter may kill the process. Other processes wait for their
/// first event, since a brief one may need no ring.
pub fn acquire_early() {
    if mailbox::get().is_some() {
        RingHandle::get();
    }
}

/// The ring in use, and the ring that the last attach retired. Either may be empty.
pub fn mappings() -> [Range<usize>; 2] {
    [process::ring_token(), process::state().retired_token.load(Relaxed)].map(|token| extent(token).unwrap_or(0..0))
}

/// For a new child, whose thread may be in mid-write to its parent's ring.
pub(super) fn leave_parents(is_writing: bool) {
    let is_inherited = process::wipe_if_inherited();
    // A grandchild must not take whatever is mapped there later for a ring.
    let Some(pages) = extent(LATEST_TOKEN.swap(0, Relaxed)) else { return };
    mailbox::publish_range(|mailbox| &mailbox.ring, 0..0);
    // SAFETY: only the interrupted write can still use the parent's ring.
    unsafe {
        if is_writing {
            sys::map_blank(pages, is_inherited);
        } else if is_inherited {
            sys::unmap(pages.start, pages.len());
        }
    }
}

/// Makes the next event get a new ring. A thread may be in mid-write to the present ring, so that stays mapped, and the
/// ring before it is unmapped.
pub fn retire() {
    links::retire();
    descriptors::retire();
    let state = process::state();
    let token = state.ring_token.swap(0, Relaxed);
    state.cannot_get_ring.store(false, Relaxed);
    state.pid_correction.store(0, Relaxed);
    for progress in &state.timed_out_at {
        progress.store(0, Relaxed);
    }
    if let Some(pages) = extent(state.retired_token.swap(token, Relaxed)) {
        // SAFETY: no thread has had this ring's token for a whole recording.
        unsafe { sys::unmap(pages.start, pages.len()) };
    }
}

/// Claims a slot, maps it and announces it. Threads may race here: each gets a ring, and the losers' stay empty.
#[cold]
#[inline(never)]
fn acquire(arena: &Arena) -> Option<()> {
    mailbox::apply_filters_at_birth();
    process::wipe_on_fork();
    let from = identity::get();
    let shares_parents_memory =
        mailbox::get().is_some_and(|mailbox| from.pid != 0 && mailbox.clone_vm_child.load(Relaxed) == from.pid.into());
    tid::correct_libc(shares_parents_memory.then(identity::assigned_pid));
    let front = arena.map_front()?;
    let directory = Directory::new(front.words(), arena.settings.slots)?;
    let slot = directory.claim()?;
    let Some(ring) = arena.map_ring(slot) else {
        directory.free(slot);
        return None;
    };
    Ring::new(ring.words())?.seal();
    let from = Identity { image: identity::number_image(directory.posts()), ..from };
    let bytes = size_of_val(ring.words());
    directory.post(slot, Announcement { from, message: Message::Ring { bytes } });
    if !from.serial_is_own && !shares_parents_memory {
        identity::correct_pid(from.pid);
    }
    if config::get().osrt {
        links::open(arena);
        descriptors::open(shares_parents_memory);
    }
    let tag = GENERATION.fetch_add(1, Relaxed) << arch::ADDRESS_BITS | u64::from(bytes.trailing_zeros());
    if ring.install(&process::state().ring_token, tag) && !from.serial_is_own && !shares_parents_memory {
        process_info::send();
    }
    Some(())
}
