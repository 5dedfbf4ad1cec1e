//! The slots in which failed execs wait for the tracer. Their owners are in the mailbox, which the tracer reads at each
//! exit and clears in each forked child anyway.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::arch;
use crate::runtime::abi::{EXEC_SLOTS, FailedExec, SlotState};
use crate::runtime::mailbox;
use crate::runtime::thread::Thread;

struct Slots([UnsafeCell<FailedExec>; EXEC_SLOTS]);

// SAFETY: a slot is used only by the thread that its word in the mailbox names.
unsafe impl Sync for Slots {}

// SAFETY: a slot is nothing but numbers.
static SLOTS: Slots = unsafe { core::mem::zeroed() };

/// A slot that the calling thread owns.
pub struct Slot {
    owner: &'static AtomicU64,
    failure: &'static UnsafeCell<FailedExec>,
}

fn own(state: SlotState) -> u64 {
    state.of(arch::thread_pointer() as u64)
}

impl Slot {
    #[inline(always)]
    fn all() -> impl Iterator<Item = Self> {
        let owners = mailbox::get().map_or(&[][..], |mailbox| &mailbox.exec_slot_owners);
        owners.iter().zip(&SLOTS.0).map(|(owner, failure)| Self { owner, failure })
    }

    #[inline(always)]
    pub fn find(state: SlotState) -> Option<Self> {
        Self::all().find(|slot| slot.owner.load(Acquire) == own(state))
    }

    /// Takes a slot for writing. One that is being retried may have been left by a search that succeeded, so it is
    /// taken if it is this thread's, or if none is free.
    pub fn claim() -> Option<Self> {
        mailbox::get()?.exec_slots.store(&raw const SLOTS as u64, Relaxed);
        let take_first = |is_wanted: &dyn Fn(u64) -> bool| {
            let take = |word| is_wanted(word).then(|| own(SlotState::Writing));
            Self::all().find(|slot| slot.owner.fetch_update(AcqRel, Acquire, take).is_ok())
        };
        take_first(&|word| word == own(SlotState::Retrying))
            .or_else(|| take_first(&|word| word == 0))
            .or_else(|| take_first(&|word| word & SlotState::MASK == SlotState::Retrying as u64))
    }

    /// `None` if the tracer or another thread has taken the slot meanwhile.
    pub fn change_state(self, from: SlotState, to: SlotState) -> Option<Self> {
        self.owner.compare_exchange(own(from), own(to), AcqRel, Acquire).is_ok().then_some(self)
    }

    pub fn get(&self) -> &FailedExec {
        // SAFETY: only the owner writes to a slot.
        unsafe { &*self.failure.get() }
    }

    /// For a slot that is being written.
    pub fn get_mut(&mut self) -> &mut FailedExec {
        // SAFETY: in that state nobody else looks at the slot, not even a signal handler of this thread.
        unsafe { &mut *self.failure.get() }
    }
}

impl FailedExec {
    pub(super) fn name(&self) -> &[u8] {
        self.name.get(..self.name_len as usize).unwrap_or_default()
    }

    pub(super) fn directories(&self) -> &[u8] {
        self.directories.get(..self.directories_len as usize).unwrap_or_default()
    }

    /// Replaces all that the slot had.
    pub(super) fn start(&mut self, name: &[u8], directories: &[u8], errno: i32, directory_fd: i32) {
        (self.errno, self.directory_fd, self.count, self.tries) = (errno as u64, directory_fd as u64, 1, 1);
        (self.is_search, self.name_len, self.directories_len) = (0, 0, 0);
        self.is_cut = append(&mut self.name, &mut self.name_len, name).into();
        self.add_directories(directories);
        self.stamp();
    }

    pub(super) fn add_directories(&mut self, text: &[u8]) {
        self.is_cut |= u64::from(append(&mut self.directories, &mut self.directories_len, text));
    }

    pub(super) fn stamp(&mut self) {
        self.ticks = if Thread::current().may_read_clock() { arch::cpu_ticks() } else { 0 };
    }
}

/// Returns whether the text was cut.
fn append(buffer: &mut [u8], len: &mut u64, text: &[u8]) -> bool {
    let room = buffer.get_mut(*len as usize..).unwrap_or_default();
    for (place, &byte) in room.iter_mut().zip(text) {
        *place = byte;
    }
    *len += room.len().min(text.len()) as u64;
    room.len() < text.len()
}
