//! When an interrupted call began. The kernel does not say, and without that its timeout would start again.
//!
//! The payload records the start of the calls that it times. For other calls, the tracer samples threads' states, and
//! uses the time when it first saw the thread in its current sleep.

use std::mem::offset_of;
use std::time::Duration;

use forkline_payload::abi::{Mailbox, ThreadNotes};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::arch::{Registers, cpu_ticks};
use crate::proc::failure::OrLog;
use crate::proc::{Dir, Status};
use crate::ptrace::tracee::Tracee;

/// Samples come less and less often while no thread has run.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(25);
const LONGEST_INTERVAL: Duration = Duration::from_millis(200);
const THREADS_PER_SAMPLE: usize = 4;
/// libc's frames lie between the payload's hook and the system call. A signal's frame would take more than this.
const LIBC_FRAME_BYTES: u64 = 1024;
/// The scheduler's clocks leave out the time that a hypervisor takes, and so drift.
const SCHEDULER_CLOCK_LIFETIME: Duration = Duration::from_millis(100);

/// The monotonic clock, which unlike an `Instant` means the same to a later tracer.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from)
}

/// Times on the monotonic clock. Neither is earlier than the truth, so no timeout comes early.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub began: Duration,
    /// When the call last transferred something, or else began.
    pub progressed: Duration,
}

#[derive(Clone, Copy)]
struct Sleep {
    since: Duration,
    /// How many times the thread had gone to sleep.
    count: u64,
}

/// Since when each thread is known to have been asleep.
pub struct SleepTracker {
    seen: FxHashMap<Pid, Sleep>,
    unvisited: Vec<Pid>,
    last_sample: Duration,
    interval: Duration,
    /// The CPU's counter and the clock at one moment.
    origin: (u64, Duration),
    /// For each CPU, its scheduler's clock and the monotonic clock at one moment.
    scheduler_clocks: FxHashMap<usize, (Duration, Duration)>,
}

impl Default for SleepTracker {
    fn default() -> Self {
        Self {
            seen: FxHashMap::default(),
            unvisited: Vec::new(),
            last_sample: now(),
            interval: SHORTEST_INTERVAL,
            origin: (cpu_ticks(), now()),
            scheduler_clocks: FxHashMap::default(),
        }
    }
}

impl SleepTracker {
    pub fn time_to_sample(&self) -> Duration {
        (self.last_sample + self.interval).saturating_sub(now())
    }

    /// Shortens the interval, because a thread is known to have run.
    pub fn sample_soon(&mut self) {
        self.interval = SHORTEST_INTERVAL;
    }

    /// Samples only a few of the threads, so that the cost is the same for any tree.
    pub fn sample_if_due<T>(&mut self, threads: &FxHashMap<Pid, T>) {
        if !self.time_to_sample().is_zero() {
            return;
        }
        (self.last_sample, self.interval) = (now(), LONGEST_INTERVAL.min(2 * self.interval));
        if self.unvisited.is_empty() {
            self.seen.retain(|tid, _| threads.contains_key(tid));
            self.unvisited.extend(threads.keys());
        }
        for tid in self.unvisited.split_off(self.unvisited.len().saturating_sub(THREADS_PER_SAMPLE)) {
            let status = Dir::of(tid).status_or_empty();
            let has_woken = self.seen.get(&tid).is_some_and(|sleep| Some(sleep.count) != status.sleep_count());
            if has_woken || status.state() == Some('R') {
                self.sample_soon();
            }
            self.record_sleep(tid, &status);
        }
    }

    /// For a thread that has just been seen to be asleep.
    pub fn note_sleep(&mut self, tid: Pid, status: &Status) {
        self.record_sleep(tid, status);
    }

    pub(super) fn forget(&mut self, tid: Pid) {
        self.seen.remove(&tid);
    }

    /// Returns the thread's sleep if this is the first sample of that sleep.
    fn record_sleep(&mut self, tid: Pid, status: &Status) -> Option<&mut Sleep> {
        let count = status.sleep_count().filter(|_| status.state() == Some('S'))?;
        let is_new = self.seen.get(&tid).is_none_or(|sleep| sleep.count != count);
        if !is_new {
            return None;
        }
        Some(self.seen.entry(tid).insert_entry(Sleep { since: now(), count }).into_mut())
    }

    /// For a thread that may have slept for long before the attach. `status` was read before this call.
    pub fn backdate_sleep(&mut self, tid: Pid, status: &Status) {
        let last_ran = if status.state() == Some('S') { self.last_ran(&Dir::of(tid)) } else { None };
        if let Some((sleep, last_ran)) = self.record_sleep(tid, status).zip(last_ran) {
            sleep.since = sleep.since.min(last_ran);
        }
    }

    fn last_ran(&mut self, thread: &Dir) -> Option<Duration> {
        let cpu = thread.process().and_then(|process| process.stat()).ok()?.processor? as usize;
        let last_scheduled = thread.last_scheduled()?;
        let known = self
            .scheduler_clocks
            .get(&cpu)
            .filter(|(_, monotonic_time)| now() - *monotonic_time < SCHEDULER_CLOCK_LIFETIME)
            .copied();
        let (scheduler_time, monotonic_time) = known.or_else(|| read_scheduler_clock(cpu))?;
        self.scheduler_clocks.insert(cpu, (scheduler_time, monotonic_time));
        (monotonic_time + last_scheduled).checked_sub(scheduler_time)
    }

    /// The times of the thread's call, at the first stop since the call was interrupted.
    pub(super) fn times(&self, tracee: &Tracee, original: &Registers, status: &Status, mailbox: Option<u64>) -> Times {
        // The stop itself counts as a sleep.
        let sleep = self.seen.get(&tracee.tid()).filter(|sleep| Some(sleep.count + 1) == status.sleep_count());
        let progressed = sleep.map_or_else(now, |sleep| sleep.since);
        let from_payload = mailbox.and_then(|mailbox| self.start_from_payload(tracee, original, mailbox));
        Times { began: from_payload.map_or(progressed, |from_payload| from_payload.min(progressed)), progressed }
    }

    fn start_from_payload(&self, tracee: &Tracee, original: &Registers, mailbox: u64) -> Option<Duration> {
        let [offset] =
            tracee.read_words(mailbox + offset_of!(Mailbox, thread_notes) as u64).ok().filter(|word| *word != [0])?;
        const { assert!(offset_of!(ThreadNotes, syscall_began) == offset_of!(ThreadNotes, called_at) + 8) };
        let address =
            original.thread_pointer().wrapping_add(offset).wrapping_add(offset_of!(ThreadNotes, called_at) as u64);
        let [called_at, began] = tracee.read_words(address).ok()?;
        let (ticks, time) = (cpu_ticks(), now());
        let is_this_call = began != 0 && called_at.wrapping_sub(original.stack_pointer()) < LIBC_FRAME_BYTES;
        if !is_this_call {
            return None;
        }
        // The counter's rate is unknown, so the start is interpolated between the origin and now.
        let (origin_ticks, origin_time) = self.origin;
        let share = began.checked_sub(origin_ticks)? as f64 / ticks.checked_sub(origin_ticks)? as f64;
        (share <= 1.0).then(|| origin_time + (time - origin_time).mul_f64(share))
    }
}

/// A CPU's scheduler clock shows only as the time when a thread last ran there, so this thread moves to that CPU.
fn read_scheduler_clock(cpu: usize) -> Option<(Duration, Duration)> {
    let this_thread = Pid::from_raw(0);
    let (usual, mut one_cpu) = (sched_getaffinity(this_thread).ok()?, CpuSet::new());
    let moved = one_cpu.set(cpu).and_then(|()| sched_setaffinity(this_thread, &one_cpu));
    moved.or_log(Pid::this(), "move the tracer to a tracee's CPU")?;
    // Asking for this thread's CPU time updates the time when it last ran.
    let reading =
        ClockId::CLOCK_THREAD_CPUTIME_ID.now().ok().and_then(|_| Some((Dir::own_thread().last_scheduled()?, now())));
    sched_setaffinity(this_thread, &usual).or_log(Pid::this(), "restore the tracer's CPU affinity")?;
    reading
}
