//! One thread as it was last read.

use forkline_formats::model::ObjectKind;
use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;
use forkline_tracer::proc::{Dir, Schedstat, Status};

use crate::sources::waits::thread::{
    BlockedAt, Effort, Look, Reach, SystemCall, ThreadIds, Wait, WaitReader, WaitTools,
};

/// Which threads have their waits read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    AllThreads,
    /// A thread that has run since the last look counts as running, which is cheap to find out.
    IdleThreads,
}

/// What changes whenever a thread runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Scheduled(Schedstat),
    Switches([Option<u64>; 2]),
}

impl Progress {
    fn read(dir: &Dir) -> Option<Self> {
        let switches =
            |status: Status| ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|it| status.number(it));
        dir.schedstat().map(Self::Scheduled).or_else(|| dir.status().ok().map(switches).map(Self::Switches))
    }
}

pub struct Waiting {
    pub ids: ThreadIds,
    pub call: SystemCall,
    pub wait: Wait,
    /// Only a wait that a signal could end can be part of a deadlock. The rest are for a device, and pass.
    is_interruptible: bool,
}

impl Waiting {
    pub fn is_indefinite(&self) -> bool {
        self.is_interruptible && !self.wait.is_timed
    }
}

enum State {
    /// It had run lately, or was running.
    Unread,
    /// It is stopped, cannot be examined, or is in no call that waits.
    Other,
    Waiting(Waiting),
    Exited,
}

pub struct SeenThread {
    pid: Pid,
    tid: Pid,
    /// From before its state was read.
    progress: Option<Progress>,
    state: State,
}

impl SeenThread {
    pub fn new(pid: Pid, tid: Pid) -> Self {
        Self { pid, tid, progress: None, state: State::Unread }
    }

    pub fn is_read(&self) -> bool {
        !matches!(self.state, State::Unread)
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.state, State::Exited)
    }

    pub fn waiting(&self) -> Option<&Waiting> {
        if let State::Waiting(waiting) = &self.state { Some(waiting) } else { None }
    }

    pub fn is_waiting_indefinitely(&self) -> bool {
        self.waiting().is_some_and(Waiting::is_indefinite)
    }

    /// Returns whether it has begun or ended a wait with no timeout.
    pub fn refresh(
        &mut self,
        scope: Scope,
        reader: &mut WaitReader,
        tools: &mut WaitTools,
        links: Option<Links>,
    ) -> bool {
        let (dir, was_waiting) = (Dir::of(self.tid), self.is_waiting_indefinitely());
        let before = std::mem::replace(&mut self.progress, Progress::read(&dir));
        let has_run = before != self.progress;
        if self.progress.is_none() {
            self.state = State::Exited;
        } else if has_run && scope == Scope::IdleThreads && before.is_some() {
            self.state = State::Unread;
        } else if has_run || !self.is_read() {
            self.state = self.read_state(&dir, reader, tools, links).unwrap_or(State::Other);
        } else {
            return false;
        }
        was_waiting || self.is_waiting_indefinitely()
    }

    fn read_state(
        &self,
        dir: &Dir,
        reader: &mut WaitReader,
        tools: &mut WaitTools,
        links: Option<Links>,
    ) -> Option<State> {
        let Some(status) = dir.status().ok().filter(|status| !status.has_exited()) else { return Some(State::Exited) };
        let is_interruptible = match status.state()? {
            'S' => true,
            'D' => false,
            'R' => return Some(State::Unread),
            _ => return None,
        };
        let inner_pid = status.field("NStgid").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        let inner_pid = inner_pid.unwrap_or(self.pid.as_raw() as u32);
        let ids = ThreadIds { pid: self.pid, tid: self.tid, inner_pid, inner_tid: status.inner_pid()?.as_raw() as u32 };
        let call = BlockedAt::read(dir)?.call?;
        let wait = reader.read(&call, &mut Look::new(ids, Effort::Complete, tools, links))?;
        Some(State::Waiting(Waiting { ids, call, wait, is_interruptible }))
    }

    pub fn reread_wait(&mut self, reader: &mut WaitReader, tools: &mut WaitTools, links: Option<Links>) {
        let State::Waiting(waiting) = &mut self.state else { return };
        let may_change = |kind, reach| match kind {
            ObjectKind::Mutex | ObjectKind::Semaphore | ObjectKind::SharedSemaphore | ObjectKind::FileLock => true,
            ObjectKind::Socket => reach == Reach::Anyone,
            _ => false,
        };
        if waiting.is_indefinite()
            && waiting.wait.targets.iter().any(|target| may_change(target.object.kind, target.reach))
            && let Some(wait) = reader.read(&waiting.call, &mut Look::new(waiting.ids, Effort::Complete, tools, links))
        {
            waiting.wait = wait;
        }
    }

    /// Whether its call still waits on the same objects, with the same holder.
    pub fn has_same_wait(&self, tools: &mut WaitTools, links: Option<Links>) -> bool {
        self.waiting().is_some_and(|Waiting { ids, call, wait, .. }| {
            WaitReader::default().read(call, &mut Look::new(*ids, Effort::Complete, tools, links)).as_ref()
                == Some(wait)
        })
    }

    /// Whether it has been asleep ever since it was read. One that has been woken may not have had a CPU yet.
    pub fn has_slept_on(&self) -> bool {
        let dir = Dir::of(self.tid);
        dir.status().is_ok_and(|status| status.state() == Some('S')) && Progress::read(&dir) == self.progress
    }
}
