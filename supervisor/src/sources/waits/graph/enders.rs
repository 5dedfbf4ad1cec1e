//! Decides who could end each wait, and so gives the graph its edges.

use std::cell::OnceCell;

use forkline_formats::model::ObjectKind;
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use super::edges::{Edges, Node};
use super::holder;
use super::holdings::Class;
use super::process::{Processes, SeenProcess};
use super::thread::Waiting;
use crate::sources::waits::thread::{Holder, Reach, Resource, Target, is_epoll};

/// Who has the resources of one class.
#[derive(Default)]
struct Index {
    holders: FxHashMap<Resource, Vec<Pid>>,
    is_incomplete: bool,
}

pub struct Enders<'a> {
    processes: &'a Processes,
    indexes: [OnceCell<Index>; Class::ALL.len()],
}

impl<'a> Enders<'a> {
    pub fn new(processes: &'a Processes) -> Self {
        Self { processes, indexes: Default::default() }
    }

    /// Only the waits that are `wanted` are followed. The other threads count as running.
    pub fn edges(&self, is_wanted: impl Fn(&Waiting) -> bool) -> Edges {
        let mut edges = Edges::default();
        for (&pid, process) in self.processes {
            if process.threads.is_empty() {
                edges.add(Node::Process(pid), Node::Outside);
            }
            for (&tid, thread) in &process.threads {
                let node = Node::Thread { pid, tid };
                edges.add(Node::Process(pid), node);
                if !thread.is_waiting_indefinitely() {
                    edges.add(node, Node::Time);
                }
                let Some(waiting) = thread.waiting().filter(|waiting| is_wanted(waiting)) else { continue };
                for ender in self.of_wait(waiting, process) {
                    match ender {
                        Node::Resource(resource) if !edges.has_edges_from(ender) => {
                            self.holders(resource).into_iter().for_each(|holder| edges.add(ender, holder));
                        }
                        // That makes one deadlock of the holder and all who wait for it.
                        Node::Dead { .. } if waiting.is_indefinite() => edges.add(ender, node),
                        _ => {}
                    }
                    edges.add(node, ender);
                }
            }
        }
        edges
    }

    /// Never empty.
    fn of_wait(&self, waiting: &Waiting, process: &SeenProcess) -> Vec<Node> {
        let holder = holder::find(waiting, process, self.processes);
        // A producer takes the slot of a bounded queue and ends, and it is a consumer that posts it.
        let may_be_counter = matches!(waiting.wait.holder, Some(Holder::Taker(taker)) if !taker.is_proven);
        if let Some(holder) = holder.filter(|holder| !(may_be_counter && matches!(holder, Node::Dead { .. }))) {
            return vec![holder];
        }
        let mut enders = Vec::from_iter(waiting.wait.targets.iter().flat_map(|target| self.of_target(target, process)));
        enders.extend(holder);
        enders.extend(is_epoll(&waiting.call).then_some(Node::Process(process.pid)));
        // No signal ends a wait for a mutex.
        if enders.is_empty() || (!waiting.wait.is_on(ObjectKind::Mutex) && process.handlers().has_timer) {
            enders.push(Node::Outside);
        }
        enders
    }

    fn of_target(&self, Target { object, reach }: &Target, process: &SeenProcess) -> Vec<Node> {
        let children = || Vec::from_iter(process.children().iter().map(|&child| self.process(child)));
        match *reach {
            // That is how some shells wait for their children.
            Reach::Anyone if object.kind == ObjectKind::Signal && waits_for_children(process) => children(),
            Reach::Anyone => vec![Node::Outside],
            Reach::OwnProcess => vec![Node::Process(process.pid)],
            Reach::Process(pid) => vec![self.process(pid)],
            Reach::Children if object.id == 0 => children(),
            Reach::Children => vec![self.child(process, object.id).map_or(Node::Outside, Node::Process)],
            Reach::Family => {
                let parent = process.parent().map_or(Node::Outside, |parent| self.process(parent));
                [children(), vec![parent, Node::Process(process.pid)]].concat()
            }
            Reach::Holders(resource) if self.may_be_for_own_handler(resource, process) => {
                [children(), vec![Node::Resource(resource)]].concat()
            }
            Reach::Holders(resource) => vec![Node::Resource(resource)],
            Reach::HoldersOrAnyone(resource) => vec![Node::Resource(resource), Node::Outside],
        }
    }

    /// A handler of SIGCHLD wakes its own process through a pipe or a semaphore.
    fn may_be_for_own_handler(&self, resource: Resource, process: &SeenProcess) -> bool {
        process.handlers().hears_of_children
            && process.holdings(Class::of(resource)).is_some_and(|held| held.contains(&resource))
    }

    fn process(&self, pid: Pid) -> Node {
        if self.processes.contains_key(&pid) { Node::Process(pid) } else { Node::Outside }
    }

    /// `id` is in the parent's PID namespace.
    fn child(&self, parent: &SeenProcess, id: u64) -> Option<Pid> {
        let (depth, id) = (parent.pids().count().checked_sub(1)?, Pid::from_raw(id as i32));
        if parent.pids().last() == Some(parent.pid) {
            return self.processes.contains_key(&id).then_some(id);
        }
        let has_id = |child: &Pid| self.processes.get(child).is_some_and(|child| child.pids().nth(depth) == Some(id));
        parent.children().iter().copied().find(has_id)
    }

    /// Never empty: what no process of the tree has, one outside it does.
    fn holders(&self, resource: Resource) -> Vec<Node> {
        let class = Class::of(resource);
        let index = self.indexes[class as usize].get_or_init(|| self.index(class));
        let mut holders =
            Vec::from_iter(index.holders.get(&resource).into_iter().flatten().copied().map(Node::Process));
        holders.extend((holders.is_empty() || index.is_incomplete).then_some(Node::Outside));
        holders
    }

    fn index(&self, class: Class) -> Index {
        let mut index = Index::default();
        for (&pid, process) in self.processes {
            let holdings = process.holdings(class);
            index.is_incomplete |= holdings.is_none();
            for &resource in holdings.unwrap_or_default() {
                index.holders.entry(resource).or_default().push(pid);
            }
        }
        index
    }
}

fn waits_for_children(process: &SeenProcess) -> bool {
    let handlers = process.handlers();
    handlers.hears_of_children && !handlers.takes_requests
}
