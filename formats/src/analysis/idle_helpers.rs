//! Finds the threads and processes that libraries keep, and that only wait for work. Their waits cost the job nothing.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code;
use super::profile::Profile;
use crate::file::Recording;
use crate::model::naming::RESOURCE_TRACKER;
use crate::model::{Language, MAX_TIME, Process, Thread};

/// A thread that runs for less than one part in this many of its life is idle.
const IDLE_SHARE: u64 = 20;

/// The ids of the process's idle threads that were never seen in the user's code.
pub(crate) fn threads(recording: &Recording, process: &Process) -> io::Result<FxHashSet<u32>> {
    if process.name() == RESOURCE_TRACKER {
        return Ok(process.threads.iter().map(|thread| thread.tid).collect());
    }
    let is_idle = |thread: &&Thread| {
        let life_ns = recording.end_of_thread(process, thread) - thread.start;
        thread.tid != process.pid() && thread.times.is_some_and(|times| times.cpu_ns < life_ns / IDLE_SHARE)
    };
    let mut idle = FxHashSet::from_iter(process.threads.iter().filter(is_idle).map(|thread| thread.tid));
    if idle.is_empty() {
        return Ok(idle);
    }
    let profile = Profile::of_samples(recording, process, 0..=MAX_TIME, true)?;
    let mut has_users_code = FxHashMap::<u32, bool>::default();
    for (tid, stack) in profile.times.keys().filter_map(|&(tid, stack)| Some((tid?, stack))) {
        let mut frames = profile.stacks.walk(stack).map(|frame| profile.stacks.frame(frame));
        *has_users_code.entry(tid).or_default() |= frames.any(|frame| match frame.language {
            Language::Python => code::is_users(frame),
            Language::Native => code::is_programs_own(frame),
        });
    }
    idle.retain(|tid| has_users_code.get(tid) == Some(&false));
    Ok(idle)
}
