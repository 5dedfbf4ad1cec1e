//! Whether one thread may be interrupted for a sample just now.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::backoff::Backoff;
use super::copy::StackCopy;
use crate::arch::Registers;
use crate::proc::failure::OrLog;
use crate::proc::{Dir, ThreadFiles};
use crate::ptrace::restart::Hazard;
use crate::ptrace::restart::sleeps::SleepTracker;
use crate::ptrace::tracee::Tracee;

/// A copy takes longer than this only if the stack must be read word by word.
const SLOW_COPY: Duration = Duration::from_micros(500);
/// After a slow copy, the thread is left to run for this many times as long.
const SLOW_COPY_PAUSE_FACTOR: u32 = 10;

pub struct SampledThread {
    pub files: ThreadFiles,
    /// An interrupt would be of no use, or could do harm. That holds until the thread ends or execs.
    is_excluded: bool,
    not_before: Option<Instant>,
    /// How many timeslices the thread had had when it was last known to be off its CPU.
    timeslices: Option<u64>,
    /// The thread has been resumed from a sample, and has yet to be seen to have had a CPU.
    is_resuming: bool,
    /// The thread was last seen asleep in a call with [`Hazard::OnWaking`].
    may_be_waking: bool,
    backoff: Backoff,
    is_interrupted: bool,
    cpu_at_copy: Duration,
}

impl SampledThread {
    /// A call cannot be finished for a thread whose memory is closed to us.
    pub fn new(tid: Pid) -> Self {
        let mut thread = Self {
            files: ThreadFiles::new(tid),
            is_excluded: false,
            not_before: None,
            timeslices: None,
            is_resuming: false,
            may_be_waking: false,
            backoff: Backoff::default(),
            is_interrupted: false,
            cpu_at_copy: Duration::ZERO,
        };
        if Dir::of(tid).open("mem", libc::O_RDONLY).is_err() {
            thread.exclude(tid, "its memory cannot be read");
        }
        thread
    }

    fn exclude(&mut self, tid: Pid, reason: &str) {
        log::debug!("pid {tid}: not sampled: {reason}");
        self.is_excluded = true;
    }

    /// Looks at the thread in `/proc`. If this returns true, the caller must interrupt it at once.
    pub fn prepare_interrupt(&mut self, tid: Pid, sleeps: &mut SleepTracker) -> bool {
        self.is_interrupted = false;
        if self.is_excluded || self.not_before.is_some_and(|time| Instant::now() < time) {
            return false;
        }
        let timeslices = self.files.schedstat().map(|totals| totals.timeslices);
        if timeslices.is_some() && timeslices == self.timeslices {
            return false;
        }
        self.is_resuming = false;
        let status = self.files.status().or_log(tid, "read its status").unwrap_or_default();
        if status.state() == Some('S') {
            self.timeslices = timeslices;
            sleeps.note_sleep(tid, &status);
            match Hazard::of_blocked(tid, status.has_own_seccomp_filter()) {
                Some(Hazard::NotRestartable) => self.exclude(tid, "it makes a call that cannot be restarted"),
                hazard => self.may_be_waking = hazard.is_some(),
            }
            return false;
        }
        // An interrupt would cut a core dump short. And the thread would take a signal that has woken another.
        let is_busy = status.number("CoreDumping") == Some(1) || status.can_take_shared_signal();
        if status.state() != Some('R') || is_busy || std::mem::take(&mut self.may_be_waking) {
            return false;
        }
        self.backoff.note_interrupt(status.sleep_count());
        self.is_interrupted = true;
        true
    }

    /// At a trap: whether that is for a sample.
    pub fn take_interrupt(&mut self) -> bool {
        std::mem::take(&mut self.is_interrupted)
    }

    /// Whether the stopped thread has had this much CPU time since its last copy.
    pub fn has_run_for(&self, time: Duration) -> bool {
        !self.is_excluded && self.files.schedstat().is_some_and(|totals| totals.cpu >= self.cpu_at_copy + time)
    }

    /// Whether the thread has yet to get from a sample's stop back to its program.
    pub fn is_resuming(&self) -> bool {
        self.is_resuming && self.files.schedstat().is_some_and(|totals| Some(totals.timeslices) == self.timeslices)
    }

    /// `registers` are the program's own.
    pub fn copy(&mut self, tracee: &Tracee, pid: Pid, registers: &Registers) -> StackCopy {
        let (tid, began) = (tracee.tid(), Instant::now());
        let totals = self.files.schedstat();
        let copy = StackCopy::read(tracee, pid, registers, totals);
        (self.timeslices, self.is_resuming) = (totals.map(|totals| totals.timeslices), true);
        self.cpu_at_copy = copy.cpu_time.unwrap_or_default();

        let took = began.elapsed();
        let for_slow_copy = if took > SLOW_COPY { took * SLOW_COPY_PAUSE_FACTOR } else { Duration::ZERO };
        self.not_before = Some(began + for_slow_copy.max(self.backoff.pause(registers)));
        if copy.registers.is_none() || copy.bytes.is_empty() {
            self.exclude(tid, "its stack cannot be unwound");
        } else if tracee.dispatches_syscalls() {
            self.exclude(tid, "it uses syscall user dispatch");
        } else if tracee.current_syscall(registers).is_some_and(|call| Hazard::is_unrestartable(tid, &call)) {
            self.exclude(tid, "it makes a call that cannot be restarted");
        }
        copy
    }
}
