//! Looks for deadlocks in the recorded tree again and again, and says when each begins and ends.

use std::collections::VecDeque;
use std::time::Duration;

use forkline_formats::ProcessId;
use forkline_formats::model::{Deadlock, DeadlockMember};
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, FileId};
use rustc_hash::FxHashMap;

use crate::sources::waits::graph::{Activity, Enders, Processes, Scope, Search, SeenProcess, Waiting};
use crate::sources::waits::link_table::LinkTable;
use crate::sources::waits::thread::WaitTools;
use crate::sys::clock::Clock;

/// A running process can complete a deadlock of others by closing a descriptor. So one look in this many searches even
/// if no wait has begun or ended.
const LOOKS_PER_SEARCH: u32 = 16;
const MAX_ENDED: usize = 1024;

pub enum DeadlockChange {
    /// With the processes of its live members, in their order.
    Found(Deadlock, Vec<ProcessId>),
    Over(Deadlock),
}

pub struct DeadlockWatch {
    clock: Clock,
    links: LinkTable,
    inherited: Vec<FileId>,
    tools: WaitTools,
    processes: Processes,
    ids: FxHashMap<Pid, ProcessId>,
    /// The latest processes to have ended, any of which may turn up as a dead holder.
    ended: VecDeque<u32>,
    looks_until_search: u32,
    known: Vec<Deadlock>,
    /// The tree's CPU time when it was last asked whether it is at rest.
    last_cpu_time: Duration,
    was_at_rest: bool,
}

impl DeadlockWatch {
    pub fn new(clock: Clock, links: LinkTable, inherited: Vec<FileId>) -> Self {
        Self {
            clock,
            links,
            inherited,
            tools: WaitTools::unlimited(),
            processes: Processes::new(),
            ids: FxHashMap::default(),
            ended: VecDeque::new(),
            looks_until_search: 0,
            known: Vec::new(),
            last_cpu_time: Duration::ZERO,
            was_at_rest: false,
        }
    }

    pub fn start_program(&mut self, id: ProcessId, pid: Pid) {
        self.processes.insert(pid, SeenProcess::new(pid));
        self.ids.insert(pid, id);
    }

    pub fn remove(&mut self, pid: Pid) {
        // One that was never looked at is most likely one of many short programs.
        if self.processes.remove(&pid).is_some_and(|process| !process.threads.is_empty()) {
            self.looks_until_search = 0;
        }
        self.ids.remove(&pid);
        self.ended.truncate(MAX_ENDED);
        self.ended.push_front(pid.as_raw() as u32);
    }

    /// Looks once each time that the tree has used no CPU time between two calls.
    pub fn look_if_at_rest(&mut self) -> Vec<DeadlockChange> {
        let cpu_time: Duration = self.processes.keys().filter_map(|&pid| proc::cpu_time(pid)).sum();
        let is_at_rest = cpu_time == self.last_cpu_time;
        let has_come_to_rest = is_at_rest && !self.was_at_rest;
        self.last_cpu_time = cpu_time;
        self.was_at_rest = is_at_rest;
        if has_come_to_rest { self.look(Scope::AllThreads) } else { Vec::new() }
    }

    pub fn look(&mut self, scope: Scope) -> Vec<DeadlockChange> {
        let (links, mut activity) = (self.links.links(), Activity::Idle);
        for process in self.processes.values_mut() {
            // A signal that changes nothing can wake a member for a moment.
            let has_process = |known| live_members(known).any(|member| member.pid == process.pid.as_raw() as u32);
            let scope = if self.known.iter().any(has_process) { Scope::AllThreads } else { scope };
            activity = activity.max(process.refresh(scope, &mut self.tools, links));
        }
        if scope == Scope::IdleThreads && activity != Activity::ChangedWaits && self.looks_until_search > 0 {
            // Once the tree has run, the count goes on even if it rests.
            if activity == Activity::Ran || self.looks_until_search < LOOKS_PER_SEARCH {
                self.looks_until_search -= 1;
            }
            return Vec::new();
        }
        self.looks_until_search = LOOKS_PER_SEARCH;
        for process in self.processes.values_mut() {
            process.reread_waits(&mut self.tools, links);
        }
        let edges = Enders::new(&self.processes).edges(Waiting::is_indefinite);
        let mut search = Search { processes: &self.processes, edges };
        let mut candidates = search.candidates();
        let ended = Some(self.clock.now());
        let over = self.known.extract_if(.., |known| !candidates.iter().any(|it| is_same(known, &it.deadlock)));
        let mut changes = Vec::from_iter(over.map(|deadlock| DeadlockChange::Over(Deadlock { ended, ..deadlock })));
        candidates.retain(|it| !self.known.iter().any(|known| is_same(known, &it.deadlock)));
        for deadlock in search.confirm(candidates, &self.inherited, &mut self.tools, links) {
            changes.push(self.add(deadlock));
        }
        changes
    }

    fn add(&mut self, mut deadlock: Deadlock) -> DeadlockChange {
        // A deadlock is known by its time.
        deadlock.found = self.clock.now().max(self.known.last().map_or(0, |last| last.found + 1));
        // The news of a process's end may be yet to come.
        let was_process = |tid: u32| self.ended.contains(&tid) || self.ids.contains_key(&Pid::from_raw(tid as i32));
        for dead in deadlock.members.iter_mut().filter(|member| member.pid == 0 && was_process(member.tid)) {
            dead.pid = dead.tid;
        }
        let ids = live_members(&deadlock).filter_map(|member| self.ids.get(&Pid::from_raw(member.pid as i32)));
        let ids = ids.copied().collect();
        self.known.push(deadlock.clone());
        DeadlockChange::Found(deadlock, ids)
    }
}

fn live_members(deadlock: &Deadlock) -> impl Iterator<Item = &DeadlockMember> {
    deadlock.members.iter().filter(|member| member.waits_on.is_some())
}

fn is_same(first: &Deadlock, second: &Deadlock) -> bool {
    live_members(first).eq(live_members(second))
}
