//! The part of the control page that says whether an event that begins now is to be recorded.
//!
//! It is one word, so that a hook can tell with one load. The supervisor shuts and opens it. Under a trigger, targets
//! *hold* it open: a window lasts from the first hold to the end of the last, and starts for every process at once.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// The index of the gate's word in the control page. The word has a cache line to itself.
pub const WORD_INDEX: usize = 8;
/// The times of this many of the latest windows are kept.
pub const LOGGED_WINDOWS: u32 = 128;
/// The index of the windows' times in the control page.
const LOG_INDEX: usize = 16;

/// The supervisor has shut the gate.
const SHUT: u64 = 1;
/// The gate needs a hold and has none. It follows from the other bits, so that a hook can test with one mask.
const UNHELD: u64 = 1 << 1;
/// Hooks must look at an event's name.
const SELECTIVE: u64 = 1 << 2;
/// There is a trigger, so the gate is open only while it is held.
const NEEDS_HOLD: u64 = 1 << 3;
/// A process with another arena holds the gate open.
const HELD_ELSEWHERE: u64 = 1 << 4;
/// Bits 8 to 31 count the present holds.
const ONE_HOLD: u64 = 1 << 8;
const HOLDS: u64 = ONE_WINDOW - ONE_HOLD;
/// The high half counts the windows so far.
const ONE_WINDOW: u64 = 1 << 32;

/// A value of the word. All zeros lets everything through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    /// Whether events are being recorded.
    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 & (SHUT | UNHELD) == 0
    }

    /// Whether the supervisor has shut the gate, so that not even a trigger opens it.
    #[inline(always)]
    pub fn is_shut(self) -> bool {
        self.0 & SHUT != 0
    }

    /// Whether the gate is open for every event, whatever its name.
    #[inline(always)]
    pub fn admits_all(self) -> bool {
        self.0 & (SHUT | UNHELD | SELECTIVE) == 0
    }

    /// Whether any target holds the gate open.
    pub fn is_held(self) -> bool {
        self.0 & HOLDS != 0
    }

    /// How many windows holds have opened so far.
    pub fn windows(self) -> u32 {
        (self.0 / ONE_WINDOW) as u32
    }

    fn with(self, flag: u64, is_set: bool) -> Self {
        Self(if is_set { self.0 | flag } else { self.0 & !flag })
    }
}

/// Fixed for the life of an arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// How many windows a trigger may open. `None` if there is no trigger.
    pub triggers: Option<u32>,
    /// Whether hooks must look at an event's name.
    pub is_selective: bool,
}

/// A writable view of the gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    word: &'a AtomicU64,
    max_windows: &'a AtomicU64,
    /// The ticks at which each window opened and closed.
    log: &'a [[AtomicU64; 2]],
}

impl<'a> Gate<'a> {
    /// `front` starts at the beginning of the arena.
    pub fn new(front: &'a [AtomicU64]) -> Option<Self> {
        let [word, max_windows] = front.get(WORD_INDEX..)?.first_chunk()?;
        Some(Self { word, max_windows, log: front.get(LOG_INDEX..)?.as_chunks().0.get(..LOGGED_WINDOWS as usize)? })
    }

    /// The present value of the word.
    pub fn state(&self) -> State {
        State(self.word.load(Acquire))
    }

    /// Returns the state before the change, if there was one.
    fn update(&self, change: impl Fn(State) -> Option<State>) -> Option<State> {
        let settle = |new: State| new.with(UNHELD, new.0 & (NEEDS_HOLD | HELD_ELSEWHERE | HOLDS) == NEEDS_HOLD).0;
        self.word.fetch_update(AcqRel, Acquire, |word| change(State(word)).map(settle)).ok().map(State)
    }

    /// Sets the policy, before any target runs.
    pub fn set_policy(&self, Policy { triggers, is_selective }: Policy) {
        self.max_windows.store(triggers.unwrap_or(0).into(), Relaxed);
        self.update(|state| Some(state.with(NEEDS_HOLD, triggers.is_some()).with(SELECTIVE, is_selective)));
    }

    /// Shuts or opens the gate, for the supervisor.
    pub fn set_shut(&self, is_shut: bool) {
        self.set_flag(SHUT, is_shut);
    }

    /// Keeps the gate open during a window that a process with another arena has opened.
    pub fn set_held_elsewhere(&self, is_held: bool) {
        self.set_flag(HELD_ELSEWHERE, is_held);
    }

    /// Every hook reads this cache line, so it is written only for a change.
    fn set_flag(&self, flag: u64, is_set: bool) {
        self.update(|state| Some(state.with(flag, is_set)).filter(|&new| new != state));
    }

    fn may_hold(&self, state: State) -> bool {
        let has_window = state.is_held() || u64::from(state.windows()) < self.max_windows.load(Relaxed);
        has_window && !state.is_shut() && state.0 & HOLDS != HOLDS
    }

    /// Opens a window or joins the open one, and returns whether that was allowed. `tick` is from just before the call.
    pub fn hold(&self, tick: u64) -> bool {
        let before = self.update(|state| {
            if !self.may_hold(state) {
                return None;
            }
            if state.is_held() {
                return Some(State(state.0 + ONE_HOLD));
            }
            // The time goes first, so that it is there by the time that the window is seen to open.
            self.entry(state.windows())?[0].fetch_max(tick, Release);
            Some(State(state.0.wrapping_add(ONE_WINDOW + ONE_HOLD)))
        });
        before.is_some()
    }

    /// Ends one hold. The last one closes the window.
    pub fn release(&self, tick: u64) {
        self.update(|state| {
            // Each holder leaves its time first, so the last one's is there by the time that the window is seen to end.
            self.entry(state.windows().checked_sub(1)?)?[1].fetch_max(tick, Release);
            state.is_held().then(|| State(state.0 - ONE_HOLD))
        });
    }

    /// The ticks at which a window opened and closed; windows count from 0. Untrusted: a later window or a stray write
    /// may have replaced them.
    pub fn ticks_of(&self, window: u32) -> [u64; 2] {
        self.entry(window).map_or([0; 2], |entry| entry.each_ref().map(|tick| tick.load(Acquire)))
    }

    fn entry(&self, window: u32) -> Option<&'a [AtomicU64; 2]> {
        self.log.get((window % LOGGED_WINDOWS) as usize)
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    fn overlapping_holds_make_one_window_and_the_limit_ends_them() {
        let page = [const { AtomicU64::new(0) }; crate::arena::PAGE_BYTES / 8];
        let gate = Gate::new(&page).unwrap();
        gate.set_policy(Policy { triggers: Some(2), is_selective: false });
        assert!(!gate.state().is_open());
        assert!(gate.hold(10) && gate.hold(11));
        gate.release(12);
        assert!(gate.state().is_open());
        gate.release(13);
        assert!(!gate.state().is_open());
        gate.set_shut(true);
        assert!(!gate.hold(14));
        gate.set_shut(false);
        assert!(gate.hold(15));
        gate.release(16);
        assert!(!gate.hold(17));
        assert_eq!((gate.state().windows(), gate.ticks_of(0), gate.ticks_of(1)), (2, [10, 13], [15, 16]));
    }

    #[test]
    fn a_window_has_its_time_as_soon_as_it_is_seen_to_open() {
        const WINDOWS: u32 = 1_000_000;
        let page = [const { AtomicU64::new(0) }; crate::arena::PAGE_BYTES / 8];
        let gate = Gate::new(&page).unwrap();
        gate.set_policy(Policy { triggers: Some(WINDOWS), is_selective: false });
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for tick in 1..=u64::from(WINDOWS) {
                    gate.hold(tick);
                    gate.release(tick);
                }
            });
            for opened in std::iter::repeat_with(|| gate.state().windows()).take_while(|&opened| opened < WINDOWS) {
                assert!(gate.ticks_of(opened.wrapping_sub(1))[0] >= u64::from(opened), "window {opened}");
            }
        });
    }
}
