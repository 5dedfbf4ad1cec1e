//! Decides which differences are changes, which only follow from others, and which are noise.

use rustc_hash::FxHashMap;

use super::change::{CPU_TIME, Change, Verdict};
use super::item::Kind;
use super::noise::{self, Machine};

/// Work that runs until a deadline gets whatever CPU time the machine can spare. It is known by its time with the
/// queueing being the same to within this share.
const SAME_WITH_QUEUEING: f64 = 0.03;

pub(super) fn judge(totals: &mut [Change], changes: &mut [Change], machine: &Machine) {
    let wall = &totals[0];
    let walls =
        Walls { before: wall.times()[0], after: wall.times()[1], net: wall.amounts()[1].time - wall.amounts()[0].time };
    let job_ns = totals.iter().map(|total| total.amounts()[0].time).fold(0.0, f64::max);
    let mut kind_ns = FxHashMap::<Kind, f64>::default();
    for change in changes.iter() {
        *kind_ns.entry(change.kind).or_default() += change.amounts()[0].time;
    }
    for change in changes.iter_mut() {
        // A few ranges or kernels in a long job are what the user has chosen to look at.
        let is_chosen = matches!(change.kind, Kind::Range | Kind::Call | Kind::Kernel);
        let whole_ns = if is_chosen { job_ns.min(kind_ns[&change.kind]) } else { job_ns };
        judge_item(change, machine, whole_ns, &walls);
    }
    drop_renamed_commands(changes);
    for total in totals.iter_mut() {
        judge_total(total, changes, machine);
    }
    judge_waiters(&totals[0], changes, &walls);
}

struct Walls {
    before: f64,
    after: f64,
    /// The difference without time queued.
    net: f64,
}

impl Walls {
    fn ratio(&self) -> f64 {
        self.after / self.before.max(1.0)
    }
}

/// Sets the excess and the noise, and returns whether the one is beyond the other.
fn measure(change: &mut Change, machine: &Machine, whole_ns: f64) -> bool {
    let [before, after] = change.amounts();
    change.excess = machine.excess(after.time - before.time, before.cpu);
    change.noise += machine.noise(change.kind, &before, &after).max(noise::floor(change, whole_ns));
    let [earlier, later] = [before, after].map(|it| it.time + it.queued);
    let is_bound_by_clock = (later - earlier).abs() < (SAME_WITH_QUEUEING * earlier).min(change.excess.abs() / 4.0);
    change.excess.abs() > change.noise && !is_bound_by_clock
}

fn direction(change: &Change) -> Verdict {
    match (change.before, change.after) {
        (None, _) => Verdict::New,
        (_, None) => Verdict::Gone,
        _ if change.excess > 0.0 => Verdict::Slower,
        _ => Verdict::Faster,
    }
}

fn judge_item(change: &mut Change, machine: &Machine, whole_ns: f64, walls: &Walls) {
    let is_beyond_noise = measure(change, machine, whole_ns);
    let ([before, after], sign) = (change.amounts(), change.excess.signum());
    change.weight = machine.excess(after.own - before.own, before.own_cpu);
    let is_own_doing = match change.kind {
        Kind::Wait => {
            // Of equal workers, the path goes through one. A thread that polls sleeps for as long as the job lasts.
            let on_path = sign * (after.on_path - before.on_path);
            let holds_up_job = on_path > change.excess.abs().min(walls.net.abs()).max(change.noise) / 5.0;
            let (less, more) = (before.own.min(after.own), before.own.max(after.own));
            let is_new_sleep = more - less > change.noise && more > 4.0 * less * walls.ratio().max(1.0 / walls.ratio());
            change.weight = if holds_up_job || is_new_sleep { change.excess } else { 0.0 };
            holds_up_job || is_new_sleep
        }
        _ => sign * (change.excess - (after.waiting - before.waiting)) > change.noise,
    };
    change.verdict = match (is_beyond_noise, is_own_doing) {
        (true, true) => direction(change),
        (true, false) => Verdict::Indirect,
        (false, _) => Verdict::Noise,
    };
}

/// A command that is new or gone, of a program that takes as long as it did, was most likely run on a renamed file.
fn drop_renamed_commands(changes: &mut [Change]) {
    let programs = changes.iter().filter(|it| it.kind == Kind::Program && it.verdict.is_change());
    let changed = Vec::from_iter(programs.map(|it| (it.program.clone(), it.excess > 0.0)));
    for change in changes.iter_mut().filter(|it| it.kind == Kind::Command) {
        let is_unmatched = matches!(change.verdict, Verdict::New | Verdict::Gone);
        if is_unmatched && !changed.contains(&(change.program.clone(), change.excess > 0.0)) {
            change.verdict = Verdict::Noise;
        }
    }
}

/// The most of the total's excess that the changes of any one kind account for, as a share.
fn explained_share(total: &Change, changes: &[Change]) -> f64 {
    let kinds: &[Kind] = match total.name.as_str() {
        _ if total.is_wall_time() => {
            &[Kind::Function, Kind::Wait, Kind::Program, Kind::Command, Kind::Range, Kind::Kernel]
        }
        CPU_TIME => &[Kind::Function, Kind::Program, Kind::Command],
        _ => &[Kind::Kernel],
    };
    let share = |&kind: &Kind| {
        let changed = changes.iter().filter(|change| change.kind == kind && change.verdict.is_change());
        changed.map(|change| change.weight).sum::<f64>() / total.excess
    };
    kinds.iter().map(share).fold(0.0, f64::max)
}

/// A total has changed if it is beyond its own noise, or if items that have changed account for most of it.
fn judge_total(total: &mut Change, changes: &[Change], machine: &Machine) {
    let whole_ns = total.amounts()[0].time;
    let is_beyond_noise = measure(total, machine, whole_ns);
    let is_explained = total.excess.abs() > noise::floor(total, whole_ns) && explained_share(total, changes) > 0.5;
    let is_visible = total.difference() * total.excess > 0.0;
    total.verdict = if (is_beyond_noise || is_explained) && is_visible { direction(total) } else { Verdict::Noise };
}

/// Waits for other threads grow with the wall time. Where nothing else explains that, as when workers begin to contend
/// for a lock, those that grew far more than it did are the change.
fn judge_waiters(wall: &Change, changes: &mut [Change], walls: &Walls) {
    let is_unexplained = wall.verdict.is_change() && explained_share(wall, changes) < 0.5;
    let has_any_change = wall.verdict.is_change() || changes.iter().any(|change| change.verdict.is_change());
    for change in changes.iter_mut().filter(|change| change.verdict == Verdict::Indirect) {
        let [before, after] = change.times();
        let beyond_wall = after - before * walls.ratio();
        let is_outsized =
            beyond_wall * wall.excess > 0.0 && beyond_wall.abs() > after.max(before * walls.ratio()) / 2.0;
        if is_unexplained && is_outsized && change.excess * wall.excess > 0.0 {
            (change.verdict, change.weight) = (direction(change), change.excess);
        } else if !has_any_change {
            change.verdict = Verdict::Noise;
        }
    }
}
