//! Whether an event that begins now is to be recorded, and this process's part in deciding that.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use forkline_shm_ring::gate::{Gate, State, WORD_INDEX};

use crate::thread::Thread;
use crate::{clock, config, cuda, link, startup, sys};

/// Without an arena, events go on to be counted as lost.
#[unsafe(link_section = ".data")]
static ALWAYS_OPEN: AtomicU64 = AtomicU64::new(0);
#[unsafe(link_section = ".data")]
static WORD: AtomicPtr<AtomicU64> = AtomicPtr::new((&raw const ALWAYS_OPEN).cast_mut());

/// How many holds this process has, under its pid. A forked child's are its parent's to end.
static HOLDS: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// `anchor` is a control page that stays mapped for as long as it is the latest but one.
pub unsafe fn use_control_page(anchor: usize) {
    WORD.store((anchor as *mut AtomicU64).wrapping_add(WORD_INDEX), Release);
}

#[inline(always)]
pub fn state() -> State {
    // SAFETY: it is a static, or in a control page.
    State(unsafe { &*WORD.load(Acquire) }.load(Relaxed))
}

#[inline(always)]
pub fn is_open() -> bool {
    state().is_open()
}

/// Also false once the supervisor has been killed, which leaves the gate as it was.
#[inline(always)]
pub fn is_open_and_watched() -> bool {
    is_open() && startup::anchor().is_none_or(|(control, _)| !control.supervisor_gone())
}

fn own_holds(word: u64, pid: u32) -> u32 {
    if word >> 32 == u64::from(pid) { word as u32 } else { 0 }
}

/// Returns `None` if `change` does.
fn count_holds(change: impl Fn(u32) -> Option<u32>) -> Option<()> {
    let pid = sys::pid().unwrap_or(0);
    let changed = |word| Some(u64::from(pid) << 32 | u64::from(change(own_holds(word, pid))?));
    HOLDS.fetch_update(AcqRel, Acquire, changed).ok().map(drop)
}

pub fn holds() -> u32 {
    own_holds(HOLDS.load(Acquire), sys::pid().unwrap_or(0))
}

/// The control page is writable only for this moment.
fn with_gate<T>(work: impl FnOnce(Gate, u64) -> T) -> Option<T> {
    let (_, settings, anchor) = link::reach_arena().filter(|_| Thread::current().may_read_clock())?;
    link::with_front(anchor, &settings, |front| Some(work(Gate::new(front)?, clock::now())))
}

/// Opens a window or joins the one that is open. Returns whether it did.
#[cold]
pub fn hold() -> bool {
    let is_held = with_gate(|gate, tick| gate.hold(tick)) == Some(true);
    if is_held {
        count_holds(|holds| holds.checked_add(1));
        cuda::follow_gate();
    }
    is_held
}

#[cold]
pub fn let_go() {
    if !config::get().trigger_never_ends && count_holds(|holds| holds.checked_sub(1)).is_some() {
        with_gate(|gate, tick| gate.let_go(tick));
        cuda::follow_gate();
    }
}
