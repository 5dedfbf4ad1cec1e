//! Decides which differences are changes, which only follow from others, and which are noise.

use rustc_hash::FxHashMap;

use super::change::{CPU_TIME, Change, GPU_TIME, Verdict};
use super::item::Kind;
use super::noise::{self, Machine};

/// Times that include queueing are the same if they differ by less than this share.
const SAME_WITH_QUEUEING: f64 = 0.03;
/// Items that have changed make a change of a total if they come to this share of it.
const MIN_EXPLAINED: f64 = 0.03;
/// A function with this share of its program's change is the cause of it.
const MAIN_SHARE: f64 = 0.7;
/// Two sampled times are the same if they are within a sample or two, and their standard error is small enough to tell.
const SAME_SAMPLED_NS: f64 = 20e6;
const MAX_SAMPLING_ERROR_NS: f64 = 30e6;

/// The first of the `totals` is the wall time.
pub(super) fn judge(totals: &mut [Change], changes: &mut [Change], machine: &Machine) {
    let [before, after] = totals[0].times();
    let [net_before, net_after] = totals[0].amounts().map(|it| it.time);
    let wall = Wall { difference: after - before, ratio: after / before.max(1.0), net: net_after - net_before };
    let job_ns = totals.iter().map(|total| total.amounts()[0].time).fold(0.0, f64::max);
    let mut kind_ns = FxHashMap::<Kind, f64>::default();
    for change in changes.iter() {
        *kind_ns.entry(change.kind).or_default() += change.amounts()[0].time;
    }
    let is_on_clock = |change: &&Change| change.kind == Kind::Function && is_bound_by_clock(change, &wall);
    let on_clock_ns: f64 = changes.iter().filter(is_on_clock).map(|change| change.difference().abs()).sum();
    let containers = changes.iter_mut().filter(|change| matches!(change.kind, Kind::Command | Kind::Program));
    for container in containers.chain(totals.iter_mut().filter(|total| total.name != GPU_TIME)) {
        container.noise += on_clock_ns.min(container.amounts()[0].cpu.max(container.amounts()[1].cpu) / 2.0);
    }
    for change in changes.iter_mut() {
        // A few ranges or kernels in a long job are what the user has chosen to look at.
        let is_chosen = matches!(change.kind, Kind::Range | Kind::Call | Kind::Kernel);
        let whole_ns = if is_chosen { job_ns.min(kind_ns[&change.kind]) } else { job_ns };
        judge_item(change, machine, whole_ns, &wall);
    }
    drop_renamed_commands(changes);
    if let Some(cpu) = totals.iter().find(|total| total.name == CPU_TIME) {
        corroborate(cpu, changes, machine, &wall);
    }
    for total in totals.iter_mut() {
        judge_total(total, changes, machine, &wall);
    }
    name_main_functions(totals, changes, &wall);
    judge_waiters(&totals[0], changes, &wall);
}

/// How the wall time has changed.
struct Wall {
    difference: f64,
    ratio: f64,
    /// The difference without time queued.
    net: f64,
}

/// Sets the excess and the noise, and returns whether the one is beyond the other.
fn measure(change: &mut Change, machine: &Machine, whole_ns: f64, wall: &Wall) -> bool {
    let [before, after] = change.amounts();
    change.excess = machine.excess(after.time - before.time, before.cpu);
    change.noise += machine.noise(change.kind, &before, &after).hypot(noise::floor(change, whole_ns));
    change.excess.abs() > change.noise && !is_bound_by_clock(change, wall)
}

/// Work that runs until a deadline gets whatever CPU time the machine can spare, so only its time with the queueing
/// stays the same. A regression on a machine that was less busy can look like that by chance, so it takes either a wall
/// time that agrees, or few enough visits for the two times to be the same to within a sample or two.
fn is_bound_by_clock(change: &Change, wall: &Wall) -> bool {
    let [before, after] = change.amounts();
    let [earlier, later] = [before, after].map(|it| it.time + it.queued);
    let gap = (later - earlier).abs();
    let wall_agrees =
        gap < SAME_WITH_QUEUEING * earlier && wall.difference.abs() < (after.queued - before.queued).abs();
    let is_exact =
        change.kind == Kind::Function && gap < SAME_SAMPLED_NS && before.variance.sqrt() < MAX_SAMPLING_ERROR_NS;
    gap < (after.time - before.time).abs() / 4.0 && (wall_agrees || is_exact)
}

fn direction(change: &Change) -> Verdict {
    match (change.before, change.after) {
        (None, _) => Verdict::New,
        (_, None) => Verdict::Gone,
        _ if change.excess > 0.0 => Verdict::Slower,
        _ => Verdict::Faster,
    }
}

fn judge_item(change: &mut Change, machine: &Machine, whole_ns: f64, wall: &Wall) {
    let is_beyond_noise = measure(change, machine, whole_ns, wall);
    let ([before, after], sign) = (change.amounts(), change.excess.signum());
    change.weight = machine.excess(after.own - before.own, before.own_cpu);
    let is_own_doing = match change.kind {
        Kind::Wait => {
            // Of equal workers, the path goes through one. A thread that polls sleeps for as long as the job lasts.
            let on_path = sign * (after.on_path - before.on_path);
            let holds_up_job = on_path > change.excess.abs().min(wall.net.abs()).max(change.noise) / 5.0;
            let (less, more) = (before.own.min(after.own), before.own.max(after.own));
            let is_new_sleep = more - less > change.noise && more > 4.0 * less * wall.ratio.max(1.0 / wall.ratio);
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

/// An error of sampling only moves time between functions, and leaves the job's CPU time as it is. So a function and
/// the job that are each well on the way to their noise, by about the same time, are together beyond it.
fn corroborate(cpu: &Change, changes: &mut [Change], machine: &Machine, wall: &Wall) {
    let [before, after] = cpu.amounts();
    let excess = machine.excess(after.time - before.time, before.cpu);
    let of_job = excess.abs() / (cpu.noise + machine.noise(Kind::Job, &before, &after)).max(1.0);
    for function in changes.iter_mut().filter(|it| it.kind == Kind::Function && it.verdict == Verdict::Noise) {
        let ([before, after], of_function) = (function.amounts(), function.excess.abs() / function.noise);
        // A slow spell of the machine moves both alike, but not for a function that ran throughout.
        let slices = before.slices | after.slices;
        let is_spread = slices.leading_zeros() + slices.trailing_zeros() <= u64::BITS / 2;
        let is_mostly_sampling = is_spread && noise::of_sampling(&before, &after) > 0.7 * function.noise;
        let is_same_time = (0.5..2.0).contains(&(excess / function.excess));
        let is_enough = of_job.min(of_function) > 0.5 && of_job + of_function > 1.25;
        if is_mostly_sampling && is_same_time && is_enough && !is_bound_by_clock(function, wall) {
            function.verdict = direction(function);
        }
    }
}

/// The most that the changes of any one kind add to the total, or take from it if `sign` is negative.
fn explained_ns(total: &Change, changes: &[Change], sign: f64) -> f64 {
    let groups: &[&[Kind]] = match total.name.as_str() {
        _ if total.is_wall_time() => &[
            &[Kind::Function, Kind::Wait],
            &[Kind::Program, Kind::Wait],
            &[Kind::Command, Kind::Wait],
            &[Kind::Range],
            &[Kind::Kernel],
        ],
        CPU_TIME => &[&[Kind::Function], &[Kind::Program], &[Kind::Command], &[Kind::Range]],
        _ => &[&[Kind::Kernel]],
    };
    let ns = |change: &Change| match change.amounts().map(|amount| amount.own_cpu) {
        [before, after] if total.name == CPU_TIME => {
            (after - before).clamp(change.weight.min(0.0), change.weight.max(0.0))
        }
        _ => change.weight,
    };
    let sum = |kinds: &&[Kind]| {
        let changed = changes.iter().filter(|change| kinds.contains(&change.kind) && change.verdict.is_change());
        sign * changed.map(ns).sum::<f64>()
    };
    groups.iter().map(sum).fold(0.0, f64::max)
}

/// A total has changed if it is beyond its own noise, or else by as much of its difference as changed items explain.
fn judge_total(total: &mut Change, changes: &[Change], machine: &Machine, wall: &Wall) {
    let [before, after] = total.amounts();
    let is_beyond_noise = measure(total, machine, before.time, wall) && total.difference() * total.excess > 0.0;
    let own = if is_beyond_noise { total.excess.abs().min(total.difference().abs()) } else { 0.0 };
    // A machine that was faster in one run can hide a change from the total, though not from the item.
    let likely = machine.likely_excess(after.time - before.time, before.cpu);
    let explained = |sign: f64| explained_ns(total, changes, sign).min((sign * total.excess).max(sign * likely));
    let least = noise::floor(total, before.time).max(MIN_EXPLAINED * before.time);
    let change = |sign: f64| {
        let own = if sign * total.excess > 0.0 { own } else { 0.0 };
        if explained(sign) > least { own.max(explained(sign)) } else { own }
    };
    let (slower, faster) = (change(1.0), change(-1.0));
    total.verdict = Verdict::Noise;
    if slower.max(faster) > 0.0 {
        total.excess = if slower > faster { slower } else { -faster };
        total.verdict = direction(total);
    }
}

/// The CPU time of a program or of the job is exact, so it can be beyond noise when that of its functions is not. A
/// function that has most of such a change has changed.
fn name_main_functions(totals: &[Change], changes: &mut [Change], wall: &Wall) {
    let programs = changes.iter().filter(|change| change.kind == Kind::Program);
    let containers = programs.chain(totals.iter().filter(|total| total.name == CPU_TIME));
    let changed =
        Vec::from_iter(containers.filter(|it| it.verdict.is_change()).map(|it| (it.program.clone(), it.excess)));
    for function in changes.iter_mut().filter(|it| it.kind == Kind::Function && it.verdict == Verdict::Noise) {
        let has_most = |(program, excess): &(Option<String>, f64)| {
            (program.is_none() || *program == function.program) && function.excess / excess > MAIN_SHARE
        };
        if function.excess.abs() > function.noise / 2.0
            && changed.iter().any(has_most)
            && !is_bound_by_clock(function, wall)
        {
            function.verdict = direction(function);
        }
    }
}

/// Waits for other threads grow with the wall time. Where nothing else explains that, as when workers begin to contend
/// for a lock, those that grew far more than it did are the change.
fn judge_waiters(total: &Change, changes: &mut [Change], wall: &Wall) {
    let explained = explained_ns(total, changes, total.excess.signum());
    let is_unexplained = total.verdict.is_change() && explained < total.excess.abs() / 2.0;
    let has_any_change = total.verdict.is_change() || changes.iter().any(|change| change.verdict.is_change());
    for change in changes.iter_mut().filter(|change| change.verdict == Verdict::Indirect) {
        let [before, after] = change.times();
        let scaled = before * wall.ratio;
        let is_outsized = if total.excess > 0.0 { after > 2.0 * scaled } else { scaled > 2.0 * after };
        if is_unexplained && is_outsized && change.excess * total.excess > 0.0 {
            (change.verdict, change.weight) = (direction(change), change.excess);
        } else if !has_any_change {
            change.verdict = Verdict::Noise;
        }
    }
}
