//! How much two equal runs may differ.
//!
//! A machine that is shared does the same work in more CPU time on one run than on the next. That slows everything
//! alike, so it is estimated from the items and taken out. What is left must exceed the error of sampling, the spread
//! of instances, a share of the item's own time, and a floor.

use super::change::Change;
use super::item::{Amount, Kind};
use super::read::Run;
use crate::model::text;

const MS: f64 = 1e6;
const SIGMAS: f64 = 3.0;
/// Each of these is a share, on an idle machine and on a busy one: by how much its speed may differ between runs,
const MAX_DRIFT: (f64, f64) = (0.08, 0.35);
/// and by how much an item's CPU time may differ beyond that,
const ITEM_SCATTER: (f64, f64) = (0.08, 0.25);
/// and the whole job's.
const JOB_SCATTER: (f64, f64) = (0.04, 0.12);
/// The same for time on no CPU.
const IDLE_SCATTER: f64 = 0.04;
/// A machine counts as wholly busy if threads spend this share of their runnable time queued.
const BUSY_QUEUED_SHARE: f64 = 0.5;
/// A smaller item says nothing of the machine's speed.
const MIN_REFERENCE_NS: f64 = 40.0 * MS;

pub(super) struct Machine {
    /// From 0 to 1.
    busy: f64,
    /// CPU time after, over CPU time before, for the same work.
    drift: f64,
}

impl Machine {
    pub fn estimate(before: &Run, after: &Run, changes: &[Change]) -> Self {
        let queued_share = [before, after].map(|run| run.queued_share.unwrap_or(1.0)).into_iter().fold(0.0, f64::max);
        let busy = if before.host == after.host { (queued_share / BUSY_QUEUED_SHARE).min(1.0) } else { 1.0 };
        let mut machine = Self { busy, drift: 1.0 };
        // Each kind divides the same time in its own way, and any that shows most of it unchanged proves the machine so.
        let cpu = before.cpu.map_or(0.0, |cpu| cpu.time);
        let ratios = [Kind::Function, Kind::Range, Kind::Command].map(|kind| common_ratio(changes, kind, cpu));
        let totals = before.cpu.zip(after.cpu).filter(|_| cpu > 0.0).map(|(before, after)| after.time / before.time);
        let nearest = ratios.into_iter().flatten().min_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs()));
        let limit = 1.0 + machine.between(MAX_DRIFT);
        machine.drift = nearest.or(totals).unwrap_or(1.0).clamp(1.0 / limit, limit);
        machine
    }

    fn between(&self, (idle, busy): (f64, f64)) -> f64 {
        idle + (busy - idle) * self.busy
    }

    /// What is left of a `difference` in time once that of the machine's speed is taken out. The estimate of the speed
    /// can explain a difference, but never make one.
    pub fn excess(&self, difference: f64, cpu_before: f64) -> f64 {
        (difference - cpu_before * (self.drift - 1.0)).clamp(difference.min(0.0), difference.max(0.0))
    }

    /// The excess that two equal runs could have.
    pub fn noise(&self, kind: Kind, before: &Amount, after: &Amount) -> f64 {
        let least = |part: fn(&Amount) -> f64| part(before).min(part(after)).max(0.0);
        let scatter = self.between(if kind == Kind::Job { JOB_SCATTER } else { ITEM_SCATTER });
        let proportional = scatter * least(|it| it.cpu) + IDLE_SCATTER * least(|it| it.time - it.cpu);
        // One slow instance must not hide behind the spread that it makes itself, nor any behind unlike work.
        let spread = (2.0 * least(variance_of_total)).min((least(|it| it.time) / 10.0).powi(2));
        let random = SIGMAS * (before.variance + after.variance + spread).sqrt();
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

/// The least excess that counts, for an item of a whole that took `whole_ns`.
pub(super) fn floor(change: &Change, whole_ns: f64) -> f64 {
    let is_repeated = change.amounts().iter().all(|amount| amount.count >= 10);
    let absolute = match change.kind {
        Kind::Kernel => 0.1 * MS,
        Kind::Range | Kind::Call if is_repeated => 10.0 * MS,
        Kind::Job if change.amounts()[0].cpu == 0.0 && !change.is_wall_time() => MS,
        Kind::Job | Kind::Wait => 50.0 * MS,
        _ => 30.0 * MS,
    };
    (whole_ns / 100.0).max(absolute)
}

/// The variance of a sum of as many instances again.
fn variance_of_total(amount: &Amount) -> f64 {
    let (count, total) = (amount.count as f64, amount.time + amount.queued);
    if count < 2.0 { 0.0 } else { (amount.squares - total * total / count) * count / (count - 1.0) }
}

/// The ratio nearest to 1 within the middle half of the kind's items, if those have enough of the `cpu` time.
fn common_ratio(changes: &[Change], kind: Kind, cpu: f64) -> Option<f64> {
    let (mut ratios, mut covered) = (Vec::new(), 0.0);
    for change in changes.iter().filter(|change| change.kind == kind) {
        let [before, after] = change.amounts().map(|amount| amount.own_cpu);
        if before.min(after) >= MIN_REFERENCE_NS {
            // Plain weights would let the largest item, which may be the one that changed, outvote all others.
            ratios.push((after / before, before.min(after).sqrt()));
            covered += before;
        }
    }
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let quantile = |share: f64| {
        let mut rest = share * ratios.iter().map(|(_, weight)| weight).sum::<f64>();
        for &(ratio, weight) in &ratios {
            rest -= weight;
            if rest <= 0.0 {
                return Some(ratio);
            }
        }
        None
    };
    let (low, high) = (quantile(0.25)?, quantile(0.75)?);
    (covered > cpu / 3.0).then(|| 1.0_f64.clamp(low, high))
}
