//! Finds what is kept for a context by its handle.
//!
//! OpenGL lets a context be current in one thread at a time, and a seat's state follows that. So the thread that
//! holds a seat has its context to itself, with no lock.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::api::Api;
use super::context::Context;
use super::timer::Storage;
use crate::link;
use crate::sys::Mapping;

/// Seats are first used in order, so a search ends at one in this state.
const NEVER_USED: u8 = 0;
const FREE: u8 = 1;
/// Held while it is set up.
const CLAIMED: u8 = 2;
const IDLE: u8 = 3;
const HELD: u8 = 4;
/// Held, and its context was destroyed. That takes effect once it is no longer current.
const DOOMED: u8 = 5;

static SEATS: [Seat; 512] = [const { Seat::new() }; 512];

struct Memory {
    context: MaybeUninit<Context>,
    storage: Storage,
}

pub struct Seat {
    state: AtomicU8,
    display: AtomicUsize,
    handle: AtomicUsize,
    /// The [`link::ring_token`] of the process that made it. A driver does not survive a fork, so a child leaves it be.
    owner: AtomicU64,
    /// The address of a [`Memory`], which its next context takes over.
    memory: AtomicUsize,
}

fn used() -> impl Iterator<Item = &'static Seat> {
    let is_ours = |seat: &&Seat| seat.owner.load(Relaxed) == link::ring_token();
    SEATS.iter().take_while(|seat| seat.state.load(Acquire) != NEVER_USED).filter(is_ours)
}

/// Holds the seat of a context that has one.
pub fn resume(handle: usize) -> Option<&'static Seat> {
    used().find(|seat| seat.handle() == handle && seat.change(IDLE, HELD))
}

/// Holds a new seat for the context that has just been made current.
pub fn claim(display: usize, handle: usize, api: Option<Api>) -> Option<&'static Seat> {
    let seat = SEATS.iter().find(|seat| seat.change(FREE, CLAIMED) || seat.change(NEVER_USED, CLAIMED))?;
    if seat.memory.load(Relaxed) == 0 {
        seat.memory.store(Mapping::anonymous(size_of::<Memory>()).map_or(0, Mapping::leak), Relaxed);
    }
    // SAFETY: null, or a mapping of this size that stays for ever and is the claimant's alone. Any bits are valid.
    let Some(memory) = (unsafe { (seat.memory.load(Relaxed) as *mut Memory).as_mut() }) else {
        seat.change(CLAIMED, FREE);
        return None;
    };
    memory.context.write(Context::new(api, &mut memory.storage));
    seat.display.store(display, Relaxed);
    seat.handle.store(handle, Relaxed);
    seat.owner.store(link::ring_token(), Relaxed);
    seat.change(CLAIMED, HELD).then_some(seat)
}

/// For the contexts that are destroyed.
pub fn vacate(is_gone: impl Fn(&Seat) -> bool) {
    let next = |state| match state {
        IDLE => Some(FREE),
        HELD => Some(DOOMED),
        _ => None,
    };
    used().filter(|seat| is_gone(seat)).for_each(|seat| _ = seat.state.fetch_update(AcqRel, Acquire, next));
}

impl Seat {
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

    /// Whether a thread that holds it may keep it when it makes `handle` current.
    pub fn is_for(&self, handle: usize) -> bool {
        self.handle() == handle && self.state.load(Acquire) == HELD
    }

    /// # Safety
    /// The calling thread holds the seat, and has no other reference to its context.
    pub unsafe fn context<'a>(&self) -> &'a mut Context {
        // SAFETY: the caller's promise, and a seat is set up before it is held.
        unsafe { (*(self.memory.load(Relaxed) as *mut Memory)).context.assume_init_mut() }
    }

    pub fn let_go(&self) {
        let _ = self.change(HELD, IDLE) || self.change(DOOMED, FREE);
    }
}
