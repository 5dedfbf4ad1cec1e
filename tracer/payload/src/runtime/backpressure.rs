//! What a thread does when its ring is full.

use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::LaneWriter;
use forkline_shm_ring::arena::OnFull;

use crate::link::{Link, THIS_PROCESS};
use crate::thread::Thread;
use crate::{clock, sys};

/// How long the drain may stand still before events are dropped.
const PATIENCE_MS: u64 = 1000;
const NAP_MICROS: u32 = 300;
const SPINS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Block,
    Lane,
}

/// One record's wait. Its methods return `None` when the record should be dropped.
pub struct Wait<'a> {
    link: &'a Link,
    since: Option<u64>,
    /// The progress last seen, and when it was first seen.
    watching: Option<(Need, u64, u64)>,
}

impl<'a> Wait<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, since: None, watching: None }
    }

    /// When the waiting began, if there has been any.
    pub fn since(&self) -> Option<u64> {
        self.since
    }

    /// Waits until half of the lane's backlog is gone: long enough to be worth a sleep, which frees the CPU for the
    /// drain. It spins until the drain says that a system call is safe.
    pub fn for_room(&mut self, writer: &LaneWriter) -> Option<()> {
        self.briefly(Need::Block, false)?;
        let (goal, ticket) = (writer.backlog() / 2, writer.ask_to_sleep());
        while writer.backlog() > goal {
            self.briefly(Need::Block, writer.may_sleep(ticket))?;
        }
        Some(())
    }

    pub fn briefly(&mut self, need: Need, may_sleep: bool) -> Option<()> {
        let Link { ring, control, settings, .. } = self.link;
        let (progress, given_up_at) = match (need, &THIS_PROCESS.given_up_at) {
            (Need::Block, [stall, _]) => (ring.blocks_freed(), stall),
            (Need::Lane, [_, stall]) => (ring.lanes_freed(), stall),
        };
        let may_drop = settings.on_full == OnFull::Drop && !Thread::current().never_drops.get();
        if may_drop || control.supervisor_gone() || given_up_at.load(Relaxed) == !progress {
            return None;
        }
        if !self.link.is_current() {
            return None;
        }
        let now = clock::now();
        self.since.get_or_insert(now);
        self.watching.take_if(|&mut (watched, seen, _)| (watched, seen) != (need, progress));
        let (_, _, unchanged_since) = *self.watching.get_or_insert((need, progress, now));
        if now.saturating_sub(unchanged_since) > settings.ticks_per_ms.saturating_mul(PATIENCE_MS) {
            given_up_at.store(!progress, Relaxed);
            return None;
        }
        if may_sleep {
            sys::sleep_micros(NAP_MICROS);
        }
        (0..SPINS).for_each(|_| core::hint::spin_loop());
        Some(())
    }
}
