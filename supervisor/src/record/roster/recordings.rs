//! The gate, and recordings that begin and end while the tree runs on.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use forkline_formats::assemble::{CudaTracing, Timebase};
use forkline_formats::process::{Checkup, Tally};
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::Pid;
use forkline_wire::TimeSource;

use super::Roster;
use crate::record::journal::Destination;
use crate::record::message::Answer;

impl Roster {
    pub(super) fn everyone(&self) -> Vec<ProcessId> {
        self.journal.tree().iter().map(|process| process.id).collect()
    }

    /// An arena that is on its way from the tracer gets the same when it arrives.
    pub fn set_shut(&mut self, is_shut: bool) {
        if self.is_shut.swap(is_shut, Relaxed) != is_shut {
            self.arenas().iter().for_each(|arena| arena.gate().set_shut(is_shut));
        }
    }

    /// Whether CPU, memory and Python stacks are sampled.
    pub fn set_sampling(&mut self, is_on: bool) {
        if self.is_sampling != is_on {
            self.take_samples();
            self.set_python_sampling(is_on);
            self.sampler.restate();
            self.is_sampling = is_on;
        }
    }

    pub fn time_of(&mut self, tick: u64) -> Option<Time> {
        self.bench.calibration.skew = 0;
        self.bench.calibration.convert(TimeSource::Ticks, tick)
    }

    pub fn has_cuda(&self, tracing: CudaTracing) -> bool {
        self.live.values().filter_map(|live| live.timeline.as_ref()).any(|timeline| timeline.cuda_tracing() == tracing)
    }

    /// Reads everything that has been published, in every ring that has been announced.
    pub fn catch_up(&mut self) {
        for id in self.everyone() {
            self.attach_announced(id, false);
            self.work_on(id, |timeline, ids, bench| timeline.catch_up(ids, bench));
        }
    }

    /// One that is under way is ended first: its `stop` must have given up on us.
    pub fn start_recording(&mut self, destination: Destination) -> Result<()> {
        let _ = self.stop_recording();
        for id in self.everyone() {
            self.journal.change(id, Change::Tally(Tally::default()));
            self.count_cpu_from_now(id);
            self.journal.change(id, Change::Checkup(Checkup { cpu_ns: Some(0), ..Checkup::default() }));
        }
        self.journal.open(destination)?;
        for timeline in self.live.values_mut().filter_map(|live| live.timeline.as_mut()) {
            timeline.begin_recording(self.journal.shift());
        }
        self.set_shut(false);
        self.set_sampling(true);
        Ok(())
    }

    /// Returns once the file has everything.
    pub fn stop_recording(&mut self) -> Answer {
        self.catch_up();
        let now = self.clock.now();
        for id in self.everyone() {
            if self.journal.is_open() {
                self.examine_from_outside(id, now);
            }
            self.work_on(id, |timeline, _, _| timeline.end_recording(now));
        }
        self.journal.set_time(now);
        self.flush();
        self.report_unmatched();
        match self.journal.close() {
            Some(Err(error)) => Err(format!("it could not write to the end: {error}")),
            _ => Ok(self.live.len()),
        }
    }

    /// The tracer can signal the rest.
    pub fn untraced_pids(&self) -> Vec<Pid> {
        self.untraced.iter().map(|&id| self.pid_of(id)).collect()
    }

    pub(super) fn report_unmatched(&mut self) {
        let unmatched = if self.journal.is_open() { self.search.unmatched() } else { Vec::new() };
        if !unmatched.is_empty() {
            self.journal.report_of_whole_tree(Change::HooksUnmatched(unmatched));
        }
    }
}
