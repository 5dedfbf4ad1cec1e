//! Copies of running threads' registers and stacks: from perf events, or else from the tracer, which interrupts them.

mod access;
mod event;
mod interrupts;
mod ring;

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use forkline_tracer::{Pid, TracerHandle, UnwindRegisters};

pub use self::access::PerfAccess;
use self::access::Probe;
pub use self::event::{CPUS, PerfEvent, PerfRecords};
pub use self::interrupts::Interrupts;

#[derive(Clone, Copy)]
pub struct CpuOptions {
    /// Samples for each second of a thread's CPU time.
    pub frequency: u32,
    /// Whether threads may be interrupted where perf events are denied.
    pub may_interrupt: bool,
}

/// Where a thread was at one moment.
pub struct CpuSample<'a> {
    pub monotonic: Duration,
    /// `None` for a 32-bit program.
    pub registers: Option<UnwindRegisters>,
    /// The stack, from its pointer up.
    pub stack: Cow<'a, [u8]>,
    /// The registers are those with which the thread had entered the kernel.
    pub is_in_kernel: bool,
}

/// How one thread is sampled.
pub enum ThreadSampler {
    Perf(PerfEvent),
    Interrupts,
}

pub enum Refusal {
    /// No thread can be sampled, for this reason.
    PerfDenied(String),
    /// This one cannot.
    Failed(io::Error),
}

pub struct CpuSampler {
    options: CpuOptions,
    probe: Probe,
    pub interrupts: Interrupts,
}

impl CpuSampler {
    /// Call it before the command runs, since it may fork.
    pub fn new(options: CpuOptions, tracer: TracerHandle) -> Self {
        let mut sampler = Self {
            options,
            probe: Probe::new(),
            interrupts: Interrupts::new(tracer, Duration::from_secs(1) / options.frequency),
        };
        if options.may_interrupt && matches!(sampler.probe.access(), PerfAccess::Denied(_)) {
            sampler.interrupts.announce();
        }
        sampler
    }

    pub fn start(&mut self, tid: Pid, has_deep_stack: bool) -> Result<ThreadSampler, Refusal> {
        match self.probe.access() {
            PerfAccess::Denied(_) if self.options.may_interrupt => Ok(ThreadSampler::Interrupts),
            PerfAccess::Denied(why) => Err(Refusal::PerfDenied(why.clone())),
            access => {
                let with_kernel = *access == PerfAccess::WithKernel;
                let event = PerfEvent::open(tid, self.options.frequency, with_kernel, has_deep_stack);
                event.map(ThreadSampler::Perf).map_err(Refusal::Failed)
            }
        }
    }
}
