//! Samples the stacks of every Python thread in the tree, from outside and without stopping it.
//!
//! ```text
//! source ─commands─▶ sampler thread ──request, /proc/PID/mem──▶ reader process (py-spy)
//!        ◀─samples──                ◀──────────stacks──────────
//! ```
//!
//! py-spy follows pointers in memory that is changing under it, and parses the target's files. It runs in a process of
//! its own, so that a panic, a huge allocation or an endless loop there costs only samples.

mod client;
mod program;
mod protocol;
mod queue;
pub mod reader;
mod sampler;

use anyhow::Result;
use forkline_formats::model::{Birth, Origin, PythonGap};
use forkline_formats::{Change, Kind, ProcessId, Time};
use forkline_tracer::Pid;

use self::program::Sample;
use self::sampler::Sampler;
use super::source::{Sink, Source};
use crate::sys::clock::Clock;

/// `frequency` is in samples a second.
pub fn start(clock: Clock, frequency: u32) -> Result<Box<dyn Source>> {
    Ok(Box::new(PythonSource { sampler: Sampler::start(clock, frequency)?, is_window_open: false }))
}

struct PythonSource {
    sampler: Sampler,
    is_window_open: bool,
}

impl Source for PythonSource {
    /// A vfork child has its parent's stacks until it execs.
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth) {
        if birth.origin == Origin::Fork {
            self.sampler.follow(id, pid, birth.time, birth.parent);
        }
    }

    fn on_exec(&mut self, id: ProcessId, pid: Pid, time: Time) {
        self.sampler.follow(id, pid, time, None);
    }

    fn on_end(&mut self, id: ProcessId, _: Option<Time>, _: &mut dyn Sink) {
        self.sampler.remove(id);
    }

    fn on_window(&mut self, is_open: bool) {
        self.is_window_open = is_open;
        self.sampler.set_running(is_open);
    }

    fn poll_stacks(&mut self, until: Time, sink: &mut dyn Sink) {
        while let Some((time, sample)) = self.sampler.samples.pop_until(until) {
            if self.is_window_open {
                hand_over(time, sample, sink);
            }
        }
    }
}

fn hand_over(time: Time, Sample { id, program_start, mut stacks, gap }: Sample, sink: &mut dyn Sink) {
    let Some(process) = sink.process(id) else { return };
    if process.images.last().is_some_and(|image| image.time != program_start) {
        return;
    }
    stacks.retain(|stack| process.thread(stack.tid).is_none_or(|thread| thread.end.is_none()));
    let mut changes = Vec::new();
    for stack in &mut stacks {
        let known = process.thread(stack.tid).and_then(|thread| thread.python_name.as_ref());
        if let Some(name) = stack.name.take().filter(|name| Some(name) != known) {
            changes.push(Change::ThreadPythonName { tid: stack.tid, name });
        }
    }
    let had_frames = process.has_python_samples;
    if !had_frames && !stacks.is_empty() {
        changes.push(Change::PythonSampled);
    }
    match (&process.python_gap, gap) {
        // A program that embeds Python may start it late. Then nothing was missed.
        (Some(PythonGap::NoInterpreter(_)), None) if !stacks.is_empty() => changes.push(Change::PythonGap(None)),
        (None, Some(PythonGap::NoInterpreter(why))) if had_frames => {
            changes.push(Change::PythonGap(Some(PythonGap::Unreadable(why))));
        }
        (None, Some(gap)) => changes.push(Change::PythonGap(Some(gap))),
        _ => {}
    }
    for change in changes {
        sink.change(id, change);
    }
    if had_frames || !stacks.is_empty() {
        sink.stacks(id, Kind::PythonFrame, time, &stacks);
    }
}
