//! Accounts for the path's time that no wall sample gave a kind or a stack.

use std::collections::BTreeMap;

use super::answer::CauseKind;
use super::work::{Amount, Attributed, Work, take_out};
use crate::analysis::gpu::Mode;
use crate::analysis::waits::{ThreadId, Threads};
use crate::model::StackId;

/// Stacks with their time, by whether they are of a start-up and by what the thread was doing about a GPU.
pub(super) type CpuSamples = BTreeMap<(bool, Option<Mode>), BTreeMap<StackId, u64>>;

/// Time in no known wait and with no sample is CPU time, or time queued, as far as the kernel's counts leave room.
pub(super) fn explain_unsampled(threads: &Threads, thread: ThreadId, own: &mut Attributed) {
    let life = threads.life(thread);
    let counted = life.thread.times.map(|times| (times.cpu_ns, times.queued_ns));
    let (cpu_ns, queued_ns) = counted.unwrap_or((life.process.snapshot.cpu_ns.unwrap_or(0), 0));
    let is_unsampled = |work: &Work| work.kind.is_none() && work.object.is_none() && work.stack == StackId::EMPTY;
    let unsampled = take_out(own, is_unsampled);
    let total: u64 = unsampled.values().map(|amount| amount.ns).sum();
    // A brief process spends a good part of its life in stops, which the kernel does not count.
    let whole = (cpu_ns as f64 + queued_ns as f64).max(total as f64 / 2.0).max(1.0);
    for (work, Amount { ns, .. }) in unsampled {
        let [on_cpu, queued] = [cpu_ns, queued_ns].map(|part| (ns as f64 * part as f64 / whole) as u64);
        let parts = [
            (Some(CauseKind::Cpu), on_cpu),
            (Some(CauseKind::Queued), queued),
            (None, ns.saturating_sub(on_cpu + queued)),
        ];
        for (kind, ns) in parts {
            own.entry(Work { kind, ..work }).or_default().ns += ns;
        }
    }
}

/// Divides running time that has no stack among the stacks of the thread's CPU samples.
pub(super) fn spread_over_cpu_samples(all: &CpuSamples, own: &mut Attributed) {
    let kinds = |mode| match mode {
        None => &[CauseKind::Cpu, CauseKind::Queued, CauseKind::Gil][..],
        Some(Mode::Launching) => &[CauseKind::Launch],
        Some(Mode::Syncing) => &[CauseKind::Sync],
        Some(Mode::Waiting) => &[CauseKind::Gpu],
    };
    let each =
        all.iter().flat_map(|(&(is_start_up, mode), cpu)| kinds(mode).iter().map(move |&it| (it, is_start_up, cpu)));
    for (kind, is_start_up, cpu) in each {
        let total: u64 = cpu.values().sum();
        let is_bare = |work: &Work| {
            (work.kind, work.is_start_up, work.stack, work.child) == (Some(kind), is_start_up, StackId::EMPTY, None)
        };
        let bare = take_out(own, |work| total > 0 && is_bare(work));
        let Some((&main, _)) = bare.iter().max_by_key(|(_, amount)| amount.ns) else { continue };
        let ns: u64 = bare.values().map(|amount| amount.ns).sum();
        for (&stack, &weight) in cpu {
            own.entry(Work { stack, ..main }).or_default().ns += (ns as f64 * weight as f64 / total as f64) as u64;
        }
        own.entry(main).or_default().waits += bare.values().map(|amount| amount.waits).sum::<u64>();
    }
}
