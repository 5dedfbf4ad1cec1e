//! Keeps a forked child at its first stop until its parent is running again.
//!
//! Untraced, the parent keeps its CPU and the child must wait for one, and programs have come to rely on that order. Here
//! both stop and both must wait, so the child would often win.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::Pid;
use crate::proc::Dir;
use crate::stop::{Plain, Stopped};

pub(super) const POLL_INTERVAL: Duration = Duration::from_micros(20);
const LONGEST: Duration = Duration::from_millis(20);
/// Each has a descriptor open.
const MAX_AT_ONCE: usize = 4;

/// The parent thread's `schedstat`, which changes when it gets a CPU.
struct HeadStart {
    file: File,
    while_stopped: [u8; 64],
    since: Instant,
    child: Option<Stopped<Plain>>,
}

fn read(file: &File) -> Option<[u8; 64]> {
    let mut text = [0; 64];
    file.read_at(&mut text, 0).ok().map(|_| text)
}

impl HeadStart {
    fn is_over(&self) -> bool {
        self.since.elapsed() > LONGEST || read(&self.file) != Some(self.while_stopped)
    }
}

/// By child.
#[derive(Default)]
pub(super) struct HeadStarts(FxHashMap<Pid, HeadStart>);

impl HeadStarts {
    /// Call it while the parent is stopped.
    pub fn begin(&mut self, parent_tid: Pid, child: Pid) {
        if self.0.len() < MAX_AT_ONCE
            && let Ok(file) = File::open(Dir::of(parent_tid).path("schedstat"))
            && let Some(while_stopped) = read(&file)
        {
            self.0.insert(child, HeadStart { file, while_stopped, since: Instant::now(), child: None });
        }
    }

    /// For a child's first stop. Returns that if it need not wait.
    pub fn hold(&mut self, stop: Stopped<Plain>) -> Option<Stopped<Plain>> {
        let Some(head_start) = self.0.get_mut(&stop.tid()) else { return Some(stop) };
        head_start.child = Some(stop);
        None
    }

    /// A child that reports again has been killed, and its first stop is over.
    pub fn forget_stop(&mut self, child: Pid) {
        if let Some(head_start) = self.0.get_mut(&child) {
            head_start.child = None;
        }
    }

    pub fn holds_any(&self) -> bool {
        self.0.values().any(|head_start| head_start.child.is_some())
    }

    pub fn take_due(&mut self) -> Vec<Stopped<Plain>> {
        self.0.extract_if(|_, head_start| head_start.is_over()).filter_map(|(_, head_start)| head_start.child).collect()
    }
}
