//! How deep a thread's pushed ranges are, in each domain.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use forkline_wire::{Domain, Kind, Record, UNKNOWN_DEPTH};

use crate::{emit, gate};

/// Named domains in which one thread can have ranges open and be told their depth. Further ones are still recorded.
const TRACKED_DOMAINS: usize = 24;
const NO_PUSH_POP_TRACKING: i32 = -2;
const NOTHING_TO_POP: i32 = -1;

/// All zeros is the initial state.
pub struct Depths {
    default: Stack,
    named: [Stack; TRACKED_DOMAINS],
    untracked: Cell<u32>,
}

struct Stack {
    domain: Cell<u32>,
    depth: Cell<u32>,
    /// One more than the lowest depth whose pop was dropped and has yet to be reported, or 0.
    unreported: Cell<u32>,
    /// No range at this depth or deeper is being recorded. One that began in a window is followed to its end.
    recorded: Cell<u32>,
    /// One more than the depth of the range that holds the gate open, or 0.
    trigger: Cell<u32>,
}

impl Stack {
    fn is_in_use(&self) -> bool {
        self.depth.get() | self.unreported.get() != 0
    }

    /// Until the decoder knows of dropped pops, it would pair later ones with the wrong pushes.
    #[inline(always)]
    fn is_in_step(&self) -> bool {
        self.unreported.get() == 0 || self.report_dropped_pops()
    }

    #[cold]
    fn report_dropped_pops(&self) -> bool {
        let domain = Domain { handle: self.domain.get(), name: &[] };
        let reported =
            emit::aside(Record { arg: self.unreported.get().wrapping_sub(1), domain, ..Record::new(Kind::Unwind) });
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

    /// For a push that is not recorded. It and the next return what NVTX's push returns.
    #[inline(always)]
    pub fn skip(&self, domain: u32) -> i32 {
        self.deepen(domain).map_or(NO_PUSH_POP_TRACKING, |(_, depth)| depth as i32)
    }

    #[inline(always)]
    pub fn push(&self, record: Record) -> i32 {
        let Some((stack, depth)) = self.deepen(record.domain.handle) else {
            emit::event(Record { arg: UNKNOWN_DEPTH, ..record });
            return NO_PUSH_POP_TRACKING;
        };
        stack.recorded.set(depth.wrapping_add(1));
        if stack.is_in_step() {
            emit::event(Record { arg: depth, ..record });
        } else {
            emit::count_lost();
        }
        depth as i32
    }

    /// [`Self::push`] in the default domain, if [`emit::at_once`] will do it.
    #[inline(always)]
    pub fn push_at_once(&self, record: Record) -> Option<i32> {
        let stack = Some(&self.default).filter(|stack| stack.unreported.get() == 0)?;
        let depth = stack.depth.get();
        let deepen = || {
            stack.depth.set(depth.wrapping_add(1));
            compiler_fence(SeqCst);
            stack.recorded.set(depth.wrapping_add(1));
        };
        emit::at_once(&Record { arg: depth, ..record }, deepen).then_some(depth as i32)
    }

    /// The same for [`Self::pop`].
    #[inline(always)]
    pub fn pop_at_once(&self) -> Option<i32> {
        let stack = &self.default;
        let depth = stack.depth.get().checked_sub(1).filter(|&depth| depth >= stack.trigger.get())?;
        if depth < stack.recorded.get() {
            let record = Record { arg: depth, ..Record::new(Kind::Pop) };
            (stack.unreported.get() == 0 && emit::at_once(&record, || ())).then(|| stack.recorded.set(depth))?;
        }
        stack.depth.set(depth);
        Some(depth as i32)
    }

    /// The range that has just been pushed holds the gate. If one around it does too, that is enough.
    pub fn mark_trigger(&self, domain: u32) {
        // One that a forked child has inherited holds nothing.
        match self.stack_of(domain).filter(|stack| stack.trigger.get() == 0 || gate::holds() == 1) {
            Some(stack) => stack.trigger.set(stack.depth.get()),
            None => gate::let_go(),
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
            if !(stack.is_in_step() && emit::aside(Record { arg: depth, ..record })) {
                stack.unreported.set(stack.unreported.get().wrapping_sub(1).min(depth).wrapping_add(1));
            }
            stack.recorded.set(depth);
        }
        stack.depth.set(depth);
        if depth < stack.trigger.get() {
            stack.trigger.set(0);
            gate::let_go();
        }
        depth as i32
    }

    #[cold]
    fn pop_untracked(&self, record: Record) -> i32 {
        match self.untracked.get().checked_sub(1).filter(|_| record.domain.handle != 0) {
            Some(fewer) => {
                self.untracked.set(fewer);
                emit::aside(Record { arg: UNKNOWN_DEPTH, ..record });
                NO_PUSH_POP_TRACKING
            }
            None => {
                if gate::is_open() {
                    emit::aside(Record::new(Kind::StrayPop));
                }
                NOTHING_TO_POP
            }
        }
    }
}
