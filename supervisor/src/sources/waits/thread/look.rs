//! What one look at a blocked thread works with.

use std::time::{Duration, Instant};

use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

use crate::sources::budget::Budget;
use crate::sources::process_memory::Process;
use crate::sources::waits::sockets::Sockets;

/// The sampler's costly reads may take one part in this many of a CPU, after a burst.
const SAMPLING_SHARE: u32 = 200;
const SAMPLING_BURST: Duration = Duration::from_millis(20);

/// A thread, and its ids in its own PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadIds {
    pub pid: Pid,
    pub tid: Pid,
    pub inner_pid: u32,
    pub inner_tid: u32,
}

impl ThreadIds {
    pub fn is_in_our_namespace(&self) -> bool {
        self.inner_tid == self.tid.as_raw() as u32 && self.inner_pid == self.pid.as_raw() as u32
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// For a wait that may be short. What was read lately is taken to hold still.
    Quick,
    /// For a wait that has lasted.
    Careful,
    /// Careful, and with more descriptors than a recording keeps.
    Complete,
}

/// What the looks at all processes share.
pub struct WaitTools {
    pub sockets: Sockets,
    /// For the reads whose cost has no bound: lists of mappings, sockets, locks and epoll sets.
    pub budget: Budget,
}

impl WaitTools {
    pub fn unlimited() -> Self {
        Self { sockets: Sockets::default(), budget: Budget::unlimited() }
    }

    pub fn for_sampling() -> Self {
        Self { sockets: Sockets::default(), budget: Budget::new(SAMPLING_SHARE, SAMPLING_BURST) }
    }
}

pub struct Look<'a> {
    pub ids: ThreadIds,
    pub dir: Dir,
    pub effort: Effort,
    pub began: Instant,
    pub tools: &'a mut WaitTools,
    pub links: Option<Links<'a>>,
    /// Whether a later or a more careful look might say more.
    pub is_provisional: bool,
}

impl<'a> Look<'a> {
    pub fn new(ids: ThreadIds, effort: Effort, tools: &'a mut WaitTools, links: Option<Links<'a>>) -> Self {
        Self { ids, dir: Dir::of(ids.tid), effort, began: Instant::now(), tools, links, is_provisional: false }
    }

    /// Stops short at the first page that cannot be read.
    pub fn memory(&self, address: u64, len: usize) -> Vec<u8> {
        Process { pid: self.ids.pid, tid: self.ids.tid }.read_up_to(address, len).unwrap_or_default()
    }

    /// `None` if the budget is spent.
    pub fn costly<T>(&mut self, read: impl FnOnce(&Dir) -> Option<T>) -> Option<T> {
        let result = self.tools.budget.run(|| read(&self.dir));
        self.is_provisional |= result.is_none();
        result?
    }
}
