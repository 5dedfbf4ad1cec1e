//! How much two equal runs may differ.
//!
//! A machine that is shared does the same work in more CPU time on one run than on the next. That slows everything
//! alike, so it is estimated from the items and taken out. What is left must exceed the error of sampling, the spread
//! of instances, a share of the item's own time, and a floor.

use super::change::Change;
use super::drift::Ratios;
use super::item::{Amount, Kind};
use super::read::Run;
use crate::model::text;

const MS: f64 = 1e6;
const SIGMAS: f64 = 3.0;
/// By how much the machine's speed may differ between runs.
const MAX_DRIFT: Share = Share { idle: 0.08, busy: 0.3 };
/// By how much the whole job's CPU time may differ beyond the drift.
const JOB_SCATTER: Share = Share { idle: 0.08, busy: 0.2 };
/// The same for an item that is spread over the run.
const SPREAD_SCATTER: Share = Share { idle: 0.1, busy: 0.22 };
/// The same for an item that ran in one short stretch, such as while the core's other hardware thread was idle.
const BRIEF_SCATTER: Share = Share { idle: 0.45, busy: 0.6 };
/// An item that takes longer than this has met the machine at several speeds.
const BRIEF_NS: f64 = 2000.0 * MS;
/// The share by which time on no CPU may differ, and the least for any time.
const MIN_SCATTER: f64 = 0.04;
/// A machine counts as wholly busy if threads spend this share of their runnable time queued.
const BUSY_QUEUED_SHARE: f64 = 0.1;

/// A share of a time, on an idle machine and on a wholly busy one.
struct Share {
    idle: f64,
    busy: f64,
}

pub(super) struct Machine {
    /// From 0 to 1.
    busy: f64,
    /// CPU time after, over CPU time before, for the same work: the estimate nearest to 1, and the likeliest.
    drift: f64,
    likely_drift: f64,
    /// The scatter that the items show, if there are enough to tell.
    seen_scatter: Option<f64>,
}

impl Machine {
    pub fn estimate(before: &Run, after: &Run, changes: &[Change]) -> Self {
        let queued_share = [before, after].map(|run| run.queued_share.unwrap_or(1.0)).into_iter().fold(0.0, f64::max);
        let busy = if before.host == after.host { (queued_share / BUSY_QUEUED_SHARE).min(1.0) } else { 1.0 };
        let [cpu_before, cpu_after] = [before, after].map(|run| run.cpu.map_or(0.0, |cpu| cpu.time));
        let kinds = [Kind::Function, Kind::Range, Kind::Command].map(|kind| Ratios::of(changes, kind, cpu_before));
        let kinds = Vec::from_iter(kinds.into_iter().flatten());
        // Each kind divides the same time in its own way. If any finds most of it unchanged, the machine's speed
        // was the same.
        let least = kinds.iter().map(Ratios::least_drift).min_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs()));
        let of_totals = if cpu_before.min(cpu_after) > 0.0 { cpu_after / cpu_before } else { 1.0 };
        let likely = kinds.iter().filter(|ratios| ratios.len() >= 3).max_by_key(|ratios| ratios.len());
        let seen_scatter = kinds.iter().filter_map(Ratios::scatter).min_by(f64::total_cmp);
        let mut machine = Self { busy, drift: 1.0, likely_drift: 1.0, seen_scatter };
        let limit = 1.0 + machine.at_load(MAX_DRIFT);
        machine.drift = least.unwrap_or(of_totals).clamp(1.0 / limit, limit);
        machine.likely_drift = likely.map_or(machine.drift, |ratios| ratios.quantile(0.5).clamp(1.0 / limit, limit));
        machine
    }

    /// The share at this machine's load.
    fn at_load(&self, Share { idle, busy }: Share) -> f64 {
        idle + (busy - idle) * self.busy
    }

    /// What is left of a `difference` in time once that of the machine's speed is taken out. The estimate of the speed
    /// can explain a difference, but never make one.
    pub fn excess(&self, difference: f64, cpu_before: f64) -> f64 {
        (difference - cpu_before * (self.drift - 1.0)).clamp(difference.min(0.0), difference.max(0.0))
    }

    /// The same by the likeliest estimate, which can make a difference too.
    pub fn likely_excess(&self, difference: f64, cpu_before: f64) -> f64 {
        difference - cpu_before * (self.likely_drift - 1.0)
    }

    /// The share by which CPU time may differ beyond the drift.
    fn scatter(&self, kind: Kind, before: &Amount, after: &Amount) -> f64 {
        let extent = f64::from(before.slices.count_ones().min(after.slices.count_ones())) / f64::from(u64::BITS);
        let brevity = (1.0 - extent).min((BRIEF_NS / before.cpu.min(after.cpu).max(1.0)).sqrt());
        let (spread, brief) = (self.at_load(SPREAD_SCATTER), self.at_load(BRIEF_SCATTER));
        let assumed = if kind == Kind::Job { self.at_load(JOB_SCATTER) } else { spread + (brief - spread) * brevity };
        // A few items that agree may do so by chance, so they cannot take the allowance away altogether.
        self.seen_scatter.map_or(assumed, |seen| (seen + MIN_SCATTER).clamp(assumed / 3.0, assumed))
    }

    /// The excess that two equal runs could have.
    pub fn noise(&self, kind: Kind, before: &Amount, after: &Amount) -> f64 {
        let least = |part: fn(&Amount) -> f64| part(before).min(part(after)).max(0.0);
        let scatter = self.scatter(kind, before, after);
        let proportional = scatter * least(|it| it.cpu) + MIN_SCATTER * least(|it| it.time - it.cpu);
        // One slow instance must not hide behind the spread that it makes itself, nor any behind unlike work.
        let spread = (2.0 * least(variance_of_total)).min((least(|it| it.time) / 10.0).powi(2));
        let random = of_sampling(before, after).hypot(SIGMAS * spread.sqrt());
        random.hypot(proportional) + before.slack.max(after.slack)
    }

    pub fn notes(&self, totals: &[Change]) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(wall) = totals.iter().find(|total| total.is_wall_time()) {
            let queued = wall.amounts().map(|it| it.queued);
            if queued[0].max(queued[1]) > wall.times()[0] / 5.0 {
                let [before, after] = queued.map(|ns| text::duration(ns as u64));
                notes.push(format!(
                    "The machine was busy: the job waited for a CPU for {before} in BEFORE and {after} in AFTER. That \
                     is not counted as a change, and more counts as noise."
                ));
            }
        }
        if (self.drift - 1.0).abs() >= 0.05 {
            let (percent, more) = (100.0 * (self.drift - 1.0).abs(), if self.drift > 1.0 { "more" } else { "less" });
            notes.push(format!(
                "Nearly everything took {more} CPU time. Of that, {percent:.0}% is put down to the machine's speed."
            ));
        }
        notes
    }
}

/// The part of the noise that comes from sampling.
pub(super) fn of_sampling(before: &Amount, after: &Amount) -> f64 {
    SIGMAS * (before.variance + after.variance).sqrt()
}

/// The least excess that counts, for an item of a whole that took `whole_ns`.
pub(super) fn floor(change: &Change, whole_ns: f64) -> f64 {
    let is_repeated = change.amounts().iter().all(|amount| amount.count >= 10);
    let absolute = match change.kind {
        Kind::Kernel => 0.1 * MS,
        Kind::Range | Kind::Call if is_repeated => 10.0 * MS,
        Kind::Job if change.amounts()[0].cpu == 0.0 && !change.is_wall_time() => MS,
        Kind::Range | Kind::Call => 30.0 * MS,
        // On a busy machine a sample can hold for several periods, or be of the line after the one that ran.
        Kind::Function | Kind::Wait => 70.0 * MS,
        _ => 50.0 * MS,
    };
    (whole_ns / 100.0).max(absolute)
}

/// The variance of a sum of as many instances again.
fn variance_of_total(amount: &Amount) -> f64 {
    let (count, total) = (amount.count as f64, amount.time + amount.queued);
    if count < 2.0 { 0.0 } else { (amount.squares - total * total / count) * count / (count - 1.0) }
}
