//! Which kinds of samples a recording has of each program.

use rustc_hash::FxHashMap;

use super::states::States;
use crate::model::Process;

/// A job with less CPU time than this may get no CPU sample.
const BRIEF_JOB_NS: f64 = 100e6;

#[derive(Clone, Copy, Default)]
pub(crate) struct Coverage {
    pub has_python: bool,
    /// Whether it has samples of threads' states outside Python, and so of native waits.
    pub has_states: bool,
    cpu_ns: f64,
    native_ns: f64,
}

impl Coverage {
    /// The share of its CPU time that has native samples.
    pub fn native_share(&self) -> f64 {
        (self.native_ns / self.cpu_ns.max(1.0)).min(1.0)
    }
}

#[derive(Default)]
pub(crate) struct Coverages {
    by_program: FxHashMap<String, Coverage>,
    all: Coverage,
    has_unsampled_python: bool,
}

impl Coverages {
    pub(super) fn add(&mut self, process: &Process, states: &States, is_whole: bool) {
        let (name, has_python) = (process.name(), process.has_python_samples && states.has_any);
        let cpu_ns = process.snapshot.cpu_ns.filter(|_| is_whole).map_or(states.running.time, |ns| ns as f64);
        for coverage in [self.by_program.entry(name.to_owned()).or_default(), &mut self.all] {
            coverage.has_python |= has_python;
            coverage.has_states |= states.has_native_stacks;
            coverage.cpu_ns += cpu_ns;
            coverage.native_ns += states.native_ns;
        }
        self.has_unsampled_python |=
            !has_python && process.program().is_some_and(|it| it.executable.contains("python"));
    }

    /// For a program that it did not run, what it would have had, given what the `other` recording has.
    pub fn of(&self, program: &str, other: Coverage) -> Coverage {
        let Some(&known) = self.by_program.get(program) else {
            let has_python = other.has_python && (self.all.has_python || !self.has_unsampled_python);
            // A job that is too brief for any CPU sample may have been sampled all the same.
            let is_sampled = self.all.native_ns > 0.0 || (self.all.has_states && self.all.cpu_ns < BRIEF_JOB_NS);
            let native_ns = if is_sampled { other.native_ns } else { 0.0 };
            return Coverage { has_python, has_states: self.all.has_states, native_ns, ..other };
        };
        // A program that was brief, and so has no samples, is not one that could not be sampled.
        Coverage { has_states: self.all.has_states, ..known }
    }
}
