//! Dumps running trees. The part that a forkline is supervising is read by that forkline, which Yama lets do so.
//!
//! ```text
//! forkline dump                                   supervisor
//!   listens on an abstract socket
//!   queues a signal with the socket's ticket ───▶ its dump thread connects
//!   sends the pids ─────────────────────────────▶ reads those that are of its job
//!   closes the socket ◀────────────────────────── sends the dump
//! ```

mod channel;
mod client;
pub(super) mod server;
mod supervisor;
mod tree;

use std::collections::BTreeMap;

use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use self::tree::Processes;
use crate::failure::say;
use crate::sources::stacks::dump;
use crate::sources::stacks::dump::model::Dump;

/// The processes under `roots`, each once and after its parent. forkline's own are left out.
pub fn take(roots: &[Pid]) -> Dump {
    let processes = Processes::list();
    let pids = processes.under(roots);
    let mut by_supervisor = BTreeMap::<_, Vec<_>>::new();
    for &pid in &pids {
        by_supervisor.entry(processes.supervisor_of(pid)).or_default().push(pid);
    }
    let mut whole = Dump::default();
    for (supervisor, pids) in by_supervisor {
        let part = match supervisor.filter(|&supervisor| supervisor::shares_our_pids(supervisor)) {
            Some(supervisor) => take_through(supervisor, &pids),
            None => dump::read(&pids, None),
        };
        whole.processes.extend(part.processes);
        whole.deadlocks.extend(part.deadlocks);
    }
    let places = FxHashMap::from_iter(pids.iter().enumerate().map(|(place, pid)| (pid.as_raw() as u32, place)));
    whole.processes.sort_by_key(|process| places.get(&process.pid).copied());
    whole
}

fn take_through(supervisor: Pid, pids: &[Pid]) -> Dump {
    client::ask(supervisor, pids).unwrap_or_else(|error| {
        say(format_args!("reading the job of forkline (pid {supervisor}) without its help: {error:#}"));
        supervisor::read_job(supervisor, pids)
    })
}
