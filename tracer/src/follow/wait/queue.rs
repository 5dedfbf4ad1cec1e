//! Collects the wait statuses that are ready.
//!
//! `waitpid(-1)`, here called a *sweep*, makes the kernel scan every tracee, so in a large tree each stop would cost
//! time in proportion to the tree. There the tracer waits by id for the few threads that are likely to be ready, and
//! sweeps only now and then.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::ptrace::stop::{self, WaitStatus};

/// From this many threads on, sweeps are rationed.
const LARGE_TREE: usize = 512;
const MAX_LIKELY: usize = 6;
/// The pause between sweeps, for each tracee. It is a few times what the kernel takes to scan one.
const SWEEP_PAUSE_PER_TRACEE: Duration = Duration::from_nanos(400);
/// The pause doubles with each sweep that finds no thread but the likely ones, up to this many times.
const MAX_DOUBLINGS: u32 = 3;
/// When a sweep finds more statuses than this, waiting for each tracee by id is cheaper than going on.
const MAX_SWEEP: usize = 8;

#[derive(Default)]
pub struct WaitQueue {
    /// The threads that are likely to be ready, latest first.
    likely: VecDeque<Pid>,
    next_sweep: Option<Instant>,
    is_sweep_pending: bool,
    doublings: u32,
}

impl WaitQueue {
    /// Marks a thread as likely to be ready: it has just been born or resumed, or a SIGCHLD has named it.
    pub fn expect(&mut self, tid: Pid) {
        if tid.as_raw() <= 0 {
            return;
        }
        self.likely.retain(|&other| other != tid);
        self.likely.truncate(MAX_LIKELY - 1);
        self.likely.push_front(tid);
    }

    /// How soon to collect again even if no SIGCHLD comes, since the signals of several threads merge into one.
    pub fn time_to_sweep(&self) -> Option<Duration> {
        self.next_sweep.filter(|_| self.is_sweep_pending).map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Takes all statuses before any thread is resumed, or the kernel would favour the same few threads for ever.
    /// Fails if no tracee and no child is left.
    pub fn collect(
        &mut self,
        known: impl ExactSizeIterator<Item = Pid>,
        batch: &mut Vec<(Pid, WaitStatus)>,
    ) -> Result<(), Errno> {
        let count = known.len();
        if count < LARGE_TREE {
            self.is_sweep_pending = false;
            sweep(usize::MAX, batch)?;
            return Ok(());
        }
        wait_for_each(self.likely.iter().copied(), batch);
        self.is_sweep_pending = self.next_sweep.is_some_and(|at| Instant::now() < at);
        if !self.is_sweep_pending {
            if !sweep(MAX_SWEEP, batch)? {
                wait_for_each(known, batch);
                // New children are not in the table yet, so only a sweep finds them.
                self.is_sweep_pending = true;
            }
            let was_needless = batch.iter().all(|(tid, _)| self.likely.contains(tid));
            self.doublings = if was_needless { (self.doublings + 1).min(MAX_DOUBLINGS) } else { 0 };
            self.next_sweep = Some(Instant::now() + SWEEP_PAUSE_PER_TRACEE * ((count as u32) << self.doublings));
        }
        Ok(())
    }
}

/// Takes the status of each of these threads that has one.
fn wait_for_each(tids: impl Iterator<Item = Pid>, batch: &mut Vec<(Pid, WaitStatus)>) {
    for tid in tids {
        if let Ok(Some(status)) = stop::try_wait(tid) {
            batch.push(status);
        }
    }
}

/// Returns whether it took every status that was ready.
fn sweep(limit: usize, batch: &mut Vec<(Pid, WaitStatus)>) -> Result<bool, Errno> {
    for _ in 0..limit {
        match stop::try_wait_any()? {
            Some(status) => batch.push(status),
            None => return Ok(true),
        }
    }
    Ok(false)
}
