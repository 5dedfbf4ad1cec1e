//! The supervisor's side of an arena: the sparse memory file that holds processes' rings.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::arena::{self, Announcement, Control, Directory, MAX_SLOTS, MIN_RING_BYTES, OnFull, Settings};
use memmap2::{MmapOptions, MmapRaw};
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use super::clock::Clock;

pub const ARENA_NAME: &CStr = c"forkline-rings";
/// Under `ulimit -f`, rings shrink before there are fewer slots than this.
const FEW_SLOTS: usize = 64;

/// The arena is a file like any other to `ulimit -f`, so it is made to fit.
pub fn settings(ring_bytes: usize, on_full: OnFull, clock: &Clock) -> Settings {
    let limit = getrlimit(Resource::RLIMIT_FSIZE).map_or(usize::MAX, |(soft, _)| soft as usize);
    let (cpu_clock, ticks_per_ms) = (clock.uses_cpu_ticks, clock.ticks_per_ms());
    let mut settings = Settings { slots: MAX_SLOTS, ring_bytes, on_full, cpu_clock, ticks_per_ms };
    while settings.arena_bytes() > limit && settings.slots > 0 {
        if settings.slots > FEW_SLOTS || settings.ring_bytes == MIN_RING_BYTES {
            settings.slots /= 2;
        } else {
            settings.ring_bytes /= 2;
        }
    }
    settings
}

/// Memory that a target can write at any moment.
pub struct Shared(MmapRaw);

impl Shared {
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping lives as long as `self`, its file is sealed against shrinking, and atomics allow for
        // other writers.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

pub struct Arena {
    file: File,
    front: Shared,
    settings: Settings,
    posts_seen: Cell<u64>,
    /// Slots whose announcement has been handed out.
    known: RefCell<Vec<bool>>,
}

impl Arena {
    pub fn create(settings: Settings) -> io::Result<Self> {
        Self::furnish(memfd_create(ARENA_NAME, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?.into(), settings)
    }

    /// `file` is an empty memory file.
    pub fn furnish(file: File, settings: Settings) -> io::Result<Self> {
        if settings.slots == 0 {
            return Err(io::Error::other("`ulimit -f` leaves no room for it; raise that limit"));
        }
        file.set_len(settings.arena_bytes() as u64)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
        let front = Shared(MmapOptions::new().len(settings.front_bytes()).map_raw(&file)?);
        let arena = Self { file, front, settings, posts_seen: Cell::new(0), known: RefCell::default() };
        arena.control().publish(&settings);
        Ok(arena)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn ring_bytes(&self) -> usize {
        self.settings.ring_bytes
    }

    fn control(&self) -> Control<'_> {
        Control::new(self.front.words()).expect("the front has a control page")
    }

    fn directory(&self) -> Directory<'_> {
        Directory::new(self.front.words(), self.settings.slots).expect("the front has a directory")
    }

    /// Those made since the last call, with their slots.
    pub fn new_announcements(&self) -> Vec<(usize, Announcement)> {
        let directory = self.directory();
        let posts = directory.posts();
        if self.posts_seen.replace(posts) == posts {
            return Vec::new();
        }
        let mut known = self.known.borrow_mut();
        let if_new = |slot: usize| {
            if known.len() <= slot {
                known.resize(slot + 1, false);
            }
            let announcement = (!known[slot]).then(|| directory.read(slot))??;
            known[slot] = true;
            Some((slot, announcement))
        };
        directory.claimed().filter_map(if_new).collect()
    }

    pub fn map_ring(&self, slot: usize, bytes: usize) -> io::Result<Shared> {
        if !arena::is_ring_size(bytes) || bytes > self.settings.ring_bytes {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Shared(MmapOptions::new().offset(self.settings.ring_offset(slot) as u64).len(bytes).map_raw(&self.file)?))
    }

    /// Gives the slot's memory back to the system and the slot to the next process. Nobody may be using it.
    pub fn free(&self, slot: usize) {
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        if fallocate(&self.file, punch, self.settings.ring_offset(slot) as i64, self.settings.ring_bytes as i64).is_ok()
        {
            self.known.borrow_mut()[slot] = false;
            self.directory().free(slot);
        }
    }

    /// Tells writers to stop.
    pub fn close(&self) {
        self.control().close();
    }

    /// Has the kernel close the arena when the calling thread ends, even by SIGKILL, by making the control word a
    /// robust futex that the thread holds. The thread must use no robust mutex of libc's.
    pub fn close_with_this_thread(&self) {
        // The list's head (its first entry, the offset from an entry to its futex, none pending), then its one entry.
        let list = Box::leak(Box::new([0usize; 4]));
        let (head, entry) = (list.as_ptr() as usize, &raw const list[3] as usize);
        let lifeline = self.control().lifeline();
        *list = [entry, (lifeline.as_ptr() as usize).wrapping_sub(entry), 0, head];
        lifeline.store(nix::unistd::gettid().as_raw() as u64, Relaxed);
        // SAFETY: the list lives for ever. The kernel writes to the futex only if it still holds this thread's id.
        unsafe { libc::syscall(libc::SYS_set_robust_list, head, 3 * size_of::<usize>()) };
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.close();
    }
}
