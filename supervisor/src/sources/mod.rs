//! The sources: whatever watches processes from outside. Each has a folder, and a line in [`start_all`].
//!
//! [`cpu`], [`native`] and [`python`] are the parts that the source of [`stacks`] reads threads with. They
//! share [`process_memory`].

mod budget;
pub mod cpu;
pub mod gpu_metrics;
mod native;
mod process_memory;
mod python;
mod source;
pub mod stacks;
mod usage;
pub mod waits;

use forkline_tracer::TracerHandle;

use self::gpu_metrics::GpuMetricOptions;
pub use self::source::{Sink, Source};
use self::stacks::StackOptions;
use self::waits::{LinkTable, WaitOptions};
use crate::failure::say;
use crate::sys::clock::Clock;

pub struct SourceOptions {
    /// `None` if no stacks are wanted, in either language.
    pub stacks: Option<StackOptions>,
    /// `None` if neither blocking calls nor stacks are wanted.
    pub waits: Option<WaitOptions>,
    pub gpu_metrics: Option<GpuMetricOptions>,
}

/// A source that is off is left out. One that cannot start costs only its own samples.
pub fn start_all(
    clock: Clock,
    options: &SourceOptions,
    tracer: &TracerHandle,
    links: &LinkTable,
) -> Vec<Box<dyn Source>> {
    let started = [
        ("CPU and memory samples", Some(usage::start(clock))),
        ("stacks", options.stacks.map(|options| stacks::start(clock, options, tracer, links))),
        ("descriptors or deadlocks", options.waits.as_ref().map(|options| waits::start(clock, options, links))),
        ("GPU metrics", options.gpu_metrics.as_ref().map(|options| gpu_metrics::start(clock, options))),
    ];
    let mut sources = Vec::new();
    for (what, result) in started {
        match result {
            Some(Ok(source)) => sources.push(source),
            Some(Err(error)) => say(format_args!("no {what}: {error:#}")),
            None => {}
        }
    }
    sources
}
