//! What blocked threads wait on and who could end their waits, read from outside with no stop.

use forkline_formats::model::{Blocked, Deadlock};
use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;

/// One blocked thread.
pub struct ThreadWait {
    pub pid: Pid,
    pub tid: Pid,
    pub blocked: Blocked,
    /// The live threads that could end the wait, each with its process.
    pub enders: Vec<(Pid, Pid)>,
    /// Whether something outside the tree could end it.
    pub may_end_from_outside: bool,
}

/// Who waits for whom in a set of processes, at one moment.
pub struct WaitGraph {
    pub waits: Vec<ThreadWait>,
    /// Their times are 0.
    pub deadlocks: Vec<Deadlock>,
}

impl WaitGraph {
    /// A process that cannot be read counts as able to end any wait that it might. `links` knows who holds semaphores.
    pub fn read(_pids: &[Pid], _links: Option<Links>) -> Self {
        Self { waits: Vec::new(), deadlocks: Vec::new() }
    }
}
