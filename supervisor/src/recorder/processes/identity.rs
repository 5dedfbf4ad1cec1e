//! Finds the process behind the identity that a payload gives when it announces a ring.

use std::sync::LazyLock;

use forkline_formats::ProcessId;
use forkline_shm_ring::arena::Identity;
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, Dir};

use super::table::{LiveProcess, ProcessTable};

static OUR_PID_NAMESPACE: LazyLock<Option<u32>> = LazyLock::new(|| pid_namespace(std::process::id()));

fn pid_namespace(pid: u32) -> Option<u32> {
    proc::pid_namespace(&Dir::of(Pid::from_raw(pid as i32)))
}

pub fn find(table: &ProcessTable, from: &Identity) -> Option<ProcessId> {
    if from.serial_is_own {
        return table.find_by_serial(from.serial);
    }
    if uses_our_pids(table, from) {
        return table.find(Pid::from_raw(from.pid as i32));
    }
    let is_same =
        |known: &Identity| (known.pid_namespace, known.pid, known.image) == (from.pid_namespace, from.pid, from.image);
    if let Some((&id, _)) = table.untraced.foreign.iter().find(|(_, known)| is_same(known)) {
        return Some(id);
    }
    let has_that_inner_pid = |process: &&LiveProcess| process.inner_pid == from.pid && process.pid != process.inner_pid;
    let may_be_in_that_namespace = |process: &&LiveProcess| {
        from.pid_namespace == 0 || pid_namespace(process.pid).is_none_or(|namespace| namespace == from.pid_namespace)
    };
    table.iter().filter(has_that_inner_pid).filter(may_be_in_that_namespace).map(|process| process.id).max()
}

/// Whether the pids in the identity mean the same to us. Its namespace is 0 if the payload could not find that out.
pub(super) fn uses_our_pids(table: &ProcessTable, from: &Identity) -> bool {
    match from.pid_namespace {
        0 => table.find_by_serial(from.serial).is_none_or(|ancestor| table[ancestor].pid == table[ancestor].inner_pid),
        namespace => OUR_PID_NAMESPACE.is_none_or(|ours| ours == namespace),
    }
}

/// What it takes to match an identity that has no serial of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// The pid and an inherited serial. The pid alone could be a later program's, which the tracer has yet to report.
    Serial,
    /// For a process that is ending, and so has no later program.
    PidAlone,
}

/// A cheap test before [`find`].
pub fn may_be(process: &LiveProcess, from: &Identity, enough: Evidence) -> bool {
    if from.serial_is_own {
        return from.serial == process.serial;
    }
    from.pid == process.inner_pid && (enough == Evidence::PidAlone || (1..=process.serial).contains(&from.serial))
}
