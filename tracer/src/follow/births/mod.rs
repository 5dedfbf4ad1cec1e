//! New threads and processes.
//!
//! The parent's report of a fork and the child's first stop come in either order. A child that comes first is
//! *unclaimed*, and stays stopped until the report, so that it is known before it runs. A parent that is killed in
//! mid-fork never reports.

pub mod parent_first;

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use self::parent_first::ParentFirst;
use super::event::{Birth, Event, Observer};
use super::tracees::{BorrowedMemory, Process, State, Thread, Tracees, identity};
use crate::arch::{CLONE_FLAGS_ARGUMENT, SYS_FORK, SYS_VFORK, cpu_ticks};
use crate::inject::child::{self, Fork, Inheritance};
use crate::proc::failure::OrLog;
use crate::proc::{self, Dir, Status};
use crate::ptrace::stop::{OWN_TRACEES, WaitStatus};
use crate::ptrace::tracee::Tracee;

/// After this long, an unclaimed child is added without its parent's report.
const CLAIM_TIMEOUT: Duration = Duration::from_millis(100);
const VFORK: i32 = libc::CLONE_VM | libc::CLONE_VFORK;
const REMEMBERED_DEATHS: usize = 256;

/// Who made a child, and how.
#[derive(Clone, Copy)]
pub struct Origin {
    parent_tid: Pid,
    /// The flags of the `clone`.
    flags: i32,
    /// False if the flags were guessed from `/proc`.
    flags_are_known: bool,
}

impl Origin {
    /// For a child that its parent has reported.
    pub fn reported(child: Pid, parent_tid: Pid, flags: Option<i32>) -> Self {
        Self { parent_tid, flags: flags.unwrap_or_else(|| guess_flags(child)), flags_are_known: flags.is_some() }
    }

    /// For a child whose parent's report has not come.
    pub fn from_proc(child: Pid, root: Option<Pid>) -> Self {
        let (status, flags) = (Dir::of(child).status_or_empty(), guess_flags(child));
        let parent = status.pid_field(if flags & libc::CLONE_THREAD != 0 { "Tgid" } else { "PPid" });
        Self { parent_tid: parent.or(root).unwrap_or(child), flags, flags_are_known: false }
    }

    pub fn shares_memory(self) -> bool {
        self.has(libc::CLONE_VM)
    }

    fn has(self, any_of: i32) -> bool {
        self.flags & any_of != 0
    }

    /// `status` is the child's.
    fn inheritance(self, parents_mailbox: Option<u64>, status: &Status) -> Inheritance {
        match (self.flags & (VFORK | libc::CLONE_SETTLS), parents_mailbox) {
            (libc::CLONE_VM, Some(mailbox)) => Inheritance::SharedTls { mailbox },
            (VFORK, Some(mailbox)) => Inheritance::SharedMemory { mailbox },
            _ if !self.shares_memory() => Inheritance::Copy(Fork {
                filters: status.own_seccomp_filters(),
                has_parents_tls: !self.has(libc::CLONE_SETTLS),
            }),
            _ => Inheritance::Nothing,
        }
    }
}

/// What has become of a child by the time its parent reports it.
pub enum Fate {
    Alive,
    Died(ExitStatus),
}

#[derive(Default)]
pub struct Births {
    /// The first stop of each unclaimed child, and when it came.
    unclaimed: FxHashMap<Pid, (WaitStatus, Instant)>,
    /// Deaths of unknown threads, latest first. Any of them may be a child whose parent has yet to report it.
    deaths: VecDeque<(Pid, ExitStatus)>,
    /// A process that has just been born, and will most likely be the next to stop.
    newest: Option<Pid>,
    pub parent_first: ParentFirst,
}

impl Births {
    pub fn hold_unclaimed(&mut self, child: Pid, first_stop: WaitStatus) {
        self.unclaimed.insert(child, (first_stop, Instant::now()));
    }

    pub fn take_unclaimed(&mut self, child: Pid) -> Option<WaitStatus> {
        self.unclaimed.remove(&child).map(|(first_stop, _)| first_stop)
    }

    pub fn has_unclaimed(&self) -> bool {
        !self.unclaimed.is_empty()
    }

    pub fn overdue_unclaimed(&self) -> Vec<Pid> {
        let overdue = self.unclaimed.iter().filter(|(_, (_, since))| since.elapsed() > CLAIM_TIMEOUT);
        overdue.map(|(&child, _)| child).collect()
    }

    pub fn remember_death(&mut self, tid: Pid, status: ExitStatus) {
        self.deaths.truncate(REMEMBERED_DEATHS - 1);
        self.deaths.push_front((tid, status));
    }

    /// `None` if the child is not our tracee, and no death of it is remembered.
    pub fn fate_of(&mut self, child: Pid) -> Option<Fate> {
        if self.unclaimed.contains_key(&child) || is_waitable(child) {
            return Some(Fate::Alive);
        }
        let index = self.deaths.iter().position(|(tid, _)| *tid == child)?;
        self.deaths.remove(index).map(|(_, status)| Fate::Died(status))
    }

    /// Enters a child in the table and reports it. Returns the parent process if the child is a process, not a thread.
    pub fn add(
        &mut self,
        child: Pid,
        origin: Origin,
        tracees: &mut Tracees,
        observer: &mut impl Observer,
    ) -> Option<Pid> {
        let (parent_tid, shares_memory) = (origin.parent_tid, origin.shares_memory());
        let parent_thread = tracees.thread(parent_tid);
        let parent = parent_thread.map_or(parent_tid, |thread| thread.process);
        let dir = Dir::of(child);
        // A thread is in its process's PID namespace. A vfork child is about to exec, and `/proc` is read then.
        let skips_proc = shares_memory
            && origin.has(libc::CLONE_THREAD | libc::CLONE_VFORK)
            && !origin.has(libc::CLONE_NEWPID)
            && parent_thread.is_some_and(|thread| thread.inner_tid == parent_tid);
        let status = if skips_proc { Status::default() } else { dir.status_or_empty() };
        let inner_tid = status.inner_pid().unwrap_or(child);
        let parents_mailbox = tracees.process(parent).and_then(|process| process.mailbox);
        let parents_mailbox = parents_mailbox.filter(|_| origin.flags_are_known);
        let state = State::Newborn(origin.inheritance(parents_mailbox, &status));
        if origin.has(libc::CLONE_THREAD) {
            tracees.add_thread(child, Thread { process: parent, inner_tid, state });
            observer.observe(parent, Event::ThreadStarted { tid: child, inner_tid, creator: Some(parent_tid) });
            return None;
        }
        let serial = tracees.next_serial();
        let process = tracees.add_thread(child, Thread { process: child, inner_tid, state });
        process.serial = serial;
        process.mailbox = parents_mailbox.filter(|_| !shares_memory);
        let borrowed = parents_mailbox.filter(|_| shares_memory);
        process.borrowed_memory = borrowed.map(|mailbox| BorrowedMemory { parent, mailbox, since_ticks: cpu_ticks() });
        process.inner_pid = (inner_tid != child).then_some(inner_tid);
        let cwd = (!skips_proc).then(|| dir.link("cwd"));
        let pid_namespace = process.inner_pid.and_then(|_| proc::pid_namespace(&dir));
        let birth = Birth { parent, parent_tid, inner_pid: inner_tid, pid_namespace, shares_memory, serial, cwd };
        observer.observe(child, Event::Born(birth));
        self.newest = Some(child);
        Some(parent)
    }

    /// The newest process, once it is past its first stop and if it has yet to exec.
    pub fn take_newest_if_running(&mut self, tracees: &Tracees) -> Option<Pid> {
        self.newest.take_if(|pid| tracees.thread(*pid).is_some_and(|thread| thread.state.is_running()))
    }

    pub fn note_exec(&mut self, pid: Pid) {
        if self.newest == Some(pid) {
            self.newest = None;
        }
    }
}

/// Updates the payload in a new child. Returns whether this is the thread's first stop.
pub fn init_if_newborn(tracee: &Tracee, tracees: &mut Tracees) -> bool {
    let tid = tracee.tid();
    let Some(thread) = tracees.thread_mut(tid) else { return false };
    let State::Newborn(inheritance) = thread.state else { return false };
    thread.state = State::Running;
    let inner_tid = thread.inner_tid;
    let result = match (inheritance, tracees.process(tid)) {
        (Inheritance::SharedMemory { mailbox }, _) => child::init_sharing_memory(tracee, mailbox, inner_tid),
        (Inheritance::SharedTls { mailbox }, _) => child::init_sharing_tls(tracee, mailbox, inner_tid),
        (Inheritance::Copy(fork), Some(&Process { mailbox: Some(mailbox), serial, .. })) => {
            child::init_forked(tracee, mailbox, identity(serial, inner_tid), fork)
        }
        _ => Ok(()),
    };
    // A child that is not dumpable keeps its parent's identity. Its payload sees that this is stale, and gives its pid.
    result.or_log(tid, "update the payload in a new child");
    true
}

/// A thread that was killed in mid-fork skips the fork's event, but at its exit stop it still has the fork's result.
/// Returns that child and its flags.
pub fn child_of_exiting(tracee: &Tracee, tracees: &Tracees) -> Option<(Pid, i32)> {
    let sees_our_pids = tracees.thread(tracee.tid()).is_some_and(|thread| thread.inner_tid == tracee.tid());
    let flags = clone_flags(tracee).filter(|_| sees_our_pids)?;
    let child = tracee.registers().or_log(tracee.tid(), "read its registers")?.result() as i32;
    (child > 0).then_some((Pid::from_raw(child), flags))
}

/// `None` if the thread is not in a fork. A child starts with its parent's registers, so either side will do.
pub fn clone_flags(tracee: &Tracee) -> Option<i32> {
    let registers = tracee.registers().or_log(tracee.tid(), "read its registers")?;
    match registers.syscall()? {
        libc::SYS_clone => Some(registers.argument(CLONE_FLAGS_ARGUMENT) as i32),
        libc::SYS_clone3 => {
            let [flags] = tracee.read_words(registers.argument(0)).or_log(tracee.tid(), "read its clone3 flags")?;
            Some(flags as i32)
        }
        SYS_VFORK => Some(VFORK),
        SYS_FORK => Some(0),
        _ => None,
    }
}

/// For when the flags cannot be read. A forked child's payload then gets no identity, but is still known by its pid.
fn guess_flags(child: Pid) -> i32 {
    let is_thread = Dir::of(child).status().is_ok_and(|status| status.field("Tgid") != status.field("Pid"));
    if is_thread { libc::CLONE_THREAD } else { 0 }
}

fn is_waitable(tid: Pid) -> bool {
    let flags = WaitPidFlag::from_bits_retain(OWN_TRACEES | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
    waitid(Id::Pid(tid), flags) != Err(Errno::ECHILD)
}
