//! The few functions that used most of a recording's CPU time, for the closing lines.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::file::Recording;
use crate::model::{Frame, Language, MAX_TIME};

/// Each function's name, and the CPU time in which it was the innermost, the most first. In a thread that runs Python,
/// only Python functions count, so that the name is one that the user wrote or called.
pub fn functions(recording: &Recording) -> io::Result<Vec<(String, u64)>> {
    let mut totals = FxHashMap::<_, u64>::default();
    for profile in
        recording.tree().iter().flat_map(|process| Profile::of_each_program(recording, process, 0..=MAX_TIME))
    {
        let profile = profile?;
        let python_threads = profile.python_threads();
        for (&(tid, stack), times) in &profile.times {
            let mut frames = profile.stacks.walk(stack).map(|frame| profile.stacks.frame(frame));
            let (frame, ns) = match python_threads.contains(&tid) {
                true => (frames.find(|frame| frame.language == Language::Python), times.on_cpu),
                false => (frames.find(|frame| !frame.is_placeholder()), times.cpu_sampled),
            };
            if let Some(frame) = frame.filter(|_| ns > 0) {
                let total = totals.entry(name(frame)).or_default();
                *total = total.saturating_add(ns);
            }
        }
    }
    let mut functions = Vec::from_iter(totals);
    functions.sort_unstable_by(|(a, a_ns), (b, b_ns)| (Reverse(a_ns), a).cmp(&(Reverse(b_ns), b)));
    Ok(functions)
}

fn name(frame: &Frame) -> String {
    match frame.language {
        Language::Native if !frame.function.starts_with(&frame.module) => {
            format!("{} ({})", frame.function, frame.module)
        }
        _ => frame.name(),
    }
}
