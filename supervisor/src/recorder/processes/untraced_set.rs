//! Which of the table's processes have no tracer of ours.

use std::collections::VecDeque;

use forkline_formats::ProcessId;
use forkline_shm_ring::arena::Identity;
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use super::exit_watch::ExitWatch;

const REMEMBERED_EXITS: usize = 256;

#[derive(Default)]
pub(super) struct UntracedSet {
    pub watched: FxHashMap<ProcessId, ExitWatch>,
    /// Processes known only by an announcement from another PID namespace, where we cannot watch them.
    pub foreign: FxHashMap<ProcessId, Identity>,
    /// The pids of the latest to exit. Their children's announcements may still be on the way.
    pub recently_ended: VecDeque<(u32, ProcessId)>,
}

impl UntracedSet {
    pub fn watch(&mut self, id: ProcessId, pid: u32) {
        self.watched.insert(id, ExitWatch::new(Pid::from_raw(pid as i32)));
    }

    pub fn remove(&mut self, id: ProcessId, pid: u32) {
        self.foreign.remove(&id);
        if self.watched.remove(&id).is_some() {
            self.recently_ended.truncate(REMEMBERED_EXITS - 1);
            self.recently_ended.push_front((pid, id));
        }
    }
}
