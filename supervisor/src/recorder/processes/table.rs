//! The table of live processes. Every change to it is also queued for the writer and the sources.

use std::rc::Rc;
use std::time::Duration;

use forkline_formats::model::{
    Attachment, Birth, End, Image, ProcessSnapshot, Program, Status, ThreadTimes, UsedBefore,
};
use forkline_formats::{Change, Process, ProcessId, Time, Tree};
use forkline_shm_ring::arena::Identity;
use forkline_tracer::proc::{self, Dir, Schedstat};
use forkline_tracer::{Exec, Pid, Snapshot};
use rustc_hash::FxHashMap;

use super::describe::{self, Fingerprint};
use super::senders::Senders;
use super::thread_ids::ThreadIds;
use super::untraced_set::UntracedSet;
use crate::recorder::arenas::Arena;

/// The list of re-armed libraries is restated in every segment, so it must stay short.
const MAX_REARMED: usize = 32;

/// What is needed of a process while it runs, beyond what the recording keeps.
#[derive(Default)]
pub struct LiveProcess {
    pub id: ProcessId,
    pub pid: u32,
    pub inner_pid: u32,
    /// The inode of its PID namespace, if that is not ours and the tracer could read it.
    pub(super) pid_namespace: Option<u32>,
    /// The tracer's serial number for its present program, which the payload gives when it announces a ring.
    pub serial: u32,
    pub thread_ids: ThreadIds,
    /// How far its time namespace puts its clock ahead of ours, in nanoseconds.
    pub skew: i64,
    /// The arena that its program was handed or has inherited, which this keeps alive.
    pub arena: Option<Rc<Arena>>,
    pub(super) fingerprint: Fingerprint,
    snapshot_time: Time,
    /// CPU time used before the recording took the process in.
    cpu_before: Duration,
    /// The same for each thread that was running then.
    thread_totals_before: FxHashMap<u32, Schedstat>,
}

#[derive(Default)]
pub struct ProcessTable {
    /// The live processes, as the recording has them.
    tree: Tree,
    live: FxHashMap<ProcessId, LiveProcess>,
    by_pid: FxHashMap<u32, ProcessId>,
    by_serial: FxHashMap<u32, ProcessId>,
    /// For each vfork child, the process in whose memory it runs.
    memory_owners: FxHashMap<ProcessId, ProcessId>,
    pub(super) untraced: UntracedSet,
    pub senders: Senders,
    /// The command that forkline started, if it started one.
    pub(super) root: Option<ProcessId>,
    next_id: u32,
    changes: Vec<(ProcessId, Change)>,
}

impl ProcessTable {
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Parents come before their children.
    pub fn ids(&self) -> Vec<ProcessId> {
        self.tree.iter().map(|process| process.id).collect()
    }

    pub fn get(&self, id: ProcessId) -> Option<&LiveProcess> {
        self.live.get(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &LiveProcess> {
        self.live.values()
    }

    pub fn find(&self, pid: Pid) -> Option<ProcessId> {
        self.by_pid.get(&describe::number(pid)).copied()
    }

    pub(super) fn find_by_serial(&self, serial: u32) -> Option<ProcessId> {
        self.by_serial.get(&serial).copied()
    }

    /// `None` if the process is gone, or if its pid is of another namespace and means nothing in our `/proc`.
    pub fn visible_pid(&self, id: ProcessId) -> Option<Pid> {
        let process = self.live.get(&id).filter(|_| !self.untraced.foreign.contains_key(&id))?;
        Some(Pid::from_raw(process.pid as i32))
    }

    /// The process whose ring `id` writes to: itself, unless it is a vfork child.
    pub fn memory_owner(&self, id: ProcessId) -> ProcessId {
        self.memory_owners.get(&id).copied().filter(|owner| self.live.contains_key(owner)).unwrap_or(id)
    }

    pub fn has_root_ended(&self) -> bool {
        self.root.is_some_and(|root| !self.live.contains_key(&root))
    }

    /// The changes since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<(ProcessId, Change)> {
        std::mem::take(&mut self.changes)
    }

    pub fn change(&mut self, id: ProcessId, change: Change) {
        self.changes.push((id, change.clone()));
        self.tree.apply(id, change);
    }

    /// Each process as it is now, for the start of a segment. The table forgets the threads that have ended.
    pub fn restate(&mut self) -> impl Iterator<Item = Process> {
        self.ids().into_iter().map(|id| self.tree.restate(id))
    }

    pub fn forget_ended_threads(&mut self) {
        for id in self.ids() {
            self.tree.forget_ended_threads(id);
        }
    }

    pub(super) fn add(&mut self, birth: Birth) -> ProcessId {
        let (id, pid) = (ProcessId(self.next_id), birth.pid);
        self.next_id += 1;
        let mut process = LiveProcess { id, pid, inner_pid: birth.inner_pid.unwrap_or(pid), ..LiveProcess::default() };
        process.thread_ids.reset(pid, birth.inner_pid);
        self.by_pid.insert(pid, id);
        self.live.insert(id, process);
        self.change(id, Change::Born(birth));
        id
    }

    /// For a process in another PID namespace that is known only by its announcement.
    /// Its pid must not hide one of ours.
    pub(super) fn add_foreign(&mut self, birth: Birth, identity: Identity) -> ProcessId {
        let (pid, namesake) = (birth.pid, self.by_pid.get(&birth.pid).copied());
        let id = self.add(birth);
        self.untraced.foreign.insert(id, identity);
        match namesake {
            Some(namesake) => self.by_pid.insert(pid, namesake),
            None => self.by_pid.remove(&pid),
        };
        id
    }

    /// With no status, the process lives on and only its recording ends. Returns what was known of it.
    pub fn remove(&mut self, id: ProcessId, time: Time, status: Option<Status>) -> Option<Box<Process>> {
        let process = self.live.remove(&id)?;
        if let Some(status) = status {
            self.change(id, Change::Ended(End { time, status }));
        }
        if self.by_pid.get(&process.pid) == Some(&id) {
            self.by_pid.remove(&process.pid);
        }
        self.by_serial.remove(&process.serial);
        self.untraced.remove(id, process.pid);
        let known = self.tree.remove(id)?;
        self.senders.note_end(&process, &known);
        Some(known)
    }

    pub(super) fn set_serial(&mut self, id: ProcessId, serial: u32) {
        let old = std::mem::replace(&mut self[id].serial, serial);
        self.by_serial.remove(&old);
        self.by_serial.insert(serial, id);
    }

    pub(super) fn share_memory(&mut self, child: ProcessId, parent: ProcessId) {
        self.memory_owners.insert(child, self.memory_owners.get(&parent).copied().unwrap_or(parent));
    }

    /// The process has left its memory, by an exec or an exit. Returns whether a vfork child of its is still in there.
    pub fn leave_memory(&mut self, id: ProcessId) -> bool {
        self.memory_owners.remove(&id);
        self.memory_owners.values().any(|owner| *owner == id)
    }

    pub(super) fn start_program(&mut self, id: ProcessId, time: Time, program: Program, exec: &Exec) {
        let process = &self[id];
        let thread_before = process.thread_totals_before.get(&process.pid).copied().unwrap_or_default();
        let used_before = exec.cpu_time.map(|cpu_time| UsedBefore {
            cpu_ns: cpu_time.saturating_sub(process.cpu_before).as_nanos() as u64,
            thread: exec.thread_totals.map(|totals| describe::thread_times(totals, thread_before)),
        });
        let (cwd, program) = (describe::path(&exec.cwd), program.into());
        self.change(id, Change::Exec(Image { time, cwd, program, used_before, ..Image::default() }));
    }

    pub fn end_thread(&mut self, id: ProcessId, tid: u32, time: Time) {
        self[id].thread_ids.remove(tid);
        self[id].thread_totals_before.remove(&tid);
        self.change(id, Change::ThreadEnded { tid, time });
    }

    pub fn amend_attachment(&mut self, id: ProcessId, amend: impl FnOnce(&mut Attachment)) {
        let known = self.tree.get(id).and_then(|process| process.attachment.as_deref());
        if known.is_none_or(|known| known.rearmed.len() < MAX_REARMED || known.hooked_at.is_none()) {
            let mut attachment = known.cloned().unwrap_or_default();
            amend(&mut attachment);
            attachment.rearmed.truncate(MAX_REARMED);
            self.change(id, Change::Attached(attachment));
        }
    }

    pub(super) fn note_title(&mut self, id: ProcessId, cmdline: &[u8]) {
        if let Some(title) = self[id].fingerprint.new_title(cmdline) {
            self.change(id, Change::Title(title));
        }
    }

    pub(super) fn note_snapshot(&mut self, id: ProcessId, time: Time, snapshot: &Snapshot) {
        self[id].snapshot_time = time;
        self.note_title(id, &snapshot.cmdline);
        self.change(id, Change::Snapshot(describe::snapshot(snapshot, self[id].cpu_before)));
    }

    /// For a snapshot from another thread, which a later one or an exec may have overtaken.
    pub fn note_snapshot_if_current(&mut self, id: ProcessId, time: Time, snapshot: &Snapshot) {
        let image = self.tree.get(id).and_then(|process| process.images.last());
        if image.is_some_and(|image| image.time < time) && self[id].snapshot_time < time {
            self.note_snapshot(id, time, snapshot);
        }
    }

    /// `totals` are those of the thread's whole life.
    pub(super) fn note_thread_times(&mut self, id: ProcessId, tid: u32, totals: Schedstat) {
        let before = self[id].thread_totals_before.get(&tid).copied().unwrap_or_default();
        self.change(id, Change::ThreadTimes { tid, times: describe::thread_times(totals, before) });
    }

    /// Reads the process's title, CPU time and peak memory from `/proc`, and its threads' times.
    pub fn take_snapshot(&mut self, id: ProcessId, time: Time) {
        if let Some(pid) = self.visible_pid(id) {
            let dir = Dir::of(pid);
            self.note_snapshot(id, time, &Snapshot::from_proc(pid, &dir, &dir.status().unwrap_or_default()));
            let totals = thread_totals(pid);
            for tid in self.live_threads(id) {
                if let Some(&totals) = totals.get(&tid) {
                    self.note_thread_times(id, tid, totals);
                }
            }
        }
    }

    fn live_threads(&self, id: ProcessId) -> Vec<u32> {
        let threads = self.tree.get(id).into_iter().flat_map(|process| &process.threads);
        threads.filter(|thread| thread.end.is_none()).map(|thread| thread.tid).collect()
    }

    /// Leaves the CPU time that the process has used so far out of the recording.
    pub(super) fn count_cpu_from_now(&mut self, id: ProcessId) {
        if let Some(pid) = self.visible_pid(id) {
            self[id].cpu_before = proc::cpu_time(pid).unwrap_or_default();
            self[id].thread_totals_before = thread_totals(pid);
        }
    }

    /// Zeroes what each process has lost and used, for a new recording of a tree that is running already.
    pub fn reset_counters(&mut self) {
        for id in self.ids() {
            self.change(id, Change::Losses(Default::default()));
            if self.tree.get(id).is_some_and(|process| process.sampling.is_some()) {
                self.change(id, Change::Sampling(Box::default()));
            }
            self.count_cpu_from_now(id);
            self.change(id, Change::Snapshot(ProcessSnapshot { cpu_ns: Some(0), ..ProcessSnapshot::default() }));
            for tid in self.live_threads(id) {
                if self[id].thread_totals_before.contains_key(&tid) {
                    self.change(id, Change::ThreadTimes { tid, times: ThreadTimes::default() });
                }
            }
        }
    }
}

/// What the scheduler has counted for each thread of a process.
fn thread_totals(pid: Pid) -> FxHashMap<u32, Schedstat> {
    let read = |tid| Some((describe::number(tid), Dir::of(tid).schedstat()?));
    Dir::of(pid).threads().into_iter().filter_map(read).collect()
}

impl std::ops::Index<ProcessId> for ProcessTable {
    type Output = LiveProcess;

    fn index(&self, id: ProcessId) -> &LiveProcess {
        &self.live[&id]
    }
}

impl std::ops::IndexMut<ProcessId> for ProcessTable {
    fn index_mut(&mut self, id: ProcessId) -> &mut LiveProcess {
        self.live.get_mut(&id).expect("ids come from the table's own indexes")
    }
}
