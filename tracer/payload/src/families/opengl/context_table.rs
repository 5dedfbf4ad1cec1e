//! Finds a [`Context`] by its GLX or EGL handle.
//!
//! OpenGL lets a context be current in one thread at a time, and an entry's state follows that. So the thread that
//! holds an entry has its context to itself, with no lock.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::api::Api;
use super::context::Context;
use super::timer::Storage;
use crate::runtime::process;
use crate::sys::Mapping;

/// Entries are first used in order, so a search ends at the first in this state.
const NEVER_USED: u8 = 0;
const FREE: u8 = 1;
/// A thread is setting the entry up.
const CLAIMED: u8 = 2;
/// The context exists, and is current in no thread.
const IDLE: u8 = 3;
/// The context is current in the thread that holds the entry.
const HELD: u8 = 4;
/// Held, and the target has destroyed the context. That takes effect once the context is no longer current.
const DESTROYED: u8 = 5;

static ENTRIES: [Entry; 512] = [const { Entry::new() }; 512];

struct Memory {
    context: MaybeUninit<Context>,
    storage: Storage,
}

pub struct Entry {
    state: AtomicU8,
    display: AtomicUsize,
    handle: AtomicUsize,
    /// The ring token of the process that made the entry. A driver does not survive a fork, so a child ignores it.
    owner: AtomicU64,
    /// The address of a [`Memory`], which the entry's next context reuses.
    memory: AtomicUsize,
}

fn used() -> impl Iterator<Item = &'static Entry> {
    let is_ours = |entry: &&Entry| entry.owner.load(Relaxed) == process::ring_token();
    ENTRIES.iter().take_while(|entry| entry.state.load(Acquire) != NEVER_USED).filter(is_ours)
}

/// Holds the entry of a context that has one.
pub fn resume(handle: usize) -> Option<&'static Entry> {
    used().find(|entry| entry.handle() == handle && entry.change(IDLE, HELD))
}

/// Holds a new entry for the context that has just been made current.
pub fn claim(display: usize, handle: usize, api: Option<Api>) -> Option<&'static Entry> {
    let entry = ENTRIES.iter().find(|entry| entry.change(FREE, CLAIMED) || entry.change(NEVER_USED, CLAIMED))?;
    if entry.memory.load(Relaxed) == 0 {
        entry.memory.store(Mapping::anonymous(size_of::<Memory>()).map_or(0, Mapping::leak), Relaxed);
    }
    // SAFETY: the address is null, or that of a mapping of this size that is never unmapped and that only the claiming
    // thread uses. Any bits are valid.
    let Some(memory) = (unsafe { (entry.memory.load(Relaxed) as *mut Memory).as_mut() }) else {
        entry.change(CLAIMED, FREE);
        return None;
    };
    memory.context.write(Context::new(api, &mut memory.storage));
    entry.display.store(display, Relaxed);
    entry.handle.store(handle, Relaxed);
    entry.owner.store(process::ring_token(), Relaxed);
    entry.change(CLAIMED, HELD).then_some(entry)
}

/// Frees the entries of destroyed contexts. An entry that is held is freed when it is released.
pub fn remove(is_gone: impl Fn(&Entry) -> bool) {
    let next = |state| match state {
        IDLE => Some(FREE),
        HELD => Some(DESTROYED),
        _ => None,
    };
    for entry in used().filter(|entry| is_gone(entry)) {
        let _ = entry.state.fetch_update(AcqRel, Acquire, next);
    }
}

impl Entry {
    const fn new() -> Self {
        Self {
            state: AtomicU8::new(NEVER_USED),
            display: AtomicUsize::new(0),
            handle: AtomicUsize::new(0),
            owner: AtomicU64::new(0),
            memory: AtomicUsize::new(0),
        }
    }

    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, AcqRel, Acquire).is_ok()
    }

    pub fn display(&self) -> usize {
        self.display.load(Relaxed)
    }

    pub fn handle(&self) -> usize {
        self.handle.load(Relaxed)
    }

    /// Whether the thread that holds the entry may keep it when it makes `handle` current.
    pub fn is_for(&self, handle: usize) -> bool {
        self.handle() == handle && self.state.load(Acquire) == HELD
    }

    /// # Safety
    /// The calling thread holds the entry, and has no other reference to its context.
    pub unsafe fn context<'a>(&self) -> &'a mut Context {
        // SAFETY: the caller has the only reference, and an entry's context is initialised before the entry is held.
        unsafe { (*(self.memory.load(Relaxed) as *mut Memory)).context.assume_init_mut() }
    }

    pub fn release(&self) {
        if !self.change(HELD, IDLE) {
            self.change(DESTROYED, FREE);
        }
    }
}
