//! One process as it was last read: its threads' waits, and what it has that could end those of others.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, Dir, Status};

use super::holdings::Class;
use super::signals::Handlers;
use super::thread::{Scope, SeenThread};
use crate::sources::waits::thread::{Resource, WaitReader, WaitTools};

/// A process with this many descriptors counts as one that cannot be read.
const MAX_DESCRIPTORS: usize = 16_384;

pub type Processes = BTreeMap<Pid, SeenProcess>;

/// What a process has done since it was last read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    Ran,
    /// A thread has ended, or has begun or ended a wait with no timeout.
    ChangedWaits,
}

pub struct SeenProcess {
    pub pid: Pid,
    /// Those that are alive.
    pub threads: BTreeMap<Pid, SeenThread>,
    /// Its CPU time before its threads were read.
    cpu_time: Option<Duration>,
    reader: WaitReader,
    details: Details,
}

/// Each is read when first needed, and holds until the process runs.
#[derive(Default)]
struct Details {
    status: OnceCell<Status>,
    handlers: OnceCell<Handlers>,
    children: OnceCell<Vec<Pid>>,
    holdings: [OnceCell<Option<Vec<Resource>>>; Class::ALL.len()],
}

impl SeenProcess {
    pub fn new(pid: Pid) -> Self {
        Self {
            pid,
            threads: BTreeMap::new(),
            cpu_time: None,
            reader: WaitReader::default(),
            details: Details::default(),
        }
    }

    /// An idle process costs only a read of its clock.
    pub fn refresh(&mut self, scope: Scope, tools: &mut WaitTools, links: Option<Links>) -> Activity {
        let cpu_time = proc::cpu_time(self.pid);
        let has_run = cpu_time.is_none() || std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time;
        if !has_run && self.threads.values().all(SeenThread::is_read) {
            return Activity::Idle;
        }
        self.details = Details::default();
        let (mut before, mut has_changed) = (std::mem::take(&mut self.threads), false);
        for tid in Dir::of(self.pid).threads() {
            let mut thread = before.remove(&tid).unwrap_or_else(|| SeenThread::new(self.pid, tid));
            has_changed |= thread.refresh(scope, &mut self.reader, tools, links);
            if !thread.has_exited() {
                self.threads.insert(tid, thread);
            }
        }
        if has_changed || !before.is_empty() { Activity::ChangedWaits } else { Activity::Ran }
    }

    /// A lock can change hands, and a socket get its peer, while a thread that waits on it sleeps.
    pub fn reread_waits(&mut self, tools: &mut WaitTools, links: Option<Links>) {
        for thread in self.threads.values_mut() {
            thread.reread_wait(&mut self.reader, tools, links);
        }
    }

    /// A leader that has exited has no descriptors and no memory.
    fn dir(&self) -> Dir {
        Dir::of(self.threads.keys().next().copied().unwrap_or(self.pid))
    }

    fn status(&self) -> &Status {
        self.details.status.get_or_init(|| Dir::of(self.pid).status().unwrap_or_default())
    }

    pub fn parent(&self) -> Option<Pid> {
        self.status().pid_field("PPid")
    }

    /// Its id in each PID namespace, from that of `/proc` to its own.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.status().pids()
    }

    pub fn handlers(&self) -> Handlers {
        *self.details.handlers.get_or_init(|| Handlers::read(&self.dir(), self.status()))
    }

    pub fn children(&self) -> &[Pid] {
        self.details.children.get_or_init(|| Dir::of(self.pid).children())
    }

    /// `None` if they cannot be read.
    pub fn holdings(&self, class: Class) -> Option<&[Resource]> {
        let read = || {
            if self.threads.is_empty() {
                return Some(Vec::new());
            }
            let listing = class.read(&self.dir(), MAX_DESCRIPTORS)?;
            (listing.entries < MAX_DESCRIPTORS).then_some(listing.resources)
        };
        self.details.holdings[class as usize].get_or_init(read).as_deref()
    }

    /// The thread with this id in the process's own PID namespace.
    pub fn thread_by_inner_id(&self, inner_tid: u32) -> Option<Pid> {
        let is_ours = self.pids().last() == Some(self.pid);
        let same = Pid::from_raw(inner_tid as i32);
        if is_ours {
            return self.threads.contains_key(&same).then_some(same);
        }
        self.threads.keys().copied().find(|&tid| Dir::of(tid).status().is_ok_and(|it| it.inner_pid() == Some(same)))
    }

    /// Whether it has a live thread that it did not have when it was read.
    pub fn has_new_thread(&self) -> bool {
        let is_alive = |tid| Dir::of(tid).status().is_ok_and(|status| !status.has_exited());
        Dir::of(self.pid).threads().into_iter().any(|tid| !self.threads.contains_key(&tid) && is_alive(tid))
    }
}
