//! This process's holds on the gate. A trigger holds the gate open, for the whole tree, until it is released.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use forkline_shm_ring::gate::Gate;

use super::thread::Thread;
use super::{clock, config, startup};
use crate::sys;

/// A pid, and in the low half how many holds that process has. So a forked child does not release its parent's holds.
static HOLDS: AtomicU64 = AtomicU64::new(0);
/// The function that [`set_listener`] was given, or 0.
static LISTENER: AtomicUsize = AtomicUsize::new(0);

/// Has `listener` called after each hold and release, for a tracer that does not look at the gate at each event.
/// There is room for one listener.
pub fn set_listener(listener: fn()) {
    LISTENER.store(listener as usize, Release);
}

fn notify_listener() {
    // SAFETY: the word is 0, or the `fn()` that `set_listener` stored.
    if let Some(listener) = unsafe { core::mem::transmute::<usize, Option<fn()>>(LISTENER.load(Acquire)) } {
        listener();
    }
}

fn holds_of(word: u64, pid: u32) -> u32 {
    if word >> 32 == u64::from(pid) { word as u32 } else { 0 }
}

/// Changes this process's count unless `change` returns `None`. Returns whether it did.
fn update_holds(change: impl Fn(u32) -> Option<u32>) -> bool {
    let pid = sys::pid().unwrap_or(0);
    let changed = |word| Some(u64::from(pid) << 32 | u64::from(change(holds_of(word, pid))?));
    HOLDS.fetch_update(AcqRel, Acquire, changed).is_ok()
}

pub fn own_holds() -> u32 {
    holds_of(HOLDS.load(Acquire), sys::pid().unwrap_or(0))
}

/// Makes the control page writable while `work` runs, and passes it the present tick.
fn with_gate<T>(work: impl FnOnce(Gate, u64) -> T) -> Option<T> {
    let arena = startup::connect().filter(|_| Thread::current().may_read_clock())?;
    arena.with_front(|front| Some(work(Gate::new(front)?, clock::now())))
}

/// Opens a window or joins the open one. Returns whether that was allowed.
#[cold]
pub fn hold() -> bool {
    let is_held = with_gate(|gate, tick| gate.hold(tick)) == Some(true);
    if is_held {
        update_holds(|holds| holds.checked_add(1));
        notify_listener();
    }
    is_held
}

/// Ends one of this process's holds, if it has any.
#[cold]
pub fn release() {
    if !config::get().trigger_never_ends && update_holds(|holds| holds.checked_sub(1)) {
        with_gate(|gate, tick| gate.release(tick));
        notify_listener();
    }
}
