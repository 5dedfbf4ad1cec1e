//! Has the kernel close every arena when the tracer's thread ends, even by SIGKILL.
//!
//! Each arena's first word is a robust futex that the thread holds. The kernel finds those through a list whose
//! entries all lie at one distance from their words. So each gets a page of its own, and a view of the word after it.

use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Weak};

use forkline_shm_ring::arena::PAGE_BYTES;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::logging::OrLog;
use crate::recorder::arenas::Arena;

const PAGE: NonZeroUsize = NonZeroUsize::new(PAGE_BYTES).unwrap();
const TWO_PAGES: NonZeroUsize = NonZeroUsize::new(2 * PAGE_BYTES).unwrap();

/// It belongs to the thread that made it, which must use no robust mutex of libc's.
pub struct RobustList {
    /// The kernel's `robust_list_head`: the first entry, the distance from an entry to its futex, and no pending entry.
    head: &'static [AtomicUsize; 3],
    entries: Vec<(Weak<()>, Entry)>,
}

struct Entry(NonNull<libc::c_void>);

impl Entry {
    fn new(arena: &Arena) -> nix::Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address, and the fixed mapping replaces only the second of those new pages.
        unsafe {
            let entry = Self(mmap_anonymous(None, TWO_PAGES, access, MapFlags::MAP_PRIVATE)?);
            let word = entry.0.addr().checked_add(PAGE_BYTES);
            mmap(word, PAGE, access, MapFlags::MAP_SHARED | MapFlags::MAP_FIXED, arena.file(), 0).map(|_| entry)
        }
    }

    fn next(&self) -> &AtomicUsize {
        // SAFETY: the first page is this value's own.
        unsafe { self.0.cast().as_ref() }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's own.
        unsafe { munmap(self.0, TWO_PAGES.get()) }.or_log("unmap an entry of the robust list");
    }
}

impl RobustList {
    pub fn new() -> Self {
        let list = Self { head: Box::leak(Box::new([0, PAGE_BYTES, 0].map(AtomicUsize::new))), entries: Vec::new() };
        list.link(std::iter::empty());
        // SAFETY: the head lives for ever. The kernel writes to a futex only if that still holds this thread's id.
        unsafe { libc::syscall(libc::SYS_set_robust_list, list.head, size_of_val(list.head)) };
        list
    }

    /// Call it before any target has the arena. If it fails, the arena's writers find out for themselves that nobody
    /// drains.
    pub fn add(&mut self, arena: &Arena) {
        let Some(entry) = Entry::new(arena).or_log("add an arena to the robust list") else { return };
        arena.control().liveness_futex().store(nix::unistd::gettid().as_raw() as u64, Relaxed);
        self.entries.push((Arc::downgrade(&arena.in_use), entry));
        // The unused entries' pages go only once the list no longer leads through them.
        let unused: Vec<_> = self.entries.extract_if(.., |(arena, _)| arena.strong_count() == 0).collect();
        self.link(self.entries.iter().map(|(_, entry)| entry));
        drop(unused);
    }

    /// Links from the end, so that the list is whole at every moment.
    fn link<'a>(&self, entries: impl DoubleEndedIterator<Item = &'a Entry>) {
        // The last entry leads back to the head.
        let mut next = self.head.as_ptr().addr();
        for entry in entries.rev() {
            entry.next().store(next, Release);
            next = entry.0.addr().get();
        }
        self.head[0].store(next, Release);
    }
}

impl Drop for RobustList {
    /// The list is needed until the thread ends.
    fn drop(&mut self) {
        std::mem::take(&mut self.entries).leak();
    }
}
