//! The processes that a reader must not miss: the one that failed the job, and the slowest.

use std::io;

use rustc_hash::FxHashSet;

use super::filter::Kept;
use crate::analysis::reports::critical_path;
use crate::analysis::signals::{CRASH_SIGNALS, SIGKILL};
use crate::analysis::stats::Query;
use crate::analysis::waits::Threads;
use crate::analysis::why;
use crate::model::{Process, ProcessId, Status, text};

/// The critical path reads every wait, which takes seconds in a larger file.
const MAX_PATH_BYTES: u64 = 64 << 20;
/// It also keeps the chain of waiters at each step, which is as long as the tree is deep.
const MAX_PATH_DEPTH: usize = 1000;
/// A step is slow if it has one part in this many of the critical path.
const SLOW_SHARE: u64 = 20;
const MAX_SLOW_STEPS: usize = 3;
/// This many crashes and failed execs are shown even if the job survived them.
const MAX_FAULTS: usize = 5;
const MAX_FAILED_COMMANDS: usize = 2;

#[derive(Default)]
pub(super) struct Highlights {
    /// What to say above the tree.
    pub lines: Vec<String>,
    /// Those processes and their ancestors, which are never folded or left out.
    pub pinned: FxHashSet<ProcessId>,
}

impl Highlights {
    pub fn find(kept: &Kept, wants_slow_steps: bool) -> io::Result<Self> {
        let (recording, mut highlights) = (kept.recording, Self::default());
        for threads in Threads::of_each_part(recording) {
            for root in threads.processes.iter().filter(|process| recording.tree().parent(process).is_none()) {
                if highlights.lines.len() < MAX_FAILED_COMMANDS
                    && let Some(cause) = why::failure_of(&threads, root)?
                {
                    highlights.lines.push(format!("failed:  {}", why::marked_headline(&cause)));
                    highlights.pin(kept, recording.tree().get(cause.culprit.id));
                }
            }
        }
        if wants_slow_steps && recording.file_bytes() <= MAX_PATH_BYTES && kept.depth <= MAX_PATH_DEPTH {
            highlights.add_slow_steps(kept)?;
        }
        let lacks_tool = |process: &&Process| !process.failed_execs.is_empty() && !is_fault(process);
        let faults = recording.tree().iter().filter(|process| is_fault(process));
        for process in faults.chain(recording.tree().iter().filter(lacks_tool)).take(MAX_FAULTS) {
            highlights.pin(kept, Some(process));
        }
        Ok(highlights)
    }

    fn add_slow_steps(&mut self, kept: &Kept) -> io::Result<()> {
        let recording = kept.recording;
        let mut steps = Vec::from_iter(critical_path::own_times(recording, &Query::default())?);
        let whole_ns: u64 = steps.iter().map(|&(_, ns)| ns).sum();
        steps.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
        steps.retain(|&(_, ns)| ns > whole_ns / SLOW_SHARE);
        for (rank, (id, ns)) in steps.into_iter().take(MAX_SLOW_STEPS).enumerate() {
            let Some(process) = recording.tree().get(id) else { continue };
            let (heading, label) = (if rank == 0 { "slowest:" } else { "" }, recording.label_of(process));
            let (time, share) = (text::duration(ns), 100.0 * ns as f64 / whole_ns as f64);
            self.lines.push(format!("{heading:8} {label} (pid {}) for {time}, {share:.0}%", process.pid()));
            self.pin(kept, Some(process));
        }
        Ok(())
    }

    fn pin<'a>(&mut self, kept: &Kept<'a>, mut next: Option<&'a Process>) {
        while let Some(process) = next {
            if !self.pinned.insert(process.id) {
                // Its ancestors are pinned already.
                break;
            }
            next = kept.recording.tree().parent(process);
        }
    }
}

/// A script may expect a status other than 0, or a tool to be absent, but hardly a crash or a broken program.
fn is_fault(process: &Process) -> bool {
    let has_crashed =
        |status| matches!(status, Status::Signaled(signal) if signal == SIGKILL || CRASH_SIGNALS.contains(&signal));
    process.end.is_some_and(|end| has_crashed(end.status)) || process.failed_execs.iter().any(|it| !it.may_be_probe())
}
