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
use rustc_hash::{FxHashMap, FxHashSet};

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
        if let Some(supervisor) = processes.supervisor_of(pid) {
            by_supervisor.entry(supervisor).or_default().push(pid);
        }
    }
    by_supervisor.retain(|&supervisor, _| supervisor::shares_our_pids(supervisor));
    let mut whole = Dump::default();
    for (supervisor, pids) in by_supervisor {
        whole.extend(take_through(supervisor, &pids));
    }
    // The rest includes any that ended before their supervisor came to them.
    let taken = FxHashSet::from_iter(whole.processes.iter().map(|process| Pid::from_raw(process.pid as i32)));
    whole.extend(dump::read(&Vec::from_iter(pids.iter().copied().filter(|pid| !taken.contains(pid))), None));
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
