//! Puts processes that no tracer of ours reports on in the process table: those that were detached from, their
//! descendants, and the whole tree where ptrace is denied. They are found when they announce a ring, or by a scan of
//! `/proc`.
//!
//! What they do is noticed late. So it is dated at `since`: the start of the last round, which did not notice it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use forkline_formats::model::{Birth, Hooks, Origin, Program, Status};
use forkline_formats::{ProcessId, Time};
use forkline_shm_ring::arena::Identity;
use forkline_tracer::proc::Dir;
use forkline_tracer::{Exec, Pid};
use nix::errno::Errno;

use super::describe::{self, number};
use super::identity;
use super::table::{LiveProcess, ProcessTable};
use crate::sys::clock::Clock;

/// The parent of a process whose own is unknown.
const FIRST: ProcessId = ProcessId(0);

pub fn pids(table: &ProcessTable) -> impl Iterator<Item = Pid> {
    table.untraced.watched.values().map(|watch| watch.pid)
}

/// Whether all that is left is in other PID namespaces. Each ended with its first process, whose exit we did see.
pub fn are_all_foreign(table: &ProcessTable) -> bool {
    table.tree().len() == table.untraced.foreign.len()
}

/// For a root that could not be traced. It may be gone already, so it is described by what it was asked to run.
pub fn watch_root(table: &mut ProcessTable, id: ProcessId, command: &[OsString]) {
    let argv = command.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect();
    let asked = Exec { argv, cwd: std::env::current_dir().unwrap_or_default(), ..Exec::default() };
    let running = table.visible_pid(id).and_then(|pid| Exec::from_proc(&Dir::of(pid)));
    start_program(table, id, 0, &running.unwrap_or(asked));
    table.untraced.watch(id, table[id].pid);
}

/// What a scan leaves to the recorder, which must read a process's rings before it ends anything.
#[derive(Default)]
pub struct Scan {
    pub exited: Vec<(ProcessId, Time, Status)>,
    pub running: Vec<ProcessId>,
}

/// Adds the untraced processes' new children, and notes their execs and titles.
pub fn scan(table: &mut ProcessTable, clock: Clock, since: Time) -> Scan {
    let mut unvisited: Vec<_> = table.untraced.watched.keys().copied().collect();
    if nix::sys::prctl::get_child_subreaper() == Ok(true) {
        // Orphans come to our main thread.
        for pid in Dir::of(nix::unistd::getpid()).main_thread_children() {
            unvisited.extend(add_if_new(table, pid, FIRST, clock, since));
        }
    }
    let mut scan = Scan::default();
    while let Some(id) = unvisited.pop() {
        let watch = &table.untraced.watched[&id];
        match watch.exit_status() {
            // The tracer has the root's exact status.
            Some(_) if Some(id) == table.root => {}
            Some(status) => scan.exited.push((id, clock.now(), status)),
            None => {
                let dir = Dir::of(watch.pid);
                refresh_program(table, id, &dir, since);
                scan.running.push(id);
                for child in dir.children() {
                    unvisited.extend(add_if_new(table, child, id, clock, since));
                }
            }
        }
    }
    scan
}

/// Only of a process in our PID namespace can we tell.
pub fn has_thread_exited(process: &LiveProcess, tid: u32) -> bool {
    // SAFETY: signal 0 only asks whether the thread exists.
    let probe = || Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, process.pid, tid, 0) });
    process.pid == process.inner_pid && probe() == Err(Errno::ESRCH)
}

fn add_if_new(table: &mut ProcessTable, pid: Pid, parent: ProcessId, clock: Clock, since: Time) -> Option<ProcessId> {
    if table.find(pid).is_some() {
        return None;
    }
    let status = Dir::of(pid).status().ok()?;
    // A process that has exited is known by its ring if at all, and the tracer will report a tracee.
    if status.is_traced_by_us() || status.has_exited() {
        return None;
    }
    let inner_pid = status.inner_pid().filter(|&inner| inner != pid).map(number);
    let id = table.add(Birth { inner_pid, ..birth(table, number(pid), parent, since) });
    table[id].arena = table.get(parent).and_then(|parent| parent.arena.clone());
    table[id].skew = clock.skew_of(pid);
    table.untraced.watch(id, number(pid));
    Some(id)
}

/// Adds a process that has announced a ring, and that a scan did not find.
pub fn add_announcer(table: &mut ProcessTable, from: &Identity, since: Time) -> ProcessId {
    let uses_our_pids = identity::uses_our_pids(table, from);
    let ended_parent = table.untraced.recently_ended.iter().find(|(pid, _)| *pid == from.parent_pid && uses_our_pids);
    let ancestor = identity::find(table, &Identity { pid: from.parent_pid, ..*from })
        .or(ended_parent.map(|&(_, id)| id))
        .or(table.find_by_serial(from.serial))
        .or(table.untraced.watched.keys().copied().min())
        .unwrap_or(FIRST);
    let birth = birth(table, from.pid, ancestor, since);
    if !uses_our_pids {
        return table.add_foreign(birth, *from);
    }
    let id = table.add(birth);
    table.untraced.watch(id, from.pid);
    id
}

fn birth(table: &ProcessTable, pid: u32, parent: ProcessId, since: Time) -> Birth {
    let ended_pid = || table.untraced.recently_ended.iter().find(|(_, id)| *id == parent).map(|&(pid, _)| pid);
    let ppid = table.get(parent).map(|parent| parent.pid).or_else(ended_pid).unwrap_or(0);
    let time = earliest_time(table, parent, since);
    Birth { time, origin: Origin::Found, pid, parent: Some(parent), ppid, parent_tid: ppid, ..Birth::default() }
}

/// The earliest that the process can have done something that has only now been noticed.
fn earliest_time(table: &ProcessTable, id: ProcessId, since: Time) -> Time {
    let Some(process) = table.tree().get(id) else { return since };
    since.max(process.images.last().map_or(process.birth.time, |image| image.time + 1))
}

fn start_program(table: &mut ProcessTable, id: ProcessId, time: Time, exec: &Exec) {
    let program = Program { hooks: Hooks::Inherited, ..table[id].fingerprint.advance(exec) };
    table.start_program(id, time, program, exec);
}

/// Notes an exec or a new title.
fn refresh_program(table: &mut ProcessTable, id: ProcessId, dir: &Dir, since: Time) {
    let Some(exec) = Exec::from_proc(dir) else { return };
    let known = table.tree().get(id).and_then(|process| process.program());
    let executable = describe::path(&exec.executable);
    if known.is_none_or(|program| program.executable != executable && !executable.is_empty()) {
        start_program(table, id, earliest_time(table, id, since), &exec);
    } else {
        table.note_title(id, &exec.argv);
    }
}

/// A ring from a later program than before means that an exec has unmapped the earlier rings. Returns its time.
pub fn note_announcement(table: &mut ProcessTable, id: ProcessId, from: &Identity, since: Time) -> Option<Time> {
    let watch = table.untraced.watched.get_mut(&id)?;
    let is_later = watch.image.map_or(from.serial == 0, |earlier| from.image > earlier);
    watch.image = watch.image.max(Some(from.image));
    is_later.then(|| earliest_time(table, id, since))
}

/// Takes the payload's own word for what its process runs, where no tracer has said.
pub fn note_program(table: &mut ProcessTable, id: ProcessId, program: Program, cwd: String, since: Time) {
    let Some(process) = table.tree().get(id) else { return };
    // The payload sends only the start of a long command line.
    let joined = |program: &Program| Vec::from_iter(program.argv.iter()).join("\0");
    let is_known = process.program().is_some_and(|known| joined(known).starts_with(&joined(&program)));
    let is_untraced = table.untraced.watched.contains_key(&id) || process.birth.origin == Origin::Found;
    if is_untraced && !is_known && !program.argv.is_empty() {
        table.start_program(id, earliest_time(table, id, since), program, &Exec { cwd: cwd.into(), ..Exec::default() });
    }
}
