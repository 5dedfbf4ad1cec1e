//! New threads and processes.
//!
//! The parent's event and the child's first stop come in either order. A child that comes first is held until its
//! parent speaks, so that it is known before it runs. A parent that is killed in mid-fork never speaks.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use forkline_payload::handoff;
use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use rustc_hash::FxHashMap;

use super::head_start::HeadStarts;
use super::safeguards::Fork;
use super::{Mode, Process, Task, Tracer, is_stop_signal, safeguards};
use crate::proc::Dir;
use crate::stop::{OUR_TASKS, Report, Resume, Stopped, Tracee, WithTid};
use crate::{Birth, Event, Observer, Pid};

/// After this, a held child is taken in without its parent's word.
const LONGEST_HOLD: Duration = Duration::from_millis(100);
const VFORK: i32 = libc::CLONE_VM | libc::CLONE_VFORK;
const REMEMBERED_DEATHS: usize = 256;

/// What a newborn has of the payload in its parent's memory.
#[derive(Clone, Copy)]
pub(super) enum Kinship {
    /// Nothing that needs the tracer.
    Plain,
    /// A copy.
    Forked(Fork),
    /// The same memory, while the parent waits. This is the address of their mailbox.
    Borrower(u64),
    /// The parent thread's own storage, while both run. This is the address of their mailbox.
    Guest(u64),
}

#[derive(Default)]
pub(super) struct Births {
    held: FxHashMap<Pid, (Report, Instant)>,
    /// Deaths of threads that were not on the books. One may be a child whose parent has yet to speak.
    deaths: VecDeque<(Pid, ExitStatus)>,
    pub head_starts: HeadStarts,
}

impl Births {
    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }
}

/// `None` if the thread is not in a fork. A child starts with its parent's registers, so either side will do.
fn clone_flags(tracee: &Tracee) -> Option<i32> {
    let registers = tracee.registers().ok()?;
    match registers.syscall()? {
        libc::SYS_clone => Some(registers.argument(0) as i32),
        libc::SYS_clone3 => tracee.read_words(registers.argument(0)).ok().map(|[flags]| flags as i32),
        libc::SYS_vfork => Some(VFORK),
        libc::SYS_fork => Some(0),
        _ => None,
    }
}

/// For when the flags cannot be read. Without a stamp of its own, a forked child is still known by its pid.
fn flags_by_appearance(child: Pid) -> i32 {
    let is_thread = Dir::of(child).status().is_ok_and(|status| status.field("Tgid") != status.field("Pid"));
    if is_thread { libc::CLONE_THREAD } else { 0 }
}

fn is_ours_to_wait_for(tid: Pid) -> bool {
    let flags = WaitPidFlag::from_bits_retain(OUR_TASKS | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
    waitid(Id::Pid(tid), flags) != Err(Errno::ECHILD)
}

impl<O: Observer> Tracer<O> {
    pub(super) fn on_spawned(&mut self, stop: Stopped<WithTid>) {
        let child = stop.other_tid();
        if let Ok(child) = child {
            let flags = clone_flags(&stop);
            self.claim(child, stop.tid(), flags);
            if flags.is_some_and(|flags| flags & (libc::CLONE_VFORK | libc::CLONE_THREAD) == 0) {
                self.births.head_starts.begin(stop.tid(), child);
            }
        }
        self.resume(stop);
        if let Ok(child) = child {
            self.let_held_child_run(child);
        }
    }

    fn let_held_child_run(&mut self, child: Pid) {
        if let Some((report, _)) = self.births.held.remove(&child) {
            self.dispatch(child, report);
        }
    }

    /// A thread that was killed in mid-fork skips the event, but at its exit stop it still has the fork's result.
    pub(super) fn claim_child_of_exiting(&mut self, tracee: &Tracee) {
        let sees_our_pids = self.tasks.get(&tracee.tid()).is_some_and(|task| task.inner_tid == tracee.tid());
        if let Some(flags) = clone_flags(tracee).filter(|_| sees_our_pids)
            && let Some(child @ 1..) = tracee.registers().ok().map(|registers| registers.result() as i32)
        {
            self.claim(Pid::from_raw(child), tracee.tid(), Some(flags));
            self.let_held_child_run(Pid::from_raw(child));
        }
    }

    /// Lets children run that have waited for their parents, and takes in those whose parents keep silent for too long.
    pub(super) fn claim_overdue(&mut self) {
        self.births.head_starts.take_due().into_iter().for_each(|child| self.resume(child));
        let is_overdue =
            |(&child, (_, since)): (&Pid, &(Report, Instant))| (since.elapsed() > LONGEST_HOLD).then_some(child);
        for child in self.births.held.iter().filter_map(is_overdue).collect::<Vec<_>>() {
            let (status, flags) = (Dir::of(child).status().unwrap_or_default(), flags_by_appearance(child));
            let parent = status.relative(if flags & libc::CLONE_THREAD != 0 { "Tgid" } else { "PPid" });
            self.adopt(child, parent.or(self.root).unwrap_or(child), flags, false);
            self.let_held_child_run(child);
        }
    }

    fn claim(&mut self, child: Pid, parent_tid: Pid, flags: Option<i32>) {
        if self.tasks.contains_key(&child) {
            return;
        }
        let is_alive = self.births.held.contains_key(&child) || is_ours_to_wait_for(child);
        let death = self.births.deaths.iter().position(|(tid, _)| *tid == child).filter(|_| !is_alive);
        let death = death.and_then(|index| self.births.deaths.remove(index));
        if is_alive || death.is_some() {
            self.adopt(child, parent_tid, flags.unwrap_or_else(|| flags_by_appearance(child)), flags.is_some());
        }
        if let Some((_, status)) = death {
            self.on_death(child, status);
        }
    }

    fn adopt(&mut self, child: Pid, parent_tid: Pid, flags: i32, flags_are_sure: bool) {
        let parent_task = self.tasks.get(&parent_tid);
        let parent = parent_task.map_or(parent_tid, |task| task.process);
        let dir = Dir::of(child);
        // A thread is in its process's namespace. A vfork child is about to exec, and is looked at then.
        let is_plain = flags & libc::CLONE_VM != 0
            && flags & (libc::CLONE_THREAD | libc::CLONE_VFORK) != 0
            && flags & libc::CLONE_NEWPID == 0
            && parent_task.is_some_and(|task| task.inner_tid == parent_tid);
        let status = (!is_plain).then(|| dir.status().ok()).flatten().unwrap_or_default();
        let inner_tid = status.inner_pid().unwrap_or(child);
        let parents_mailbox = self.processes.get(&parent).and_then(|it| it.mailbox).filter(|_| flags_are_sure);
        let mode = Mode::Newborn(match (flags & (VFORK | libc::CLONE_SETTLS), parents_mailbox) {
            (libc::CLONE_VM, Some(mailbox)) => Kinship::Guest(mailbox),
            (VFORK, Some(mailbox)) => Kinship::Borrower(mailbox),
            _ if flags & libc::CLONE_VM == 0 => Kinship::Forked(Fork {
                filters: status.own_seccomp_filters(),
                has_parents_storage: flags & libc::CLONE_SETTLS == 0,
            }),
            _ => Kinship::Plain,
        });
        if flags & libc::CLONE_THREAD != 0 {
            self.add_task(child, Task { process: parent, inner_tid, mode });
            self.observer.observe(parent, Event::ThreadStarted { tid: child, inner_tid });
        } else {
            let (inner_pid, shares_memory, stamp) = (inner_tid, flags & libc::CLONE_VM != 0, self.next_stamp());
            let process = self.add_task(child, Task { process: child, inner_tid: inner_pid, mode });
            (process.stamp, process.mailbox) = (stamp, parents_mailbox.filter(|_| !shares_memory));
            process.inner_pid = (inner_pid != child).then_some(inner_pid);
            let birth = Birth {
                parent,
                parent_tid,
                inner_pid,
                shares_memory,
                stamp,
                cwd: (!is_plain).then(|| dir.link("cwd")),
            };
            self.observer.observe(child, Event::Born(birth));
            self.newest = Some(child);
            if self.unhooked.contains(parent) && !shares_memory {
                self.await_hooks(child);
            }
            self.part_with(child, true);
        }
    }

    /// Gives a forked child its own stamp. Returns whether this is the thread's first stop.
    pub(super) fn greet_if_newborn(&mut self, tracee: &Tracee) -> bool {
        let Some(task) = self.tasks.get_mut(&tracee.tid()) else { return false };
        let Mode::Newborn(kinship) = task.mode else { return false };
        task.mode = Mode::Running;
        // A child that is not dumpable keeps its parent's stamp, sees that it is stale, and gives its pid.
        let _ = match (kinship, self.processes.get(&tracee.tid())) {
            (Kinship::Borrower(mailbox), _) => safeguards::note_borrower(tracee, mailbox, task.inner_tid),
            (Kinship::Guest(mailbox), _) => safeguards::note_guest(tracee, mailbox, task.inner_tid),
            (Kinship::Forked(fork), Some(&Process { mailbox: Some(mailbox), stamp, .. })) => {
                safeguards::greet_forked_child(
                    tracee,
                    mailbox,
                    handoff::stamp(stamp, task.inner_tid.as_raw() as u32),
                    fork,
                )
            }
            _ => Ok(()),
        };
        true
    }

    /// For a report from a thread that is not on the books.
    pub(super) fn on_stranger(&mut self, tid: Pid, report: Report) {
        self.births.held.remove(&tid);
        match report {
            Report::Died(status) => {
                self.births.deaths.truncate(REMEMBERED_DEATHS - 1);
                self.births.deaths.push_front((tid, status));
                self.report_end(tid, status);
            }
            Report::Trap(_) | Report::Group(_) => drop(self.births.held.insert(tid, (report, Instant::now()))),
            Report::Exiting(stop) | Report::Syscall(stop) => stop.resume(Resume::Run),
            Report::Signal(stop)
                if Some(tid) == self.root && is_stop_signal(stop.signal()) && stop.sender().is_err() =>
            {
                self.report_root_stop(tid, stop.signal());
            }
            // A child that we released has asked its parent, which is us, to trace it.
            Report::Signal(stop) => drop(stop.detach()),
            Report::Spawned(stop) | Report::Exec(stop) => drop(stop.detach()),
        }
    }
}
