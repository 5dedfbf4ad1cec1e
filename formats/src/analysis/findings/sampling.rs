//! Why samples of stacks are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::text::{duration, grouped, listed};
use crate::model::{NativeGap, Sampling};

/// Failed reads change no report if they are fewer than the first of these, or than one read in the second.
const NOTABLE_FAILURES: u64 = 5;
const READS_PER_NOTABLE_FAILURE: u64 = 100;
const NOTABLE_CPU_NS: u64 = 100_000_000;

pub(super) fn check_sampling(found: &mut Findings, sampling: &Sampling) {
    let &Sampling { python_reads, python_failures, unsampled_cpu_ns, .. } = sampling;
    if python_failures > 0 {
        let message = format!(
            "{} of {} Python samples failed. The stack changed at each try, or its memory made no sense. \
             The sample before stands in for up to 100 ms of failures, and after that the time has no Python frames.",
            grouped(python_failures),
            grouped(python_reads)
        );
        let is_notable = python_failures >= NOTABLE_FAILURES.max(python_reads / READS_PER_NOTABLE_FAILURE);
        found.add(Code::PythonSamplesFailed, is_notable, message);
    }
    let missing = format!("{} of its CPU time has no native stacks", duration(unsampled_cpu_ns));
    match sampling.native_gap.as_ref().filter(|_| unsampled_cpu_ns > 0) {
        // The closing lines say this once, for the whole tree.
        Some(NativeGap::PerfDenied(why)) => {
            found.add(Code::NativeUnsampled, false, format!("{missing}. {}", NativeGap::advice_if_denied(why)));
        }
        Some(NativeGap::Unreadable(why)) => {
            found.add(Code::NativeUnsampled, unsampled_cpu_ns >= NOTABLE_CPU_NS, format!("{missing}: {why}."));
        }
        None => {}
    }
    if !sampling.unreadable_modules.is_empty() {
        let message = format!(
            "its stacks lack names or callers in {}. Make the file readable, or put it back as it was.",
            listed(&sampling.unreadable_modules, 3)
        );
        found.add(Code::ModuleUnreadable, true, message);
    }
}
