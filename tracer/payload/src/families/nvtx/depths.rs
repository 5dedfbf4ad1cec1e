//! How deep a thread's pushed ranges are, in each domain.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use forkline_wire::{Domain, Kind, Record, UNKNOWN_DEPTH};

use crate::runtime::{emit, gate, window};

/// In how many named domains a thread's depth is tracked at once. Ranges in further domains are still recorded.
const TRACKED_DOMAINS: usize = 24;
const NO_PUSH_POP_TRACKING: i32 = -2;
const NOTHING_TO_POP: i32 = -1;

/// All zeros is the initial state.
pub struct Depths {
    default: Stack,
    named: [Stack; TRACKED_DOMAINS],
    /// How many ranges are open in domains that got no stack.
    untracked: Cell<u32>,
}

/// A thread's pushed ranges in one domain.
struct Stack {
    domain: Cell<u32>,
    depth: Cell<u32>,
    /// One more than the lowest depth whose pop was dropped and has yet to be reported, or 0.
    unreported: Cell<u32>,
    /// No range at this depth or deeper is being recorded. A range that began in a window is recorded to its end.
    recorded: Cell<u32>,
    /// One more than the depth of the range that holds the gate open, or 0.
    trigger: Cell<u32>,
}

impl Stack {
    fn is_in_use(&self) -> bool {
        self.depth.get() | self.unreported.get() != 0
    }

    /// Reports any dropped pops, and returns whether the decoder now knows of all. Until it does, it would pair later
    /// pops with the wrong pushes.
    #[inline(always)]
    fn is_synced(&self) -> bool {
        self.unreported.get() == 0 || self.report_dropped_pops()
    }

    #[cold]
    fn report_dropped_pops(&self) -> bool {
        let domain = Domain { handle: self.domain.get(), name: &[] };
        let reported =
            emit::record(Record { arg: self.unreported.get().wrapping_sub(1), domain, ..Record::new(Kind::Unwind) });
        if reported {
            self.unreported.set(0);
        }
        reported
    }
}

impl Depths {
    #[inline(always)]
    fn stack_of(&self, domain: u32) -> Option<&Stack> {
        match domain {
            0 => Some(&self.default),
            _ => self.named.iter().find(|stack| stack.domain.get() == domain),
        }
    }

    /// Returns the domain's stack and the new range's depth, unless there is no stack for it.
    #[inline(always)]
    fn deepen(&self, domain: u32) -> Option<(&Stack, u32)> {
        let Some(stack) = self.stack_of(domain).or_else(|| self.named.iter().find(|stack| !stack.is_in_use())) else {
            self.untracked.set(self.untracked.get().wrapping_add(1));
            return None;
        };
        let depth = stack.depth.get();
        stack.depth.set(depth.wrapping_add(1));
        // Until the depth was stored, a signal handler could have borrowed the stack for another domain.
        compiler_fence(SeqCst);
        stack.domain.set(domain);
        Some((stack, depth))
    }

    /// Counts a push that is not recorded. Returns what NVTX's push returns.
    #[inline(always)]
    pub fn skip(&self, domain: u32) -> i32 {
        self.deepen(domain).map_or(NO_PUSH_POP_TRACKING, |(_, depth)| depth as i32)
    }

    /// Records a push. Returns what NVTX's push returns.
    #[inline(always)]
    pub fn push(&self, record: Record) -> i32 {
        let Some((stack, depth)) = self.deepen(record.domain.handle) else {
            emit::event(Record { arg: UNKNOWN_DEPTH, ..record });
            return NO_PUSH_POP_TRACKING;
        };
        stack.recorded.set(depth.wrapping_add(1));
        if stack.is_synced() {
            emit::event(Record { arg: depth, ..record });
        } else {
            emit::count_lost();
        }
        depth as i32
    }

    /// The fast path of [`Self::push`], for the default domain. Returns `None` if the slow path is needed.
    #[inline(always)]
    pub fn push_fast(&self, record: Record) -> Option<i32> {
        let stack = Some(&self.default).filter(|stack| stack.unreported.get() == 0)?;
        let depth = stack.depth.get();
        let deepen = || {
            stack.depth.set(depth.wrapping_add(1));
            compiler_fence(SeqCst);
            stack.recorded.set(depth.wrapping_add(1));
        };
        emit::try_fast(&Record { arg: depth, ..record }, deepen).then_some(depth as i32)
    }

    /// The fast path of [`Self::pop`], for the default domain. Returns `None` if the slow path is needed.
    #[inline(always)]
    pub fn pop_fast(&self) -> Option<i32> {
        let stack = &self.default;
        let depth = stack.depth.get().checked_sub(1).filter(|&depth| depth >= stack.trigger.get())?;
        if depth < stack.recorded.get() {
            let record = Record { arg: depth, ..Record::new(Kind::Pop) };
            if stack.unreported.get() != 0 || !emit::try_fast(&record, || ()) {
                return None;
            }
            stack.recorded.set(depth);
        }
        stack.depth.set(depth);
        Some(depth as i32)
    }

    /// Notes that the range that has just been pushed holds the gate. If an outer range does too, the new hold is
    /// released.
    pub fn mark_trigger(&self, domain: u32) {
        // A trigger range that a forked child has inherited holds nothing, so the new range replaces it.
        match self.stack_of(domain).filter(|stack| stack.trigger.get() == 0 || window::own_holds() == 1) {
            Some(stack) => stack.trigger.set(stack.depth.get()),
            None => window::release(),
        }
    }

    /// Returns what NVTX's pop returns.
    #[inline(always)]
    pub fn pop(&self, record: Record) -> i32 {
        let Some(stack) = self.stack_of(record.domain.handle).filter(|stack| stack.depth.get() > 0) else {
            return self.pop_untracked(Record { ..record });
        };
        let depth = stack.depth.get().wrapping_sub(1);
        if depth < stack.recorded.get() {
            if !(stack.is_synced() && emit::record(Record { arg: depth, ..record })) {
                stack.unreported.set(stack.unreported.get().wrapping_sub(1).min(depth).wrapping_add(1));
            }
            stack.recorded.set(depth);
        }
        stack.depth.set(depth);
        if depth < stack.trigger.get() {
            stack.trigger.set(0);
            window::release();
        }
        depth as i32
    }

    #[cold]
    fn pop_untracked(&self, record: Record) -> i32 {
        match self.untracked.get().checked_sub(1).filter(|_| record.domain.handle != 0) {
            Some(fewer) => {
                self.untracked.set(fewer);
                emit::record(Record { arg: UNKNOWN_DEPTH, ..record });
                NO_PUSH_POP_TRACKING
            }
            None => {
                if gate::is_open() {
                    emit::record(Record::new(Kind::StrayPop));
                }
                NOTHING_TO_POP
            }
        }
    }
}
