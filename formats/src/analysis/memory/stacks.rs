//! Divides a process's growth among the stacks that it was sampled in while it grew.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::growth::Step;
use crate::analysis::code;
use crate::file::Recording;
use crate::model::{Frame, Language, Measure, Process, StackId, StackTable, ThreadState};

const MAX_STACKS: usize = 5;
const MAX_FRAMES: usize = 4;
/// One step has few samples, so up to this many steps of a like size share theirs.
const STEPS_PER_PHASE: usize = 20;
const MAX_WEIGHTS: usize = 1 << 20;
/// Memory becomes resident when it is first written, so a sample in a page fault or in one of these says far more than
/// another that runs. A blocked thread counts only if none was seen to run.
const WRITERS: [&str; 5] = ["alloc", "memset", "memcpy", "memmove", "operator new"];
const WRITING_WEIGHT: f64 = 200.0;
/// The kernel's time under these calls is not in page faults.
const WAITS: [&str; 5] = ["sleep", "poll", "select", "futex", "wait"];
const BLOCKED_WEIGHT: f64 = 1e-4;

/// The bytes for each stack, the most first.
pub(super) fn during(recording: &Recording, process: &Process, steps: &[Step]) -> io::Result<Vec<(u64, String)>> {
    let (phase_of, phase_bytes) = phases(steps);
    let (mut table, mut weights) = (StackTable::default(), FxHashMap::<(usize, StackId), f64>::default());
    recording.read_samples(process, &mut table, |table, span| {
        let weight = weight(table, span.stack, span.measure, process.has_python_samples);
        let first = steps.partition_point(|step| step.during.end <= span.start);
        let overlapping = steps.iter().zip(&phase_of).skip(first).take_while(|(it, _)| it.during.start < span.end);
        for (step, &phase) in overlapping.filter(|_| weight > 0.0) {
            let overlap = span.ns_within(&(step.during.start..=step.during.end)) as f64;
            if overlap > 0.0 && (weights.len() < MAX_WEIGHTS || weights.contains_key(&(phase, span.stack))) {
                *weights.entry((phase, span.stack)).or_default() += weight * overlap * step.bytes as f64;
            }
        }
        io::Result::Ok(())
    })?;
    let mut totals = vec![0.0; phase_bytes.len()];
    for (&(phase, _), weight) in &weights {
        totals[phase] += weight;
    }
    let mut by_stack = BTreeMap::<StackId, f64>::new();
    for ((phase, stack), weight) in weights {
        *by_stack.entry(stack).or_default() += phase_bytes[phase] as f64 * weight / totals[phase];
    }
    let mut by_name = BTreeMap::<String, f64>::new();
    for (stack, bytes) in by_stack {
        if let Some(name) = describe(&table, stack) {
            *by_name.entry(name).or_default() += bytes;
        }
    }
    let least = phase_bytes.iter().sum::<u64>() / 100;
    let mut stacks = Vec::from_iter(by_name.into_iter().map(|(name, bytes)| (bytes.round() as u64, name)));
    stacks.retain(|&(bytes, _)| bytes > least);
    stacks.sort_by_key(|&(bytes, _)| Reverse(bytes));
    stacks.truncate(MAX_STACKS);
    Ok(stacks)
}

/// The phase of each step, and the bytes of each phase.
fn phases(steps: &[Step]) -> (Vec<usize>, Vec<u64>) {
    let (mut phase_of, mut phase_bytes) = (Vec::new(), Vec::new());
    let is_alike = |a: &Step, b: &Step| a.bytes.max(b.bytes) / 3 <= a.bytes.min(b.bytes);
    for phase in steps.chunk_by(is_alike).flat_map(|run| run.chunks(STEPS_PER_PHASE)) {
        phase_of.extend(std::iter::repeat_n(phase_bytes.len(), phase.len()));
        phase_bytes.push(phase.iter().map(|step| step.bytes).sum());
    }
    (phase_of, phase_bytes)
}

fn weight(table: &StackTable, stack: StackId, measure: Measure, is_python: bool) -> f64 {
    let innermost = || table.walk(stack).take(3).map(|frame| &**table.frame(frame));
    if table.depth(stack) <= 1 && !table.was_sampled(stack) {
        return 0.0;
    }
    // Only wall samples have Python's frames. Elsewhere CPU samples are the more frequent.
    match measure {
        Measure::Cpu(_) if is_python => 0.0,
        Measure::Wall(ThreadState::OnCpu | ThreadState::Queued) if !is_python => 0.0,
        // A thread that has been woken is queued in the call that it slept in.
        Measure::Wall(state) if state != ThreadState::OnCpu => BLOCKED_WEIGHT,
        _ if innermost().any(is_wait) => BLOCKED_WEIGHT,
        _ if innermost().any(is_writer) => WRITING_WEIGHT,
        _ => 1.0,
    }
}

fn is_wait(frame: &Frame) -> bool {
    frame.language == Language::Native
        && !code::is_own_native(frame)
        && WAITS.iter().any(|it| frame.function.contains(it))
}

fn is_writer(frame: &Frame) -> bool {
    let name = &frame.function;
    // An interpreter allocates and frees small objects all the time.
    let is_churn = name.contains("dealloc") || name.starts_with("_Py") || name.starts_with("pymalloc");
    frame.language == Language::Native
        && !is_churn
        && (name == Frame::KERNEL || WRITERS.iter().any(|writer| name.contains(writer)))
}

/// The user's frames, innermost first, or else the innermost that has a name.
fn describe(table: &StackTable, stack: StackId) -> Option<String> {
    let frames = code::frames(table, stack);
    let mut own = code::own_frames(&frames);
    if own.is_empty() {
        own.push(frames.iter().rfind(|frame| code::is_named(frame) && frame.module != Frame::KERNEL)?);
    }
    let name = |frame: &&Frame| match frame.language {
        Language::Native if frame.line > 0 => format!("{} ({}:{})", frame.function, frame.file, frame.line),
        Language::Native => format!("{} ({})", frame.function, frame.module),
        Language::Python => frame.name_with_line(),
    };
    Some(Vec::from_iter(own.iter().rev().take(MAX_FRAMES).map(name)).join(" < "))
}
