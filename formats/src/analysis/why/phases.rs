//! Sets a GPU job's start-up and exit apart. In a short trial they take most of the time, and in a real run none.

use std::ops::Range;

use crate::analysis::gpu::GpuLog;
use crate::analysis::path::Command;
use crate::analysis::waits::Threads;
use crate::model::{Process, Time};

/// A job with fewer kernels after its start-up, or less time, is no trial of a longer one.
const MIN_KERNELS: u64 = 1000;
const MIN_NS: u64 = 250_000_000;
/// Start-up and exit are worth a list of their own if they have this fraction of the time.
const MIN_START_UP_SHARE: u64 = 20;

/// Whether the recording has the process from its start, and so can tell which kernels were new.
pub(super) fn has_start_of(threads: &Threads, process: &Process) -> bool {
    threads.part().captured().next().is_some_and(|(start, _)| start <= process.birth.time)
}

/// From the first end of a start-up under the commands to their last GPU operation.
pub(super) fn steady(threads: &Threads, gpu: &GpuLog, commands: &[Command]) -> Option<Range<Time>> {
    let is_command = |process: &Process| commands.iter().any(|command| command.process.id == process.id);
    let under = gpu.iter().filter(|(process, _)| threads.recording.tree().lineage(process.id).any(is_command));
    let loops = under.filter(|(process, _)| has_start_of(threads, process)).filter_map(|(_, activity)| {
        let (start, _) = activity.start_up.filter(|&(_, kernels)| kernels >= MIN_KERNELS)?;
        Some(start..activity.operations.last()?.end)
    });
    let steady = loops.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    let (ns, wall_ns) = (time_in(commands, &steady), commands.iter().map(Command::wall_ns).sum::<u64>());
    (ns >= MIN_NS && wall_ns - ns >= wall_ns / MIN_START_UP_SHARE).then_some(steady)
}

/// How much of the commands' time lies in `during`.
pub(super) fn time_in(commands: &[Command], during: &Range<Time>) -> u64 {
    let stretches = commands.iter().flat_map(|command| &command.stretches);
    stretches.map(|it| it.end.min(during.end).saturating_sub(it.start.max(during.start))).sum()
}

/// How long the busiest device was at work, in the commands' time within `steady`.
pub(super) fn busy_ns(threads: &Threads, gpu: &GpuLog, commands: &[Command], steady: &Range<Time>) -> u64 {
    let within = |during: Range<Time>| time_in(commands, &(during.start.max(steady.start)..during.end.min(steady.end)));
    let busy_ns = |device: &String| {
        let gaps = gpu.gaps(device);
        let ends = gaps.iter().skip(1).map(|gap| gap.during.start).chain(gpu.last_end(device));
        gaps.iter().zip(ends).map(|(gap, end)| within(gap.during.end..end)).sum()
    };
    GpuLog::devices_of(&threads.processes).iter().map(busy_ns).max().unwrap_or(0)
}
