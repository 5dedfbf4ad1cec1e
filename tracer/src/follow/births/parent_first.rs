//! Keeps a forked child at its first stop until its parent is running again.
//!
//! Untraced, the parent keeps its CPU and the child must wait for one, and programs have come to rely on that order.
//! Under ptrace both stop and both must wait, so the child would often run first.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::proc::Dir;
use crate::ptrace::stop::{Plain, Stopped};

const POLL_INTERVAL: Duration = Duration::from_micros(20);
const MAX_DELAY: Duration = Duration::from_millis(20);
/// A limit on delays, since each keeps a descriptor open.
const MAX_AT_ONCE: usize = 4;

/// One child's wait for its parent.
struct Delay {
    /// The parent thread's `schedstat`, which changes when the thread gets a CPU.
    schedstat: File,
    /// The contents of that file while the parent was stopped.
    while_stopped: [u8; 64],
    since: Instant,
    /// The child's first stop, once it has come.
    child: Option<Stopped<Plain>>,
}

fn read(file: &File) -> Option<[u8; 64]> {
    let mut text = [0; 64];
    file.read_at(&mut text, 0).ok().map(|_| text)
}

impl Delay {
    fn is_over(&self) -> bool {
        self.since.elapsed() > MAX_DELAY || read(&self.schedstat) != Some(self.while_stopped)
    }
}

/// The delays, by child.
#[derive(Default)]
pub struct ParentFirst(FxHashMap<Pid, Delay>);

impl ParentFirst {
    /// Call it while the parent is stopped.
    pub fn begin(&mut self, parent_tid: Pid, child: Pid) {
        if self.0.len() < MAX_AT_ONCE
            && let Ok(schedstat) = File::open(Dir::of(parent_tid).path("schedstat"))
            && let Some(while_stopped) = read(&schedstat)
        {
            self.0.insert(child, Delay { schedstat, while_stopped, since: Instant::now(), child: None });
        }
    }

    /// Takes a child's first stop, or returns it if the child need not wait.
    pub fn hold(&mut self, stop: Stopped<Plain>) -> Option<Stopped<Plain>> {
        let Some(delay) = self.0.get_mut(&stop.tid()) else { return Some(stop) };
        delay.child = Some(stop);
        None
    }

    /// A held child that has another status has been killed, and its first stop is over.
    pub fn forget_stop(&mut self, child: Pid) {
        if let Some(delay) = self.0.get_mut(&child) {
            delay.child = None;
        }
    }

    /// How soon [`Self::take_due`] must be called, if any child is held.
    pub fn time_to_poll(&self) -> Option<Duration> {
        self.0.values().any(|delay| delay.child.is_some()).then_some(POLL_INTERVAL)
    }

    pub fn take_due(&mut self) -> Vec<Stopped<Plain>> {
        self.0.extract_if(|_, delay| delay.is_over()).filter_map(|(_, delay)| delay.child).collect()
    }
}
