//! Estimates the memory that reports would take, so that the page can leave out those that would take too much.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::family::Family;
use crate::analysis::Selection;
use crate::analysis::stats::ReportScope;
use crate::file::Recording;
use crate::model::{Kind, Label, Process, StackTable};

/// A report that would take more memory than this is left out.
const MAX_REPORT_BYTES: usize = 128 << 20;
/// What a report takes for each group, apart from the name.
const GROUP_BYTES: usize = 640;

/// An estimate for each scope of report that grows with the names of events or frames.
#[derive(Default)]
pub(super) struct MemoryEstimate {
    ranges: Groups,
    ranges_by_process: Groups,
    other_events: Groups,
    samples: Groups,
}

impl MemoryEstimate {
    pub fn of(recording: &Recording, selection: &Selection) -> io::Result<Self> {
        let mut estimate = Self::default();
        let has_names = |process: &&Process| process.events > 0 || process.has_python_samples;
        for process in selection.processes(recording).filter(has_names) {
            recording.read_window(process, selection.window(), |batch| {
                let mut is_used = vec![false; batch.labels.len()];
                for event in &batch.events {
                    is_used[event.label as usize] = true;
                }
                for (label, _) in batch.labels.iter().zip(is_used).filter(|(_, is_used)| *is_used) {
                    estimate.add(process, label);
                }
                io::Result::Ok(())
            })?;
        }
        for process in selection.processes(recording) {
            let mut stacks = StackTable::default();
            recording.read_samples(process, &mut stacks, |_, _| io::Result::Ok(()))?;
            for frame in stacks.frames() {
                let name_bytes = frame.function.len() + frame.module.len() + frame.file.len();
                estimate.samples.add(FxBuildHasher.hash_one(frame), name_bytes);
            }
        }
        Ok(estimate)
    }

    fn add(&mut self, process: &Process, label: &Label) {
        let hash = FxBuildHasher.hash_one((label.kind, &label.domain, &label.name));
        let name_bytes = label.domain.len() + label.name.len();
        match Family::of(label.kind) {
            _ if label.kind == Kind::PythonFrame => self.samples.add(hash, name_bytes),
            Some(Family::Ranges) => {
                self.ranges.add(hash, name_bytes);
                self.ranges_by_process.add(FxBuildHasher.hash_one((hash, process.id)), name_bytes);
            }
            Some(Family::GpuWork | Family::Beside(_)) => self.other_events.add(hash, name_bytes),
            Some(Family::Marks) | None => {}
        }
    }

    pub fn is_too_large(&self, scope: ReportScope) -> bool {
        match scope {
            ReportScope::Processes => false,
            ReportScope::Trace => true,
            ReportScope::Ranges => self.ranges.is_too_large(),
            ReportScope::RangesByProcess => self.ranges_by_process.is_too_large(),
            ReportScope::OtherEvents => self.other_events.is_too_large(),
            ReportScope::Samples => self.samples.is_too_large(),
        }
    }
}

/// The distinct groups of one scope, counted until they pass the limit.
#[derive(Default)]
struct Groups {
    hashes: FxHashSet<u64>,
    bytes: usize,
}

impl Groups {
    fn add(&mut self, hash: u64, name_bytes: usize) {
        if !self.is_too_large() && self.hashes.insert(hash) {
            self.bytes += GROUP_BYTES + name_bytes;
        }
    }

    fn is_too_large(&self) -> bool {
        self.bytes > MAX_REPORT_BYTES
    }
}
