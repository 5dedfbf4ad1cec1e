//! The few functions that used most of a recording's CPU time, for the closing lines.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;

use super::Selection;
use super::code::{describe, is_import_machinery};
use super::profile::Profile;
use crate::file::Recording;
use crate::model::{Frame, FrameId, Language, MAX_TIME};

/// Where a recording's CPU time went.
pub struct Hottest {
    /// Each function's name, and the CPU time in which it was the innermost, the most first. In a thread that runs
    /// Python, only Python functions count, so that the name is one that the user wrote or called.
    pub functions: Vec<(String, u64)>,
    /// The CPU time that has no function.
    pub unknown_ns: u64,
}

/// Reads every sample of the recording.
pub fn find(recording: &Recording) -> io::Result<Hottest> {
    let mut unknown_ns = 0_u64;
    let mut totals = FxHashMap::<_, u64>::default();
    for profile in
        recording.tree().iter().flat_map(|process| Profile::of_each_program(recording, process, 0..=MAX_TIME))
    {
        let profile = profile?;
        let python_threads = profile.python_threads();
        let mut by_frame = FxHashMap::<_, u64>::default();
        for (&(tid, stack), times) in &profile.times {
            let (mut frames, frame) = (profile.stacks.walk(stack), |&id: &FrameId| profile.stacks.frame(id));
            let (innermost, ns) = match python_threads.contains(&tid) {
                true => (frames.find(|id| frame(id).language == Language::Python), times.on_cpu),
                false => (frames.find(|id| !frame(id).is_placeholder()), times.cpu_sampled),
            };
            let total = by_frame.entry(innermost.filter(|_| ns > 0)).or_default();
            *total = total.saturating_add(ns);
        }
        for (frame, ns) in by_frame {
            let total = match frame {
                Some(frame) => totals.entry(name(profile.stacks.frame(frame))).or_default(),
                None => &mut unknown_ns,
            };
            *total = total.saturating_add(ns);
        }
    }
    let mut functions = Vec::from_iter(totals);
    functions.sort_unstable_by(|(a, a_ns), (b, b_ns)| (Reverse(a_ns), a).cmp(&(Reverse(b_ns), b)));
    let unsampled = recording.tree().iter().filter(|process| !recording.has_samples(process));
    let brief = unsampled.filter(|process| Selection::default().covers_whole_life(recording, process));
    let unknown_ns = brief.filter_map(|process| process.snapshot.cpu_ns).fold(unknown_ns, u64::saturating_add);
    Ok(Hottest { functions, unknown_ns })
}

fn name(frame: &Frame) -> String {
    match frame.language {
        Language::Native => describe(frame, usize::MAX),
        Language::Python if is_import_machinery(frame) => "importing modules".to_owned(),
        Language::Python => frame.name(),
    }
}
