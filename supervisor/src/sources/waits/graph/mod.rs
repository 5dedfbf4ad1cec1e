//! Who waits for whom in a set of processes, and which of them are deadlocked.

mod deadlocks;
mod edges;
mod enders;
mod holder;
mod holdings;
mod outside;
mod process;
mod signals;
mod thread;

use std::sync::Mutex;
use std::thread::Builder;

use forkline_formats::model::{Blocked, Deadlock};
use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;

pub use self::deadlocks::Search;
use self::edges::Node;
pub use self::enders::Enders;
use self::holdings::Class;
pub use self::outside::own_channels;
pub use self::process::{Activity, Processes, SeenProcess};
pub use self::thread::{Scope, Waiting};
use super::thread::WaitTools;
use crate::logging::OrLog;

/// One blocked thread.
pub struct ThreadWait {
    pub tid: Pid,
    pub blocked: Blocked,
    /// The processes that could end the wait, each with the one thread that could, unless any of its threads could.
    pub enders: Vec<(Pid, Option<Pid>)>,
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
    ///
    /// If there seems to be a deadlock, this waits for up to a quarter of a second to see it last.
    pub fn read(pids: &[Pid], links: Option<Links>) -> Self {
        let mut tools = WaitTools::unlimited();
        let mut processes = Processes::from_iter(pids.iter().map(|&pid| (pid, SeenProcess::new(pid))));
        for process in processes.values_mut() {
            process.refresh(Scope::AllThreads, &mut tools, links);
        }
        read_channels(&mut processes);
        let mut search = Search { processes: &processes, edges: Enders::new(&processes).edges(|_| true) };
        let deadlocks = search.confirm(search.candidates(), &[], &mut tools, links);
        let mut waits = Vec::new();
        for process in processes.values() {
            let waiting = process.threads.values().filter_map(|thread| thread.waiting());
            waits.extend(waiting.map(|waiting| describe(waiting, holder::find(waiting, process, &processes), &search)));
        }
        Self { waits, deadlocks }
    }
}

/// Each worker of a forked pool has two pipes for every earlier one, so a large pool's are read on all CPUs.
fn read_channels(processes: &mut Processes) {
    const PROCESSES_PER_THREAD: usize = 32;
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let helpers = (threads - 1).min(processes.len() / PROCESSES_PER_THREAD);
    let pending = Mutex::new(processes.values_mut());
    let next = || pending.lock().ok()?.next();
    let work = || {
        while let Some(process) = next() {
            // The process keeps what this reads.
            process.holdings(Class::Channels);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            Builder::new().spawn_scoped(scope, work).or_log("start a thread to read descriptors");
        }
        work();
    });
}

fn describe(Waiting { ids, wait, .. }: &Waiting, holder: Option<Node>, search: &Search) -> ThreadWait {
    let enders = search.edges.enders(Node::Thread { pid: ids.pid, tid: ids.tid }, |_| false, usize::MAX);
    let translate = |inner_tid| match holder {
        Some(Node::Thread { tid, .. }) => Some(tid.as_raw() as u32),
        _ => ids.is_in_our_namespace().then_some(inner_tid),
    };
    let siblings = &search.processes[&ids.pid].threads;
    let as_ender = |node: &Node| match *node {
        Node::Thread { pid, tid } if tid != ids.tid => Some((pid, Some(tid))),
        Node::Process(pid) if pid == ids.pid && siblings.len() <= 2 => {
            siblings.keys().find(|&&tid| tid != ids.tid).map(|&tid| (pid, Some(tid)))
        }
        Node::Process(pid) => Some((pid, None)),
        _ => None,
    };
    let is_outside = |node: &Node| match node {
        Node::Process(pid) => search.processes.get(pid).is_none_or(|process| process.threads.is_empty()),
        _ => *node == Node::Outside,
    };
    ThreadWait {
        tid: ids.tid,
        blocked: wait.clone().into_blocked(translate),
        enders: enders.iter().filter_map(as_ender).collect(),
        may_end_from_outside: enders.iter().any(is_outside),
    }
}
