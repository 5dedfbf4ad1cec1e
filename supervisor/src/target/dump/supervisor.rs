//! A running supervisor, as `/proc` shows it.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use forkline_shm_ring::arena::{Control, PAGE_BYTES};
use forkline_tracer::Pid;
use forkline_tracer::proc::{Dir, OWN};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};

use crate::logging::OrLog;
use crate::recorder::arenas::is_arena;
use crate::sources::stacks::dump;
use crate::sources::stacks::dump::model::Dump;
use crate::sources::waits::LinkTable;
use crate::sys::shared_memory::SharedMemory;

/// A supervisor that answers requests has a thread of this name. Any user can see that.
pub const THREAD_NAME: &str = "forkline-dump";

pub fn is_supervisor(pid: Pid) -> bool {
    answers_requests(pid) || arena_descriptor(pid).is_some()
}

pub fn answers_requests(pid: Pid) -> bool {
    Dir::of(pid).threads().into_iter().any(|tid| Dir::of(tid).comm().is_ok_and(|name| name == THREAD_NAME.as_bytes()))
}

/// The ids that a supervisor in a PID namespace below ours knows mean nothing here.
pub fn shares_our_pids(pid: Pid) -> bool {
    Dir::of(pid).status().is_ok_and(|status| status.pids().count() == OWN.status.pids().count())
}

/// Reads processes of its job, with what its hooks know of who holds semaphores.
pub fn read_job(supervisor: Pid, pids: &[Pid]) -> Dump {
    let table = map_links(supervisor).or_log(format_args!("map the link table of {supervisor}"));
    dump::read(pids, table.unwrap_or_default().links())
}

/// The main arena is made before any other.
fn arena_descriptor(pid: Pid) -> Option<i32> {
    let files = Dir::of(pid).process().and_then(|process| process.fd()).ok()?;
    files.flatten().find(is_arena).map(|file| file.fd)
}

fn map_links(supervisor: Pid) -> Result<LinkTable> {
    let fd = arena_descriptor(supervisor).context("its descriptors show no arena")?;
    let file = File::open(Dir::of(supervisor).path(&format!("fd/{fd}")))?;
    // Reading past the end of a file is fatal, and any target can write over the settings.
    let is_sealed = fcntl(&file, FcntlArg::F_GET_SEALS)? & SealFlag::F_SEAL_SHRINK.bits() != 0;
    let bytes = file.metadata()?.len();
    ensure!(is_sealed && bytes >= PAGE_BYTES as u64, "its arena is not ready");
    let front = SharedMemory::map_read_only(&file, 0, PAGE_BYTES)?;
    let settings = Control::new(front.words()).and_then(|control| control.settings());
    let settings = settings.filter(|it| it.arena_bytes() as u64 == bytes).context("its arena has another layout")?;
    Ok(LinkTable::map(&file, &settings)?)
}
