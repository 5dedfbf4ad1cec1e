//! The table of traced threads and processes.

use std::ops::Index;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use forkline_payload::abi;
use nix::errno::Errno;
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use super::event::ReleaseReason;
use super::requests::ThreadRef;
use super::root::RootState;
use super::setuid::SetuidReexec;
use super::wait::queue::WaitQueue;
use crate::inject::attach::DlopenInjection;
use crate::inject::child::Inheritance;
use crate::inject::exec::memfd_injection::MemfdInjection;
use crate::proc::{self, Dir};
use crate::ptrace::stop::WaitStatus;

pub struct Thread {
    pub process: Pid,
    /// The thread's id in its own PID namespace.
    pub inner_tid: Pid,
    pub state: State,
}

pub enum State {
    /// The parent has reported the thread, and its first stop is yet to come.
    Newborn(Inheritance),
    Running,
    MemfdInjection(Box<MemfdInjection>),
    DlopenInjection(Box<DlopenInjection>),
    SetuidReexec(SetuidReexec),
    /// The thread is past its exit stop.
    Exited,
}

impl State {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    pub fn has_exited(&self) -> bool {
        matches!(self, Self::Exited)
    }

    /// Whether the thread is half patched, and stops at each system call until that is over.
    pub fn is_stepping(&self) -> bool {
        matches!(self, Self::MemfdInjection(_) | Self::DlopenInjection(_) | Self::SetuidReexec(_))
    }
}

#[derive(Default)]
pub struct Process {
    threads: FxHashSet<Pid>,
    /// Tells this run of this program from every other. A fork and an exec each give a new number.
    pub serial: u32,
    /// The pid in the process's own PID namespace, if that is not ours. An exec does not update it.
    pub inner_pid: Option<Pid>,
    /// The address of the payload's mailbox.
    pub mailbox: Option<u64>,
    /// Set while the process runs in the memory of a parent that has the payload, as after `vfork`.
    pub borrowed_memory: Option<BorrowedMemory>,
    /// How often its program has stopped to report a failed exec.
    pub exec_notifications: u32,
    /// When the payload was injected at an exec. For a moment after that, the loader needs the tracer's files.
    pub injected_at: Option<Instant>,
    pub detaching: Option<Detaching>,
    /// A signal that was to kill the process, if one has been held back.
    pub held_fatal_signal: Option<i32>,
}

impl Process {
    pub fn threads(&self) -> &FxHashSet<Pid> {
        &self.threads
    }

    pub fn has_ended_without_leader(&self) -> bool {
        self.threads.is_empty() && self.detaching.is_none()
    }

    /// Has each thread detached at its next stop. If that was decided already, the first reason stays.
    pub fn begin_detaching(&mut self, reason: Option<ReleaseReason>) -> &mut Detaching {
        self.detaching.get_or_insert_with(|| Detaching { reason, waiters: Vec::new(), has_begun: false })
    }
}

#[derive(Clone, Copy)]
pub struct BorrowedMemory {
    pub parent: Pid,
    /// The address of the parent's mailbox.
    pub mailbox: u64,
    /// The CPU's counter at the child's birth.
    pub since_ticks: u64,
}

pub struct Detaching {
    /// `None` if the tracer is about to end anyway. Then the detach is not reported.
    pub reason: Option<ReleaseReason>,
    /// Dropping these tells the requesters that the detach is complete.
    pub waiters: Vec<Sender<()>>,
    /// Whether some thread has reached a stop at which it could be detached.
    pub has_begun: bool,
}

/// The word by which a process's payload announces itself.
pub fn identity(serial: u32, inner_pid: Pid) -> u64 {
    abi::pack_identity(serial, inner_pid.as_raw() as u32)
}

pub struct Tracees {
    threads: FxHashMap<Pid, Thread>,
    processes: FxHashMap<Pid, Process>,
    last_serial: u32,
    wait_queue: WaitQueue,
    pub root: RootState,
}

impl Tracees {
    pub fn new(root: Option<Pid>) -> Self {
        Self {
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            last_serial: 0,
            wait_queue: WaitQueue::default(),
            root: RootState::new(root),
        }
    }

    pub fn threads(&self) -> &FxHashMap<Pid, Thread> {
        &self.threads
    }

    pub fn has_thread(&self, tid: Pid) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn thread(&self, tid: Pid) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    pub fn thread_mut(&mut self, tid: Pid) -> Option<&mut Thread> {
        self.threads.get_mut(&tid)
    }

    pub fn processes(&self) -> &FxHashMap<Pid, Process> {
        &self.processes
    }

    pub fn process(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn process_mut(&mut self, pid: Pid) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    /// Whether every other thread of this thread's process is past its exit stop.
    pub fn is_last_live_thread(&self, tid: Pid) -> bool {
        let threads = &self.processes[&self[tid].process].threads;
        threads.iter().all(|&other| other == tid || self[other].state.has_exited())
    }

    pub fn mailbox_of(&self, tid: Pid) -> Option<u64> {
        self.process(self.thread(tid)?.process)?.mailbox
    }

    /// The process that has this thread.
    pub fn find_process(&self, thread: ThreadRef) -> Option<Pid> {
        let thread = match thread {
            ThreadRef::Tid(tid) => self.thread(tid),
            ThreadRef::InNamespace { tid, namespace } => self.threads.values().find(|thread| {
                let is_there = || proc::pid_namespace(&Dir::of(thread.process)).is_none_or(|found| found == namespace);
                thread.inner_tid == tid && (namespace == 0 || is_there())
            }),
        };
        thread.map(|thread| thread.process)
    }

    /// Adds the thread's process too if that is new, and returns it.
    pub fn add_thread(&mut self, tid: Pid, thread: Thread) -> &mut Process {
        let process = self.processes.entry(thread.process).or_default();
        process.threads.insert(tid);
        self.wait_queue.expect(tid);
        self.threads.insert(tid, thread);
        process
    }

    /// Returns the thread's process, which stays in the table.
    pub fn remove_thread(&mut self, tid: Pid) -> Option<Pid> {
        let pid = self.threads.remove(&tid)?.process;
        self.processes.get_mut(&pid)?.threads.remove(&tid);
        Some(pid)
    }

    /// Removes every thread of a process, and returns their ids. The process stays in the table.
    pub fn remove_threads_of(&mut self, pid: Pid) -> FxHashSet<Pid> {
        let tids = self.process_mut(pid).map(|process| std::mem::take(&mut process.threads)).unwrap_or_default();
        for tid in &tids {
            self.threads.remove(tid);
        }
        tids
    }

    /// Removes a process, but none of its threads.
    pub fn remove_process(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// Never 0.
    pub fn next_serial(&mut self) -> u32 {
        self.last_serial = self.last_serial.wrapping_add(1).max(1);
        self.last_serial
    }

    /// See [`WaitQueue::collect`].
    pub fn collect_statuses(&mut self, batch: &mut Vec<(Pid, WaitStatus)>) -> Result<(), Errno> {
        self.wait_queue.collect(self.threads.keys().copied(), batch)
    }

    /// See [`WaitQueue::expect`].
    pub fn expect_status(&mut self, tid: Pid) {
        self.wait_queue.expect(tid);
    }

    /// See [`WaitQueue::time_to_sweep`].
    pub fn time_to_sweep(&self) -> Option<Duration> {
        self.wait_queue.time_to_sweep()
    }
}

/// For a thread that is known to be in the table.
impl Index<Pid> for Tracees {
    type Output = Thread;

    fn index(&self, tid: Pid) -> &Thread {
        &self.threads[&tid]
    }
}
