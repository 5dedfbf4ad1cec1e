//! Keeps a dying thread at its exit stop, where its memory can still be read.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::follow::wait::idle::wake_tracer;
use crate::ptrace::stop::{Plain, Stopped};

const TIMEOUT: Duration = Duration::from_secs(1);
/// A [`Budget`] allows this many holds in a row, and then one in each [`REFILL_INTERVAL`].
const BURST: u32 = 16;
const REFILL_INTERVAL: Duration = Duration::from_millis(250);

/// The thread stays stopped until this is dropped, or for a second.
#[derive(Debug)]
pub struct Hold(Option<Arc<()>>);

impl Drop for Hold {
    fn drop(&mut self) {
        // The tracer must find the count at zero when it wakes.
        self.0 = None;
        wake_tracer();
    }
}

/// Limits how often threads are held, so that a mass kill or a loop of pipelines is not slowed.
#[derive(Default)]
pub struct Budget {
    /// When the budget will be full again.
    full_at: Option<Instant>,
}

impl Budget {
    pub fn try_spend(&mut self) -> bool {
        let now = Instant::now();
        let full_at = self.full_at.map_or(now, |time| time.max(now)) + REFILL_INTERVAL;
        let is_allowed = full_at <= now + REFILL_INTERVAL * BURST;
        if is_allowed {
            self.full_at = Some(full_at);
        }
        is_allowed
    }
}

struct HeldThread {
    stop: Stopped<Plain>,
    hold: Weak<()>,
    deadline: Instant,
}

#[derive(Default)]
pub struct Holds(FxHashMap<Pid, HeldThread>);

impl Holds {
    pub fn add(&mut self, stop: Stopped<Plain>) -> Hold {
        let hold = Arc::new(());
        self.0.insert(stop.tid(), HeldThread { stop, hold: Arc::downgrade(&hold), deadline: Instant::now() + TIMEOUT });
        Hold(Some(hold))
    }

    /// A held thread that has another status has left its exit stop.
    pub fn forget(&mut self, tid: Pid) {
        self.0.remove(&tid);
    }

    /// `None` if no thread is held.
    pub fn time_to_deadline(&self) -> Option<Duration> {
        self.0.values().map(|held| held.deadline.saturating_duration_since(Instant::now())).min()
    }

    /// The stops whose holds have been dropped or have timed out.
    pub fn take_due(&mut self) -> Vec<Stopped<Plain>> {
        let due = self.0.extract_if(|_, held| held.hold.strong_count() == 0 || Instant::now() >= held.deadline);
        due.map(|(_, held)| held.stop).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_allows_one_burst() {
        let mut budget = Budget::default();
        let allowed = (0..10_000).filter(|_| budget.try_spend()).count();
        assert!((BURST as usize..1000).contains(&allowed), "{allowed}");
    }
}
