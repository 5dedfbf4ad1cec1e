//! Why a GPU was idle: in each gap, the way in which the thread that launched next got to that launch.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::answer::CauseKind;
use super::segments::Segments;
use super::work::Work;
use super::{attribute, phases};
use crate::analysis::code::{self, Topic};
use crate::analysis::gpu::{Gap, GpuLog};
use crate::analysis::launches::runs_backward_pass;
use crate::analysis::waits::{ThreadId, Threads, WaitLog};
use crate::analysis::{Selection, path};
use crate::model::{Frame, StackTable, Time};

const UNEXPLAINED: &str = "not explained";

/// A device's idle nanoseconds, by what they went to.
type Idle = BTreeMap<Idleness, u64>;

/// What some of a device's idle time went to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Idleness {
    pub is_start_up: bool,
    pub cause: &'static str,
    /// The thread that was the cause, and the user's function that it was in.
    pub thread: Option<ThreadId>,
    pub function: Option<String>,
}

/// The idle time of each device that was used, by its label. Only the selected processes' launches count.
pub(crate) fn of_each_device(threads: &Threads, selection: &Selection) -> io::Result<Vec<(String, Idle)>> {
    let (mut gpu, mut all) = (GpuLog::read(threads.recording, &threads.processes)?, Vec::new());
    for device in GpuLog::devices_of(&threads.processes) {
        let gaps = gpu.gaps(&device);
        if !gaps.is_empty() {
            let mut log = WaitLog::with_gpu(threads, selection.window(), gpu)?;
            let (segments, mut idle) = follow_launches(&mut log, selection, &gaps)?;
            gpu = log.into_gpu();
            add_causes(threads, &gpu, &segments, &mut idle)?;
            all.push((device, idle));
        }
    }
    Ok(all)
}

/// The path that led to each launch, and the time of the gaps that is on no such path. There is at least one gap.
fn follow_launches(log: &mut WaitLog, selection: &Selection, gaps: &[Gap]) -> io::Result<(Segments, Idle)> {
    let (threads, window, first) = (log.threads, selection.window(), &gaps[0]);
    let start_up = log.gpu.of(first.process).and_then(|activity| activity.start_up).map(|(end, _)| end);
    let steady_from =
        if phases::has_start_of(threads, first.process) { start_up.unwrap_or(first.during.end) } else { 0 };
    let (mut segments, mut idle) = (Segments::new(Some(steady_from..Time::MAX)), Idle::new());
    let mut add = |cause, during: Range<Time>| {
        let key = Idleness { is_start_up: during.start < steady_from, cause, thread: None, function: None };
        *idle.entry(key).or_default() += during.end - during.start;
    };
    let captured = Vec::from_iter(threads.part().captured());
    for gap in gaps.iter().rev().filter(|gap| selection.includes(threads.recording, gap.process)) {
        for &(from, to) in captured.iter().rev() {
            let (start, end) =
                (gap.during.start.max(from).max(*window.start()), gap.during.end.min(to).min(*window.end()));
            if start >= end {
                continue;
            }
            let launched = gap.launched.clamp(start, end);
            add("launch latency", launched..end);
            let mut followed_to = launched;
            if let Some(thread) = threads.find_in(gap.process, gap.tid, launched) {
                path::follow_thread(log, thread, start..launched, |step| {
                    followed_to = step.during.start;
                    segments.add(step);
                })?;
            }
            add(UNEXPLAINED, start..followed_to);
        }
    }
    Ok((segments, idle))
}

fn add_causes(threads: &Threads, gpu: &GpuLog, segments: &Segments, idle: &mut Idle) -> io::Result<()> {
    let mut stacks = StackTable::default();
    let (attributed, _) = attribute::attribute(threads, gpu, segments, Time::MAX, &mut stacks)?;
    for (work, amount) in attributed {
        *idle.entry(describe(threads, &work, &code::frames(&stacks, work.stack))).or_default() += amount.ns;
    }
    idle.retain(|_, ns| *ns > 0);
    Ok(())
}

fn describe(threads: &Threads, work: &Work, frames: &[&Frame]) -> Idleness {
    let cause = match (work.kind, code::topic(frames, false)) {
        (Some(CauseKind::Cpu | CauseKind::Io), Some(Topic::Imports)) => "importing",
        (Some(CauseKind::Cpu), Some(Topic::Pickling)) => "pickling",
        (Some(CauseKind::Cpu), Some(Topic::GarbageCollection)) => "collecting garbage",
        (Some(CauseKind::Cpu | CauseKind::Spawn), _) => "running",
        (Some(CauseKind::Launch), _) => "launching",
        (Some(CauseKind::Sync), _) => "synchronising",
        (Some(CauseKind::Gpu), _) => "in a GPU wait",
        (Some(CauseKind::Queued), _) => "waiting for a CPU",
        (Some(CauseKind::Gil), _) => "holding the GIL",
        (Some(CauseKind::Sleep), _) => "sleeping",
        (Some(CauseKind::Io), _) => "in I/O",
        (Some(CauseKind::Outside), _) => "waiting outside the tree",
        (None | Some(CauseKind::Deadlock | CauseKind::Crash | CauseKind::Failure), _) => UNEXPLAINED,
    };
    let life = threads.life(work.thread);
    let backward = runs_backward_pass(life.process, life.thread).then(|| "[backward pass]".to_owned());
    let function = code::own_frames(frames).last().map(|frame| frame.name()).or(backward);
    Idleness { is_start_up: work.is_start_up, cause, thread: Some(work.thread), function }
}
