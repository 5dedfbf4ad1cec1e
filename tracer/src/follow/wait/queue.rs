//! Gathers the reports that are ready.
//!
//! To answer "whoever is ready", the kernel looks at every tracee, so in a crowd each stop would cost as much as the
//! crowd is large. There the tracer asks by name for the few that are likely to be, and for the rest only now and then.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::Pid;
use crate::stop::{self, Report};

const CROWD: usize = 512;
const LIKELY: usize = 6;
/// The pause between sweeps, for each tracee. It is a few times what the kernel takes to look at one.
const PAUSE_FOR_EACH: Duration = Duration::from_nanos(400);
/// When a sweep finds more than this, asking each tracee by name is cheaper than going on.
const LONGEST_SWEEP: usize = 8;

#[derive(Default)]
pub(super) struct Collector {
    /// The latest first.
    likely: VecDeque<Pid>,
    next_sweep: Option<Instant>,
    owes_sweep: bool,
}

impl Collector {
    /// For a thread that has just been born or resumed, or that a SIGCHLD has named.
    pub fn expect(&mut self, tid: Pid) {
        if tid.as_raw() <= 0 {
            return;
        }
        self.likely.retain(|&other| other != tid);
        self.likely.truncate(LIKELY - 1);
        self.likely.push_front(tid);
    }

    /// How soon it must be called again even if no SIGCHLD comes, since those of several threads merge into one.
    pub fn time_to_sweep(&self) -> Option<Duration> {
        self.next_sweep.filter(|_| self.owes_sweep).map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Takes all before any is resumed, or the kernel would favour the same few for ever. Fails if nobody is left.
    pub fn collect(
        &mut self,
        known: impl ExactSizeIterator<Item = Pid>,
        batch: &mut Vec<(Pid, Report)>,
    ) -> Result<(), Errno> {
        let (count, if_ready) = (known.len(), |tid| stop::report_of(tid).ok().flatten());
        if count < CROWD {
            self.owes_sweep = false;
            return sweep(usize::MAX, batch).map(drop);
        }
        batch.extend(self.likely.iter().copied().filter_map(if_ready));
        self.owes_sweep = self.next_sweep.is_some_and(|at| Instant::now() < at);
        if !self.owes_sweep {
            if !sweep(LONGEST_SWEEP, batch)? {
                batch.extend(known.filter_map(if_ready));
                // Newborns are not known by name yet.
                self.owes_sweep = true;
            }
            self.next_sweep = Some(Instant::now() + PAUSE_FOR_EACH * count as u32);
        }
        Ok(())
    }
}

/// Returns whether it came to the end.
fn sweep(limit: usize, batch: &mut Vec<(Pid, Report)>) -> Result<bool, Errno> {
    for _ in 0..limit {
        match stop::next_report()? {
            Some(report) => batch.push(report),
            None => return Ok(true),
        }
    }
    Ok(false)
}
