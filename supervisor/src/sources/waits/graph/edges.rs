//! The wait-for graph itself. An edge leads from a thread to something that could end its wait.
//!
//! Any one edge is enough to end a wait, so a deadlock is a strongly connected component that no edge leaves. Processes
//! and resources are nodes too, which keeps the edges of a large pool in proportion to its size.

use forkline_tracer::Pid;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::sources::waits::thread::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Node {
    Thread {
        pid: Pid,
        tid: Pid,
    },
    /// A thread that has ended with a lock. Its process is 0 if that is not known.
    Dead {
        pid: u32,
        tid: u32,
    },
    /// Leads to each of its threads.
    Process(Pid),
    /// Leads to each process that has it.
    Resource(Resource),
    /// Whatever is not in the tree, or cannot be read.
    Outside,
    /// What a thread leads to if it will go on by itself.
    Time,
}

#[derive(Default)]
pub struct Edges(DiGraphMap<Node, (), FxBuildHasher>);

impl Edges {
    pub fn add(&mut self, from: Node, to: Node) {
        self.0.add_edge(from, to, ());
    }

    pub fn has_edges_from(&self, node: Node) -> bool {
        self.0.neighbors(node).next().is_some()
    }

    /// The sets of nodes that only lead to each other, each in order.
    pub fn closed_cores(&self) -> Vec<Vec<Node>> {
        let is_closed = |core: &Vec<Node>| {
            let is_inside = |node| core.binary_search(&node).is_ok();
            matches!(core[0], Node::Thread { .. }) && core.iter().all(|&node| self.0.neighbors(node).all(is_inside))
        };
        let mut cores = kosaraju_scc(&self.0);
        for core in &mut cores {
            core.sort_unstable();
        }
        cores.retain(is_closed);
        cores.sort_unstable();
        cores
    }

    /// Up to `limit` of the nodes that a thread leads to, in order, past resources and whatever `is_passed`. A thread
    /// is its own ender only if it holds what it waits for.
    pub fn enders(&self, thread: Node, is_passed: impl Fn(Node) -> bool, limit: usize) -> Vec<Node> {
        let mut enders = Vec::from_iter(self.0.contains_edge(thread, thread).then_some(thread));
        let (mut seen, mut pending) = (FxHashSet::from_iter([thread]), vec![thread]);
        while let Some(node) = pending.pop() {
            for next in self.0.neighbors(node) {
                if enders.len() == limit {
                    break;
                }
                if !seen.insert(next) {
                    continue;
                }
                if matches!(next, Node::Resource(_)) || is_passed(next) {
                    pending.push(next);
                } else {
                    enders.push(next);
                }
            }
        }
        enders.sort_unstable();
        enders
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(tid: i32) -> Node {
        Node::Thread { pid: Pid::from_raw(tid / 10 * 10), tid: Pid::from_raw(tid) }
    }

    fn process(pid: i32) -> Node {
        Node::Process(Pid::from_raw(pid))
    }

    fn graph(edges: &[(Node, Node)]) -> Edges {
        let mut graph = Edges::default();
        edges.iter().for_each(|&(from, to)| graph.add(from, to));
        graph
    }

    #[test]
    fn a_cycle_is_a_core_without_those_that_wait_for_it_or_run_beside_it() {
        let cycle = [(thread(11), thread(12)), (thread(12), thread(11))];
        let others = [(thread(10), thread(11)), (thread(13), Node::Time), (thread(20), process(10))];
        let threads = [10, 11, 12, 13].map(|tid| (process(10), thread(tid)));
        assert_eq!(graph(&[&cycle[..], &others, &threads].concat()).closed_cores(), [[thread(11), thread(12)]]);
    }

    #[test]
    fn one_way_out_is_enough() {
        for way_out in [Node::Outside, Node::Time] {
            let edges = [(thread(10), thread(20)), (thread(20), thread(10)), (thread(20), thread(30))];
            assert_eq!(
                graph(&[&edges[..], &[(thread(30), way_out)]].concat()).closed_cores(),
                [[]; 0] as [[Node; 0]; 0]
            );
        }
    }

    #[test]
    fn a_thread_that_only_its_own_process_could_wake_is_a_core_and_has_no_enders() {
        let graph = graph(&[(thread(10), process(10)), (process(10), thread(10))]);
        assert_eq!(graph.closed_cores(), [[thread(10), process(10)]]);
        assert_eq!(graph.enders(thread(10), |node| node == process(10), 9), []);
    }

    #[test]
    fn enders_are_found_past_processes_and_relays() {
        let graph = graph(&[(thread(10), process(20)), (process(20), thread(20)), (thread(20), thread(30))]);
        assert_eq!(graph.enders(thread(10), |_| false, 9), [process(20)]);
        assert_eq!(graph.enders(thread(10), |node| node != thread(30), 9), [thread(30)]);
        assert_eq!(graph.enders(thread(10), |_| false, 0), []);
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let ring = Vec::from_iter((0..100_000).map(|tid| (thread(tid), thread((tid + 1) % 100_000))));
        assert_eq!(graph(&ring).closed_cores()[0].len(), 100_000);
    }
}
