//! When an interrupted call began. The kernel does not say, and without that its timeout would start again.
//!
//! The payload notes the start of the calls that it times. For the others there is the time since the thread was seen
//! asleep, if it has not woken since.

use std::mem::offset_of;
use std::time::Duration;

use forkline_payload::cpu_ticks;
use forkline_payload::handoff::{Mailbox, ThreadNotes};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use super::plan::Times;
use crate::Pid;
use crate::arch::Registers;
use crate::proc::{Dir, Status};
use crate::stop::Tracee;

/// Looks come less and less often while no thread has moved.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(25);
const LONGEST_INTERVAL: Duration = Duration::from_millis(200);
const THREADS_PER_LOOK: usize = 4;
/// libc's frames lie between a stand-in and its system call. A signal's frame would take more than this.
const LIBC_FRAME_BYTES: u64 = 1024;
/// The scheduler's clocks leave out the time that a hypervisor takes, and so drift.
const SCHEDULER_CLOCK_LIFETIME: Duration = Duration::from_millis(100);

/// The monotonic clock, which unlike an `Instant` means the same to a later tracer.
pub(super) fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from)
}

#[derive(Clone, Copy)]
struct Sleep {
    since: Duration,
    /// How many times the thread had gone to sleep.
    count: u64,
}

pub(crate) struct Sleeps {
    seen: FxHashMap<Pid, Sleep>,
    unvisited: Vec<Pid>,
    last_look: Duration,
    interval: Duration,
    /// The CPU's counter and the clock at one moment.
    origin: (u64, Duration),
    /// For each CPU, what its scheduler's clock and ours read at one moment.
    scheduler_clocks: FxHashMap<usize, (Duration, Duration)>,
}

impl Default for Sleeps {
    fn default() -> Self {
        let (seen, unvisited, scheduler_clocks) = Default::default();
        Self {
            seen,
            unvisited,
            last_look: now(),
            interval: SHORTEST_INTERVAL,
            origin: (cpu_ticks(), now()),
            scheduler_clocks,
        }
    }
}

impl Sleeps {
    pub fn time_to_look(&self) -> Duration {
        (self.last_look + self.interval).saturating_sub(now())
    }

    /// For when a thread is known to have run.
    pub fn look_soon(&mut self) {
        self.interval = SHORTEST_INTERVAL;
    }

    /// Looks at a few of the threads, so that the cost is the same for any tree.
    pub fn look_if_due<T>(&mut self, threads: &FxHashMap<Pid, T>) {
        if !self.time_to_look().is_zero() {
            return;
        }
        (self.last_look, self.interval) = (now(), LONGEST_INTERVAL.min(2 * self.interval));
        if self.unvisited.is_empty() {
            self.seen.retain(|tid, _| threads.contains_key(tid));
            self.unvisited.extend(threads.keys());
        }
        for tid in self.unvisited.split_off(self.unvisited.len().saturating_sub(THREADS_PER_LOOK)) {
            let status = Dir::of(tid).status().unwrap_or_default();
            let has_woken = self.seen.get(&tid).is_some_and(|sleep| Some(sleep.count) != status.sleep_count());
            if has_woken || status.state() == Some('R') {
                self.look_soon();
            }
            self.look_at(tid, &status);
        }
    }

    /// Returns the sleep if it is new to us.
    fn look_at(&mut self, tid: Pid, status: &Status) -> Option<&mut Sleep> {
        let count = status.sleep_count().filter(|_| status.state() == Some('S'))?;
        let is_new = self.seen.get(&tid).is_none_or(|sleep| sleep.count != count);
        is_new.then(|| self.seen.entry(tid).insert_entry(Sleep { since: now(), count }).into_mut())
    }

    /// For a thread that may have slept for long before we came. Its `status` was read before this call.
    pub fn look_back(&mut self, tid: Pid, status: &Status) {
        let last_ran = (status.state() == Some('S')).then(|| self.last_ran(&Dir::of(tid))).flatten();
        if let Some((sleep, last_ran)) = self.look_at(tid, status).zip(last_ran) {
            sleep.since = sleep.since.min(last_ran);
        }
    }

    fn last_ran(&mut self, thread: &Dir) -> Option<Duration> {
        let cpu = thread.process().and_then(|process| process.stat()).ok()?.processor? as usize;
        let its = thread.last_scheduled()?;
        let known =
            self.scheduler_clocks.get(&cpu).filter(|(_, ours)| now() - *ours < SCHEDULER_CLOCK_LIFETIME).copied();
        let (schedulers, ours) = known.or_else(|| read_scheduler_clock(cpu))?;
        self.scheduler_clocks.insert(cpu, (schedulers, ours));
        (ours + its).checked_sub(schedulers)
    }

    /// For a thread at the first stop since its call was interrupted.
    pub(super) fn times(&self, tracee: &Tracee, own: &Registers, status: &Status, mailbox: Option<u64>) -> Times {
        // The stop itself counts as a sleep.
        let sleep = self.seen.get(&tracee.tid()).filter(|sleep| Some(sleep.count + 1) == status.sleep_count());
        let progressed = sleep.map_or_else(now, |sleep| sleep.since);
        let noted = mailbox.and_then(|mailbox| self.noted_start(tracee, own, mailbox));
        Times { began: noted.map_or(progressed, |noted| noted.min(progressed)), progressed }
    }

    fn noted_start(&self, tracee: &Tracee, own: &Registers, mailbox: u64) -> Option<Duration> {
        let [offset] =
            tracee.read_words(mailbox + offset_of!(Mailbox, thread_notes) as u64).ok().filter(|it| *it != [0])?;
        const { assert!(offset_of!(ThreadNotes, syscall_began) == offset_of!(ThreadNotes, called_at) + 8) };
        let address = own.thread_storage().wrapping_add(offset).wrapping_add(offset_of!(ThreadNotes, called_at) as u64);
        let [called_at, began] = tracee.read_words(address).ok()?;
        let (ticks, time) = (cpu_ticks(), now());
        let is_this_call = began != 0 && called_at.wrapping_sub(own.stack_pointer()) < LIBC_FRAME_BYTES;
        let share = began.checked_sub(self.origin.0).filter(|_| is_this_call)? as f64
            / ticks.checked_sub(self.origin.0)? as f64;
        (share <= 1.0).then(|| self.origin.1 + (time - self.origin.1).mul_f64(share))
    }
}

/// Each CPU has its own, and shows it only as the time when a thread last ran there. So this thread goes and runs there.
fn read_scheduler_clock(cpu: usize) -> Option<(Duration, Duration)> {
    let this_thread = Pid::from_raw(0);
    let (usual, mut only) = (sched_getaffinity(this_thread).ok()?, CpuSet::new());
    only.set(cpu).and_then(|()| sched_setaffinity(this_thread, &only)).ok()?;
    // Asking for its CPU time brings that up to date.
    let reading =
        ClockId::CLOCK_THREAD_CPUTIME_ID.now().ok().and_then(|_| Some((Dir::own_thread().last_scheduled()?, now())));
    sched_setaffinity(this_thread, &usual).ok().and(reading)
}
