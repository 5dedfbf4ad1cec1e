//! One thread's CPU samples. They add up to its CPU time: what no sample stands for is given a frame that says so.

use forkline_formats::Time;
use forkline_formats::model::{Measure, NativeGap};
use forkline_tracer::{Pid, StackCopy, UnwindRegisters};

use super::messages::Part;
use super::native_program::{KERNEL, NOT_SAMPLED, native_only};
use super::recent::{RecentSample, RecentSamples};
use super::switch_limit::SwitchLimit;
use super::thread::Context;
use crate::sources::cpu::{CpuSample, PerfEvent, PerfRecords, ThreadSampler};

const MS: Time = 1_000_000;
const RETRY_INTERVAL: Time = 100 * MS;

pub struct CpuSeries {
    tid: Pid,
    sampler: Option<ThreadSampler>,
    next_try: Time,
    /// When its event showed an exec. The program that follows gets a series of its own.
    pub exec_seen_at: Option<Time>,
    /// The thread's CPU time up to which samples stand for it.
    pub covered_ns: u64,
    has_lost_samples: bool,
    has_outgrown_copy: bool,
    switch_limit: SwitchLimit,
    /// Its event has been closed because `switch_limit` was exceeded.
    is_resting: bool,
    latest: Time,
    pub recent: RecentSamples,
}

impl CpuSeries {
    pub fn new(tid: Pid) -> Self {
        Self {
            tid,
            sampler: None,
            next_try: 0,
            exec_seen_at: None,
            covered_ns: 0,
            has_lost_samples: false,
            has_outgrown_copy: false,
            switch_limit: SwitchLimit::default(),
            is_resting: false,
            latest: 0,
            recent: RecentSamples::default(),
        }
    }

    pub fn event(&self) -> Option<&PerfEvent> {
        if let Some(ThreadSampler::Perf(event)) = &self.sampler { Some(event) } else { None }
    }

    pub fn is_sampled(&self) -> bool {
        self.sampler.is_some()
    }

    pub fn is_interrupted(&self) -> bool {
        matches!(self.sampler, Some(ThreadSampler::Interrupts))
    }

    /// `switches` is how often the thread has been given a CPU so far.
    pub fn note_switches(&mut self, switches: u64, now: Time) {
        self.switch_limit.update(now, switches, self.event().is_some());
    }

    /// Closes an event that slows its thread down, and ends that rest once it is over.
    pub fn rest_if_costly(&mut self, cpu_ns: Option<u64>, now: Time, context: &mut Context) {
        let is_costly = self.switch_limit.is_exceeded(now, self.is_resting);
        if is_costly && self.event().is_some() {
            self.stop(cpu_ns, now, context);
            self.is_resting = true;
        } else if !is_costly && self.is_resting {
            self.cover_rest(cpu_ns, 0, now, context);
            self.is_resting = false;
        }
    }

    /// `cpu_ns` is the thread's CPU time so far.
    pub fn start(&mut self, cpu_ns: Option<u64>, now: Time, context: &mut Context) {
        let may_start = !self.is_sampled() && !self.is_resting && now >= self.next_try && self.exec_seen_at.is_none();
        let Some(tools) = context.tools.native.as_mut().filter(|_| may_start) else { return };
        self.next_try = now + RETRY_INTERVAL;
        if let Some(sampler) = context.native.start_sampling(self.tid, self.has_outgrown_copy, tools) {
            self.cover_rest(cpu_ns, 0, now, context);
            self.sampler = Some(sampler);
            self.next_try = 0;
            // The thread has run on since `cpu_ns` was read.
            self.has_lost_samples = true;
        }
    }

    pub fn stop(&mut self, cpu_ns: Option<u64>, now: Time, context: &mut Context) {
        self.take_samples(context);
        self.cover_rest(cpu_ns, self.event().map_or(0, |event| event.period_ns), now, context);
        (self.sampler, self.recent) = (None, RecentSamples::default());
    }

    /// Takes the event's samples, and has it copy more of the stack if they were too short.
    pub fn read_event(&mut self, context: &mut Context) {
        self.take_samples(context);
        if self.has_outgrown_copy
            && let Some(ThreadSampler::Perf(event)) = &mut self.sampler
        {
            event.deepen(self.tid);
        }
    }

    fn take_samples(&mut self, context: &mut Context) {
        let Some(ThreadSampler::Perf(mut event)) = self.sampler.take_if(|it| matches!(it, ThreadSampler::Perf(_)))
        else {
            return;
        };
        let period_ns = event.period_ns;
        self.add_records(event.take_records(), period_ns, context);
        if self.exec_seen_at.is_none() {
            self.sampler = Some(ThreadSampler::Perf(event));
        }
    }

    fn add_records(&mut self, records: PerfRecords, period_ns: u64, context: &mut Context) {
        self.has_lost_samples |= records.has_lost_any;
        if records.has_mapped_code {
            context.native.space.expect_change();
        }
        if records.has_execed {
            context.native.space.freeze();
            self.exec_seen_at = Some(context.tools.clock.now());
        }
        for sample in records.samples() {
            self.add(sample, period_ns, context);
        }
    }

    /// A copy stands for the CPU time since the last one, or for `period_ns` where that is unknown.
    pub fn add_copy(&mut self, copy: StackCopy, period_ns: u64, context: &mut Context) {
        let StackCopy { monotonic, cpu_time, registers, bytes, .. } = copy;
        let cpu_ns = cpu_time.map_or(period_ns, |total| (total.as_nanos() as u64).saturating_sub(self.covered_ns));
        if self.is_interrupted() && cpu_ns > 0 {
            self.add(CpuSample { monotonic, registers, stack: bytes.into(), is_in_kernel: false }, cpu_ns, context);
        }
    }

    fn add(&mut self, sample: CpuSample, cpu_ns: u64, context: &mut Context) {
        let CpuSample { monotonic, registers, stack: bytes, is_in_kernel } = sample;
        let Some(tools) = &mut context.tools.native else { return };
        let Some(registers) = registers else {
            if !is_in_kernel {
                context.native.gap = Some(NativeGap::Unreadable("it is a 32-bit program".to_owned()));
                context.totals.unsampled_cpu_ns += cpu_ns;
            }
            self.has_lost_samples = true;
            return;
        };
        let native = context.native.space.unwind(&mut tools.modules, registers, &bytes);
        self.has_outgrown_copy |= native.outgrew_copy;
        let mut stack = native_only(&native);
        stack.extend(is_in_kernel.then(|| Part::Named(KERNEL.clone())));
        let time = (monotonic.as_nanos() as u64).saturating_sub(context.tools.clock.origin_monotonic_ns());
        self.latest = self.latest.max(time);
        self.covered_ns += cpu_ns;
        self.switch_limit.remember(&stack, cpu_ns);
        context.out.sample(self.tid, self.latest, Measure::Cpu(cpu_ns), stack);
        if let Some(interpreter) = context.python.interpreter() {
            let start = registers.get(UnwindRegisters::STACK_POINTER).unwrap_or(0);
            self.recent.add(RecentSample::new(native, is_in_kernel, start, &bytes, Some(interpreter)));
        }
    }

    /// Accounts for CPU time that no sample stands for, once there is more of it than the next sample could.
    pub fn catch_up(&mut self, cpu_ns: Option<u64>, now: Time, context: &mut Context) {
        let (threshold, pending) = match &self.sampler {
            Some(ThreadSampler::Perf(event)) => (3 * event.period_ns, event.period_ns),
            // Ten periods, and at least 100 ms: a late copy stands for all the time since the last one anyway.
            Some(ThreadSampler::Interrupts) => (100 * MS.max(context.tools.cpu_period_ns() / 10), 0),
            None if self.is_resting => (3 * MS, 0),
            None => (20 * MS, 0),
        };
        if cpu_ns.is_some_and(|total| total > self.covered_ns + threshold) && self.exec_seen_at.is_none() {
            self.cover_rest(cpu_ns, pending, now, context);
        }
    }

    /// Leaves `pending_ns` for a sample that is yet to be taken.
    fn cover_rest(&mut self, cpu_ns: Option<u64>, pending_ns: u64, now: Time, context: &mut Context) {
        let rest = cpu_ns.unwrap_or(0).saturating_sub(self.covered_ns + pending_ns);
        if rest == 0 || context.tools.native.is_none() {
            return;
        }
        // An event that may not see the kernel skips the samples that fall there.
        let is_in_kernel = self.event().is_some_and(|event| !event.sees_kernel) && !self.has_lost_samples;
        let frame = if is_in_kernel { &KERNEL } else { &NOT_SAMPLED };
        let stand_in = if self.is_resting { self.switch_limit.stand_in() } else { None };
        let stack = stand_in.unwrap_or_else(|| vec![Part::Named((*frame).clone())]);
        if is_in_kernel {
            self.switch_limit.remember(&stack, rest);
        }
        self.latest = self.latest.max(now);
        self.covered_ns += rest;
        self.has_lost_samples = false;
        context.out.sample(self.tid, self.latest, Measure::Cpu(rest), stack);
    }
}
