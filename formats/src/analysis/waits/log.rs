//! Everything that one original recording knows of its threads' waits, for a reader that goes back in time.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::calls::Calls;
use super::holders::Holders;
use super::sampled::{SampledWait, SampledWaits};
use super::threads::{ThreadId, Threads};
use super::wait::{Evidence, ThreadWait};
use crate::analysis::gpu::GpuLog;
use crate::model::{Hooks, ObjectKind, Outcome, Process, Status, Time, WaitObject};

/// A sample is dated after its thread has been read, so it may be of a call that has ended up to this long before.
pub(crate) const SAMPLE_DELAY_NS: u64 = 2_000_000;

pub(crate) struct WaitLog<'a> {
    pub threads: &'a Threads<'a>,
    pub gpu: GpuLog<'a>,
    pub(super) holders: Holders<'a>,
    pub(super) calls: Calls<'a>,
    sampled: SampledWaits,
    /// When each stretch that was captured ends.
    cuts: Vec<Time>,
}

impl<'a> WaitLog<'a> {
    pub fn open(threads: &'a Threads<'a>, window: RangeInclusive<Time>) -> io::Result<Self> {
        Self::with_gpu(threads, window, GpuLog::read(threads.recording, &threads.processes)?)
    }

    /// The same for a caller that has read what the GPUs did already.
    pub fn with_gpu(threads: &'a Threads<'a>, window: RangeInclusive<Time>, gpu: GpuLog<'a>) -> io::Result<Self> {
        let (holders, sampled) = (Holders::new(&threads.processes), SampledWaits::read(threads, &window)?);
        let cuts = threads.part().captured().map(|(_, end)| end).collect();
        Ok(Self { threads, gpu, holders, calls: Calls::new(threads, window), sampled, cuts })
    }

    /// Frees all but what it knows of GPUs.
    pub fn into_gpu(self) -> GpuLog<'a> {
        self.gpu
    }

    /// Moves the reader back to `time`, and returns how far back from there the waits are known.
    pub fn seek(&mut self, time: Time) -> io::Result<Time> {
        self.calls.seek(time)?;
        Ok(self.calls.frontier())
    }

    /// Whether the recording would show it if the process had waited.
    pub fn sees_waits_of(&self, process: &Process) -> bool {
        let is_hooked = process.program().is_some_and(|program| program.hooks == Hooks::Injected);
        let has_wait = |thread| self.on_host_before(thread, Time::MAX).is_some();
        (is_hooked && self.calls.has_any) || self.threads.main_thread(process).is_some_and(has_wait)
    }

    /// The thread's latest wait that began before `time`.
    pub fn before(&self, thread: ThreadId, time: Time) -> Option<ThreadWait> {
        let on_host = self.on_host_before(thread, time);
        // A wait for a GPU may sleep in libc.
        let is_later = |on_gpu: &ThreadWait| on_host.as_ref().is_none_or(|on_host| on_host.start < on_gpu.end);
        self.on_gpu_before(thread, time).filter(is_later).or(on_host)
    }

    fn on_gpu_before(&self, thread: ThreadId, time: Time) -> Option<ThreadWait> {
        let life = self.threads.life(thread);
        let wait = self.gpu.of(life.process)?.waits.before(life.thread.tid, time).next()?;
        (life.start..life.end).contains(&wait.start).then(|| ThreadWait::on_gpu(wait.start, wait.end))
    }

    fn on_host_before(&self, thread: ThreadId, time: Time) -> Option<ThreadWait> {
        let call = self.calls.before(thread, time).next();
        let is_after_call = |sampled: &&SampledWait| call.is_none_or(|call| sampled.start > call.end + SAMPLE_DELAY_NS);
        match (self.sampled.before(thread, time).last().filter(is_after_call), call) {
            (Some(sampled), _) => Some(self.unhooked(thread, sampled)),
            (None, Some(call)) => Some(self.completed(thread, call)),
            (None, None) => None,
        }
    }

    /// Its waits that began before `time`, the latest first.
    pub fn all_before(&self, thread: ThreadId, time: Time) -> impl Iterator<Item = ThreadWait> {
        std::iter::successors(self.before(thread, time), move |later| self.before(thread, later.start))
    }

    /// When a signal cut one of its last waits short, if that was not long before `time` and before its own end.
    pub fn cut_short_before(&self, thread: ThreadId, time: Time) -> Option<Time> {
        /// A thread's clean-up after a signal has at most this many waits, and takes at most this long.
        const CLEAN_UP_WAITS: usize = 256;
        const CLEAN_UP_NS: u64 = 2_000_000_000;
        let life = self.threads.life(thread);
        let earliest = life.end.saturating_sub(CLEAN_UP_NS);
        if life.process.end.is_none_or(|end| end.status == Status::Exited(0)) {
            return None;
        }
        let mut recent = self.calls.before(thread, time).take(CLEAN_UP_WAITS).take_while(|wait| wait.end > earliest);
        recent.find(|wait| self.is_cut_short(thread, wait)).map(|wait| wait.end)
    }

    /// The wait that the thread was in just before `time`.
    pub fn at(&self, thread: ThreadId, time: Time) -> Option<ThreadWait> {
        self.before(thread, time).filter(|wait| wait.end >= time)
    }

    /// The thread's latest stretch of running that began before `time`, as far as it is known.
    pub fn run_before(&self, thread: ThreadId, time: Time) -> Range<Time> {
        let life = self.threads.life(thread);
        let end = match self.at(thread, time) {
            Some(wait) => wait.start,
            None => self.calls.from(thread, time).next().map_or(life.end, |next| next.start),
        };
        self.before(thread, end.min(time)).map_or(life.start, |wait| wait.end).min(end)..end
    }

    /// What a sample found during the wait.
    pub fn sample_in(&self, thread: ThreadId, wait: &ThreadWait) -> Option<&SampledWait> {
        let latest = self.sampled.before(thread, wait.end).last()?;
        // A sample that repeats the one before is not stored, so one that began earlier may have held throughout.
        // Sampling stops a little before a wait is cut.
        let is_cut = wait.is_unfinished || wait.outcome == Outcome::Interrupted;
        let until = if is_cut { wait.start.midpoint(wait.end) } else { wait.end };
        (latest.start >= wait.start || latest.end >= until).then_some(latest)
    }

    /// What the wait was on: for a poll that nothing is known to have ended, all of its descriptors.
    pub fn objects_of(&self, thread: ThreadId, wait: &ThreadWait) -> Vec<WaitObject> {
        let is_vague = matches!(wait.object.kind, ObjectKind::Descriptors | ObjectKind::Unknown);
        let sample = self.sample_in(thread, wait).filter(|sample| is_vague && !sample.blocked.objects.is_empty());
        sample.map_or_else(|| vec![(*wait.object).clone()], |sample| sample.blocked.objects.clone())
    }

    /// Whether the latest samples of the thread's sleeps up to `time` were in a library's code.
    pub fn sleeps_in_library(&self, thread: ThreadId, time: Time) -> bool {
        let mut recent = self.sampled.before(thread, time).iter().rev().take(8);
        let is_sleep = |sample: &&SampledWait| {
            sample.blocked.is_timed && sample.blocked.objects.iter().all(|object| object.kind != ObjectKind::Gil)
        };
        recent.find(is_sleep).is_some_and(|sample| sample.is_in_library)
    }

    /// Gives a call that never returned the object that a sample found.
    fn completed(&self, thread: ThreadId, call: &ThreadWait) -> ThreadWait {
        let sample = (call.evidence == Evidence::Name).then(|| self.sample_in(thread, call)).flatten();
        let object = sample.filter(|_| call.is_unfinished).map(object_of).filter(|it| it.kind != ObjectKind::Unknown);
        ThreadWait { object: object.unwrap_or_else(|| call.object.clone()), ..call.clone() }
    }

    fn unhooked(&self, thread: ThreadId, sample: &SampledWait) -> ThreadWait {
        /// Sampling stops about when a window closes or a thread ends.
        const CUT_SLACK_NS: u64 = 20_000_000;
        let next_call = self.calls.from(thread, sample.start).next().filter(|call| call.start < sample.end);
        let life = self.threads.life(thread);
        let is_killed = life.process.end.is_some_and(|end| end.status.is_death()) && sample.end >= life.end;
        let cut = self.cuts.iter().find(|&&cut| cut.abs_diff(sample.end) < CUT_SLACK_NS && life.end > sample.end);
        let is_alive = life.thread.end.is_none() && sample.end >= life.end;
        let is_unfinished = next_call.is_none() && (is_killed || is_alive || cut.is_some());
        let end = next_call.map_or(sample.end, |call| call.start.max(sample.start + 1));
        let end = if is_unfinished { end.max(cut.copied().unwrap_or(0)) } else { end };
        let (object, outcome, evidence) = (object_of(sample), Outcome::Returned, Evidence::Sample);
        ThreadWait { start: sample.start, end, object, waker: None, outcome, evidence, is_unfinished }
    }

    /// The threads that have waits in memory.
    pub(super) fn waiting_threads(&self) -> Vec<ThreadId> {
        let all = (0..self.threads.len() as u32).map(ThreadId);
        let has_any = |&it: &ThreadId| !self.sampled.of(it).is_empty() || self.on_gpu_before(it, Time::MAX).is_some();
        let mut threads = Vec::from_iter(all.filter(has_any));
        threads.extend(&self.calls.loaded_threads);
        threads.sort_unstable();
        threads.dedup();
        threads
    }
}

fn object_of(sample: &SampledWait) -> Arc<WaitObject> {
    sample.blocked.object().into()
}
