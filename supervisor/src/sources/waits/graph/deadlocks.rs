//! Turns the graph's closed cores into deadlocks, once nothing else could end them and they are seen to last.
//!
//! Threads are read one after another, so a cycle may be of waits that never coincided. It is real if every member has
//! slept from before the holders and descriptors were read until after that.

use std::time::Duration;

use forkline_formats::model::{Deadlock, DeadlockMember, ObjectKind};
use forkline_shm_ring::links::Links;
use forkline_tracer::proc::FileId;
use rustc_hash::FxHashSet;

use super::edges::{Edges, Node};
use super::outside;
use super::process::Processes;
use super::thread::{SeenThread, Waiting};
use crate::sources::waits::thread::{Reach, WaitTools};

/// A pool that is being killed has a dead holder for a moment.
const PAUSE: Duration = Duration::from_millis(50);
/// TCP holds data back for up to 200 ms.
const PAUSE_WITH_SOCKETS: Duration = Duration::from_millis(250);
/// In a pool, everyone could end the wait of everyone else.
const MAX_WAITS_FOR: usize = 64;

pub struct Candidate {
    core: Vec<Node>,
    pub deadlock: Deadlock,
}

pub struct Search<'a> {
    pub processes: &'a Processes,
    pub edges: Edges,
}

impl<'a> Search<'a> {
    pub fn candidates(&self) -> Vec<Candidate> {
        let cores = self.edges.closed_cores().into_iter().filter(|core| !self.is_awaiting_signal(core));
        let candidates = cores.map(|core| Candidate { deadlock: self.describe(&core), core });
        candidates.filter(|it| it.deadlock.members.iter().any(|member| member.waits_on.is_some())).collect()
    }

    /// Adds the edges that it finds to lead out of a candidate.
    pub fn confirm(
        &mut self,
        mut candidates: Vec<Candidate>,
        inherited: &[FileId],
        tools: &mut WaitTools,
        links: Option<Links>,
    ) -> Vec<Deadlock> {
        let as_resource = |node: &Node| if let Node::Resource(resource) = node { Some(*resource) } else { None };
        let resources = FxHashSet::from_iter(candidates.iter().flat_map(|it| &it.core).filter_map(as_resource));
        let reachable = outside::reachable(&resources, self.processes, inherited);
        for &resource in &reachable {
            self.edges.add(Node::Resource(resource), Node::Outside);
        }
        candidates.retain(|Candidate { core, .. }| {
            !core.iter().filter_map(as_resource).any(|resource| reachable.contains(&resource))
                && !self.waits(core).any(outside::has_socket_timeout)
        });
        let has_socket = |it: &Candidate| self.waits(&it.core).any(|waiting| waiting.wait.is_on(ObjectKind::Socket));
        if !candidates.is_empty() {
            std::thread::sleep(if candidates.iter().any(has_socket) { PAUSE_WITH_SOCKETS } else { PAUSE });
        }
        candidates.into_iter().filter(|it| self.has_lasted(&it.core, tools, links)).map(|it| it.deadlock).collect()
    }

    fn has_lasted(&self, core: &[Node], tools: &mut WaitTools, links: Option<Links>) -> bool {
        let threads = || core.iter().filter_map(|&node| self.thread(node));
        let has_grown = |node: &Node| matches!(node, Node::Process(pid) if self.processes[pid].has_new_thread());
        threads().all(|thread| thread.has_same_wait(tools, links))
            && !core.iter().any(has_grown)
            && threads().all(SeenThread::has_slept_on)
    }

    fn thread(&self, node: Node) -> Option<&'a SeenThread> {
        let Node::Thread { pid, tid } = node else { return None };
        self.processes.get(&pid)?.threads.get(&tid)
    }

    fn waits(&self, core: &[Node]) -> impl Iterator<Item = &'a Waiting> {
        core.iter().filter_map(|&node| self.thread(node)?.waiting())
    }

    /// A program that has handlers is idle if it waits for nobody in particular. It does if it waits for no other
    /// process, or if its first thread waits to be told by another of its own, as that of a service with a pool does.
    fn is_awaiting_signal(&self, core: &[Node]) -> bool {
        let is_for_lock = |it: &Waiting| it.wait.is_on(ObjectKind::Mutex) || it.wait.is_on(ObjectKind::FileLock);
        let is_told = |Waiting { ids, wait, .. }: &Waiting| {
            ids.tid == ids.pid && wait.holder.is_none() && wait.targets.iter().all(|it| it.reach == Reach::OwnProcess)
        };
        let is_alone = self.waits(core).map(|it| it.ids.pid).is_sorted_by(|a, b| a == b);
        let is_idle = |it: &Waiting| {
            (is_alone || is_told(it))
                && core.binary_search(&Node::Process(it.ids.pid)).is_ok()
                && self.processes[&it.ids.pid].handlers().takes_requests
        };
        let has_dead = core.iter().any(|node| matches!(node, Node::Dead { .. }));
        !has_dead && !self.waits(core).any(is_for_lock) && self.waits(core).any(is_idle)
    }

    /// A fork server only passes on the news of its children, so it is no member.
    fn is_relay(&self, node: Node) -> bool {
        let waiting = self.thread(node).and_then(SeenThread::waiting);
        waiting
            .is_some_and(|it| it.wait.targets.len() > 1 && it.wait.targets.iter().any(|it| it.reach == Reach::Family))
    }

    fn describe(&self, core: &[Node]) -> Deadlock {
        let ids = |node| match node {
            Node::Thread { pid, tid } => Some((pid.as_raw() as u32, tid.as_raw() as u32)),
            Node::Dead { pid, tid } => Some((pid, tid)),
            _ => None,
        };
        let member = |&node: &Node| {
            let (pid, tid) = ids(node).filter(|_| !self.is_relay(node))?;
            let Some(waiting) = self.thread(node).and_then(SeenThread::waiting) else {
                return Some(DeadlockMember { pid, tid, ..DeadlockMember::default() });
            };
            let is_passed = |node| matches!(node, Node::Process(_)) || self.is_relay(node);
            let enders = self.edges.enders(node, is_passed, MAX_WAITS_FOR);
            let waits_for = enders.into_iter().filter_map(ids).map(|(_, tid)| tid).collect();
            let waits_on = waiting.wait.targets.first().map(|target| target.object.clone());
            Some(DeadlockMember { pid, tid, waits_on, waits_for })
        };
        Deadlock { members: core.iter().filter_map(member).collect(), ..Deadlock::default() }
    }
}
