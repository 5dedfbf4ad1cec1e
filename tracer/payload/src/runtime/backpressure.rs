//! What a thread does when its ring is full.

use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::LaneWriter;
use forkline_shm_ring::arena::OnFull;

use super::arena::Arena;
use super::ring::RingHandle;
use super::thread::Thread;
use super::{clock, process};
use crate::sys;

/// How long the drain may stand still before events are dropped.
const TIMEOUT_MS: u64 = 1000;
const SLEEP_MICROS: u32 = 300;
const SPINS: usize = 32;

/// What the ring has run out of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Block,
    Lane,
}

/// One record's wait for room. Its methods return `None` when the record should be dropped.
pub struct Backpressure<'a> {
    handle: &'a RingHandle,
    since: Option<u64>,
    /// What is awaited, the drain's progress with that, and the tick since which the progress has not changed.
    watching: Option<(Need, u64, u64)>,
}

impl<'a> Backpressure<'a> {
    pub fn new(handle: &'a RingHandle) -> Self {
        Self { handle, since: None, watching: None }
    }

    /// When the waiting began, if there has been any.
    pub fn since(&self) -> Option<u64> {
        self.since
    }

    /// Waits until half of the lane's backlog is gone: long enough to be worth a sleep, which frees the CPU for the
    /// drain. It spins until the drain says that a system call is safe.
    pub fn wait_for_room(&mut self, writer: &LaneWriter) -> Option<()> {
        self.pause(Need::Block, false)?;
        let (goal, ticket) = (writer.backlog() / 2, writer.ask_to_sleep());
        while writer.backlog() > goal {
            self.pause(Need::Block, writer.may_sleep(ticket))?;
        }
        Some(())
    }

    /// Waits for a moment, unless the drain is gone or has stood still for too long.
    pub fn pause(&mut self, need: Need, may_sleep: bool) -> Option<()> {
        let RingHandle { ring, arena: Arena { control, settings, .. }, .. } = self.handle;
        let (progress, timed_out_at) = match (need, &process::state().timed_out_at) {
            (Need::Block, [stall, _]) => (ring.blocks_freed(), stall),
            (Need::Lane, [_, stall]) => (ring.lanes_freed(), stall),
        };
        let may_drop = settings.on_full == OnFull::Drop && !Thread::current().never_drops.get();
        if may_drop || control.supervisor_gone() || timed_out_at.load(Relaxed) == !progress {
            return None;
        }
        if !self.handle.is_current() {
            return None;
        }
        let now = clock::now();
        self.since.get_or_insert(now);
        let unchanged_since = match self.watching {
            Some((watched, seen, since)) if (watched, seen) == (need, progress) => since,
            _ => now,
        };
        self.watching = Some((need, progress, unchanged_since));
        if now.saturating_sub(unchanged_since) > settings.ticks_per_ms.saturating_mul(TIMEOUT_MS) {
            timed_out_at.store(!progress, Relaxed);
            return None;
        }
        if may_sleep {
            sys::sleep_micros(SLEEP_MICROS);
        }
        for _ in 0..SPINS {
            core::hint::spin_loop();
        }
        Some(())
    }
}
