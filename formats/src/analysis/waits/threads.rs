//! The threads of one original recording, numbered, with who started each and whose child each process is.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::file::Recording;
use crate::model::{Deadlock, Part, Process, ProcessId, Thread, Time};

/// A thread's position among its [`Threads`]. Unlike a tid, it is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ThreadId(pub u32);

#[derive(Clone, Copy)]
pub(crate) struct Life<'a> {
    pub process: &'a Process,
    pub thread: &'a Thread,
    pub start: Time,
    pub end: Time,
}

pub(crate) struct Threads<'a> {
    pub recording: &'a Recording,
    /// Parents come before their children.
    pub processes: Vec<&'a Process>,
    pub deadlocks: Vec<&'a Deadlock>,
    lives: Vec<Life<'a>>,
    /// In order of start.
    by_tid: FxHashMap<u32, Vec<ThreadId>>,
    by_process: FxHashMap<ProcessId, Range<u32>>,
    /// In order of end.
    children: FxHashMap<ProcessId, Vec<&'a Process>>,
}

impl<'a> Threads<'a> {
    /// One for each part of the recording, since no wait leads from one part to another.
    pub fn of_each_part(recording: &'a Recording) -> Vec<Self> {
        let mut parts = vec![Vec::new(); recording.parts().len()];
        for process in recording.tree().iter() {
            parts[Part::index_of(recording.parts(), process.id)].push(process);
        }
        parts.into_iter().filter(|part| !part.is_empty()).map(|part| Self::new(recording, part)).collect()
    }

    fn new(recording: &'a Recording, processes: Vec<&'a Process>) -> Self {
        const MAX_DEADLOCKS: usize = 64;
        let deadlocks = processes.iter().flat_map(|process| &process.deadlocks).take(MAX_DEADLOCKS).collect();
        let mut all = Self {
            recording,
            processes: Vec::new(),
            deadlocks,
            lives: Vec::new(),
            by_tid: FxHashMap::default(),
            by_process: FxHashMap::default(),
            children: FxHashMap::default(),
        };
        for &process in &processes {
            let first = all.lives.len() as u32;
            for thread in &process.threads {
                all.by_tid.entry(thread.tid).or_default().push(ThreadId(all.lives.len() as u32));
                let end = recording.end_of_thread(process, thread);
                all.lives.push(Life { process, thread, start: thread.start, end });
            }
            all.by_process.insert(process.id, first..all.lives.len() as u32);
            if let Some(parent) = process.birth.parent {
                all.children.entry(parent).or_default().push(process);
            }
        }
        for holders in all.by_tid.values_mut() {
            holders.sort_by_key(|id| all.lives[id.0 as usize].start);
        }
        for siblings in all.children.values_mut() {
            siblings.sort_by_key(|child| recording.end_of(child));
        }
        Self { processes, ..all }
    }

    pub fn len(&self) -> usize {
        self.lives.len()
    }

    pub fn part(&self) -> &'a Part {
        self.recording.part_of(self.processes[0])
    }

    pub fn life(&self, id: ThreadId) -> Life<'a> {
        self.lives[id.0 as usize]
    }

    pub fn process(&self, id: ThreadId) -> &'a Process {
        self.life(id).process
    }

    /// The latest thread with this tid that had started by `time`, or else the first.
    pub fn find(&self, tid: u32, time: Time) -> Option<ThreadId> {
        let holders = self.by_tid.get(&tid)?;
        holders.get(holders.partition_point(|&id| self.life(id).start <= time).saturating_sub(1)).copied()
    }

    /// The same, if it is a thread of `process`.
    pub fn find_in(&self, process: &Process, tid: u32, time: Time) -> Option<ThreadId> {
        let is_its = |id: &ThreadId| self.process(*id).id == process.id;
        self.find(tid, time).filter(is_its).or_else(|| self.by_tid.get(&tid)?.iter().copied().find(is_its))
    }

    /// In order of start.
    pub fn of(&self, process: &Process) -> impl DoubleEndedIterator<Item = ThreadId> + Clone + use<> {
        self.by_process.get(&process.id).cloned().unwrap_or_default().map(ThreadId)
    }

    pub fn main_thread(&self, process: &Process) -> Option<ThreadId> {
        self.of(process).next()
    }

    /// The process's threads that lived at some time in `during`. Of very many it has the first and the latest.
    pub fn alive_in(&self, process: &Process, during: Range<Time>) -> impl Iterator<Item = ThreadId> {
        const MAX_THREADS: u32 = 256;
        let ids = self.by_process.get(&process.id).cloned().unwrap_or_default();
        let lives = &self.lives[ids.start as usize..ids.end as usize];
        let end = ids.start + lives.partition_point(|life| life.start < during.end) as u32;
        let first_end = end.min(ids.start + MAX_THREADS / 2);
        let ids = (ids.start..first_end).chain(end.saturating_sub(MAX_THREADS / 2).max(first_end)..end);
        ids.map(ThreadId).filter(move |&id| self.life(id).end > during.start)
    }

    /// Whether the thread is one of those that wait in the deadlock.
    pub fn is_member(&self, id: ThreadId, deadlock: &Deadlock) -> bool {
        let tid = self.life(id).thread.tid;
        let is_listed = deadlock.members.iter().any(|member| member.tid == tid && member.waits_on.is_some());
        is_listed && self.find(tid, deadlock.found) == Some(id)
    }

    /// The thread that created the thread or its process.
    pub fn creator(&self, id: ThreadId) -> Option<ThreadId> {
        let Life { process, thread, start, .. } = self.life(id);
        let (owner, tid) = match self.main_thread(process) == Some(id) {
            true => (self.recording.tree().parent(process)?, Some(process.birth.parent_tid)),
            false => (process, thread.creator),
        };
        let creator = tid.and_then(|tid| self.find_in(owner, tid, start)).filter(|&creator| creator < id);
        creator.or_else(|| self.main_thread(owner))
    }

    /// The process's children that had not ended before `time`, in order of end.
    pub fn children_from(&self, process: &Process, time: Time) -> &[&'a Process] {
        let children = self.children.get(&process.id).map_or(&[][..], Vec::as_slice);
        &children[children.partition_point(|child| self.recording.end_of(child) < time)..]
    }

    /// Its children that ended from `from` to `to`, both included, the last one first.
    pub fn children_ended(&self, process: &Process, from: Time, to: Time) -> impl Iterator<Item = &'a Process> {
        let later = self.children_from(process, from);
        let ended = &later[..later.partition_point(|child| self.recording.end_of(child) <= to)];
        ended.iter().rev().copied().filter(|child| child.end.is_some())
    }

    /// Its children that lived at `time`. Of very many it has those that end first and those that end last.
    pub fn children_at(&self, process: &Process, time: Time) -> impl Iterator<Item = &'a Process> {
        const MAX_CHILDREN: usize = 256;
        let later = self.children_from(process, time);
        let (first, rest) = later.split_at(later.len().min(MAX_CHILDREN / 2));
        let last = &rest[rest.len().saturating_sub(MAX_CHILDREN / 2)..];
        first.iter().chain(last).copied().filter(move |child| child.birth.time < time)
    }
}
