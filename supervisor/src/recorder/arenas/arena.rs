//! The supervisor's side of an arena: the sparse memory file that holds processes' rings.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::arena::{self, Announcement, Control, Directory, MAX_SLOTS, MIN_RING_BYTES, OnFull, Settings};
use forkline_shm_ring::gate::{Gate, Policy};
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use procfs::process::{FDInfo, FDTarget};

use crate::logging::OrLog;
use crate::recorder::bit_set::BitSet;
use crate::sys::clock::Clock;
use crate::sys::shared_memory::SharedMemory;

const ARENA_NAME: &CStr = c"forkline-rings";
/// Under `ulimit -f`, rings shrink before there are fewer slots than this.
const FEW_SLOTS: usize = 64;

/// Whether a descriptor that `/proc` lists is that of an arena.
pub fn is_arena(file: &FDInfo) -> bool {
    matches!(&file.target, FDTarget::MemFD(name) if name.as_bytes().starts_with(ARENA_NAME.to_bytes()))
}

/// What all of a run's arenas have in common.
#[derive(Clone)]
pub struct ArenaConfig {
    pub settings: Settings,
    policy: Policy,
    /// Whether the gates are shut. The drain decides that, and the tracer's thread needs it to make an arena.
    pub(super) is_shut: Arc<AtomicBool>,
}

impl ArenaConfig {
    /// An arena is a file like any other to `ulimit -f`, so it is made to fit.
    pub fn new(ring_bytes: usize, on_full: OnFull, policy: Policy, starts_shut: bool, clock: &Clock) -> Self {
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
        Self { settings, policy, is_shut: Arc::new(AtomicBool::new(starts_shut)) }
    }
}

pub struct Arena {
    file: File,
    /// The control page and the directory.
    front: SharedMemory,
    settings: Settings,
    posts_seen: Cell<u64>,
    /// Slots whose announcement has been handed out.
    seen_slots: RefCell<BitSet>,
    /// How many times its gate has been seen to open or close by a trigger.
    pub edges_seen: Cell<u64>,
    /// Shows the tracer's thread that the arena has not been dropped.
    pub in_use: Arc<()>,
}

impl Arena {
    pub fn create(config: &ArenaConfig) -> io::Result<Self> {
        Self::in_file(memfd_create(ARENA_NAME, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?.into(), config)
    }

    /// `file` is an empty memory file.
    pub fn in_file(file: File, config: &ArenaConfig) -> io::Result<Self> {
        let settings = config.settings;
        if settings.slots == 0 {
            return Err(io::Error::other("`ulimit -f` leaves no room for it; raise that limit"));
        }
        file.set_len(settings.arena_bytes() as u64)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
        let front = SharedMemory::map(&file, 0, settings.front_bytes())?;
        let arena = Self {
            file,
            front,
            settings,
            posts_seen: Cell::new(0),
            seen_slots: RefCell::default(),
            edges_seen: Cell::new(0),
            in_use: Arc::new(()),
        };
        arena.gate().set_policy(config.policy);
        arena.gate().set_shut(config.is_shut.load(Relaxed));
        arena.control().publish(&settings);
        Ok(arena)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate::new(self.front.words()).expect("the front has a control page")
    }

    pub fn control(&self) -> Control<'_> {
        Control::new(self.front.words()).expect("the front has a control page")
    }

    fn directory(&self) -> Directory<'_> {
        Directory::new(self.front.words(), self.settings.slots).expect("the front has a directory")
    }

    /// The announcements since the last call, with their slots.
    pub fn new_announcements(&self) -> Vec<(usize, Announcement)> {
        let directory = self.directory();
        let posts = directory.posts();
        if self.posts_seen.replace(posts) == posts {
            return Vec::new();
        }
        let mut seen_slots = self.seen_slots.borrow_mut();
        let read = |slot| Some((slot, directory.read(slot)?));
        let new: Vec<_> = directory.claimed_except(seen_slots.words()).filter_map(read).collect();
        for &(slot, _) in &new {
            seen_slots.insert(slot);
        }
        new
    }

    pub fn map_ring(&self, slot: usize, bytes: usize) -> io::Result<SharedMemory> {
        if !arena::is_ring_size(bytes) || bytes > self.settings.ring_bytes {
            return Err(io::ErrorKind::InvalidData.into());
        }
        SharedMemory::map(&self.file, self.settings.ring_offset(slot), bytes)
    }

    /// Gives the slot's memory back to the system and the slot to the next process. Nobody may be using it.
    pub fn free(&self, slot: usize) {
        if self.punch_out(slot..slot + 1).or_log("free a ring's memory").is_some() {
            self.seen_slots.borrow_mut().remove(slot);
            self.directory().free(slot);
        }
    }

    fn punch_out(&self, slots: Range<usize>) -> nix::Result<()> {
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let (start, bytes) = (self.settings.ring_offset(slots.start), slots.len() * self.settings.ring_bytes);
        fallocate(&self.file, punch, start as i64, bytes as i64)
    }

    /// Tells writers to stop.
    pub fn close(&self) {
        self.gate().set_shut(true);
        self.control().close();
    }
}

impl Drop for Arena {
    /// A process that runs on keeps its ring mapped, so the memory has to be taken from under it.
    fn drop(&mut self) {
        self.close();
        self.punch_out(0..self.settings.slots).or_log("free an arena's memory");
    }
}
