//! Finds the one thread that can end a wait: the holder of a lock, alive or dead, or the thread that is being joined.

use forkline_formats::model::ObjectKind;
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, Dir};

use super::edges::Node;
use super::process::{Processes, SeenProcess};
use super::thread::Waiting;
use crate::sources::waits::thread::{Holder, Reach};

/// `None` if that is not known.
pub fn find(waiting: &Waiting, process: &SeenProcess, tree: &Processes) -> Option<Node> {
    let is_private = waiting.wait.targets.iter().all(|target| target.reach == Reach::OwnProcess);
    let inner_tid = match waiting.wait.holder? {
        Holder::Taker(taker) => return by_id(Pid::from_raw(taker.tid as i32), is_private.then_some(process.pid), tree),
        Holder::Thread(inner_tid) => inner_tid,
        Holder::Process(_) => return None,
    };
    if let Some(tid) = process.thread_by_inner_id(inner_tid) {
        return Some(Node::Thread { pid: process.pid, tid });
    }
    let (tid, is_ours) = (Pid::from_raw(inner_tid as i32), waiting.ids.is_in_our_namespace());
    if is_private {
        let is_known = is_ours && !waiting.wait.is_on(ObjectKind::Thread);
        return is_known.then(|| by_id(tid, Some(process.pid), tree)).flatten();
    }
    // The id in a shared mutex is one of its owner's PID namespace, whichever that is.
    let namespace = |process: &SeenProcess| proc::pid_namespace(&Dir::of(process.pid));
    let own_namespace = namespace(process);
    if !tree.values().all(|other| other.threads.is_empty() || namespace(other) == own_namespace) {
        return None;
    }
    if is_ours {
        return by_id(tid, None, tree);
    }
    tree.values().find_map(|other| Some(Node::Thread { pid: other.pid, tid: other.thread_by_inner_id(inner_tid)? }))
}

/// `private_to` is the process whose lock it is, unless the lock is shared.
fn by_id(tid: Pid, private_to: Option<Pid>, tree: &Processes) -> Option<Node> {
    let is_thread_of = |pid: &Pid| tree.get(pid).is_some_and(|process| process.threads.contains_key(&tid));
    if let Some(pid) = Some(private_to.unwrap_or(tid)).filter(is_thread_of) {
        return Some(Node::Thread { pid, tid });
    }
    let status = Dir::of(tid).status().unwrap_or_default();
    if status.has_exited() {
        let pid = private_to.or(status.process()).map_or(0, |pid| pid.as_raw() as u32);
        return Some(Node::Dead { pid, tid: tid.as_raw() as u32 });
    }
    // A fork has copied the lock. If the holder made that fork, its copy has another id and may yet unlock it.
    if private_to.is_some() {
        return None;
    }
    Some(status.process().filter(is_thread_of).map_or(Node::Outside, |pid| Node::Thread { pid, tid }))
}
