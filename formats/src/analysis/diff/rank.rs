//! Puts the largest changes first, and a cause before what contains it.

use rustc_hash::FxHashMap;

use super::change::{Change, Verdict};
use super::item::Kind;

/// A change of another kind with this share of the largest may be the same one, seen more closely.
const SAME_CHANGE: f64 = 0.6;
/// The same for a function of the program that has the largest.
const PART_OF_PROGRAM: f64 = 0.3;
/// How many rows are ordered with that in mind.
const CAREFULLY_RANKED: usize = 50;

pub(super) fn rank(mut changes: Vec<Change>) -> Vec<Change> {
    remove_sole_commands(&mut changes);
    let class = |change: &Change| (!change.verdict.is_change(), change.verdict != Verdict::Indirect);
    changes.sort_unstable_by(|a, b| {
        let by_size =
            b.weight.abs().total_cmp(&a.weight.abs()).then(b.difference().abs().total_cmp(&a.difference().abs()));
        class(a).cmp(&class(b)).then(by_size).then_with(|| (a.kind, &a.name).cmp(&(b.kind, &b.name)))
    });
    let changed = changes.partition_point(|change| change.verdict.is_change());
    for first in 0..changed.min(CAREFULLY_RANKED) {
        let closest = closest_view(&changes[first..changed]);
        changes[first..=first + closest].rotate_right(1);
    }
    changes
}

/// The position of the change that says most about the first, which is the largest.
fn closest_view(changes: &[Change]) -> usize {
    let (largest, mut seen) = (&changes[0], Vec::new());
    let mut best = 0;
    for (position, change) in changes.iter().enumerate() {
        let is_inside = largest.kind >= Kind::Command && change.program == largest.program;
        let least = if is_inside && change.kind == Kind::Function { PART_OF_PROGRAM } else { SAME_CHANGE };
        // The items of one kind do not overlap, so they stay in order of size.
        if change.weight / largest.weight >= least && !seen.contains(&change.kind) {
            seen.push(change.kind);
            if specificity(change) > specificity(&changes[best]) {
                best = position;
            }
        }
    }
    best
}

/// Of two items that gained the same time, the one that had less before is the nearer to the cause.
fn specificity(change: &Change) -> f64 {
    let [before, after] = change.times();
    let preference = match change.kind {
        Kind::Kernel | Kind::Call => 1.3,
        Kind::Function | Kind::Wait => 1.15,
        Kind::Range => 1.0,
        Kind::Command => 0.8,
        Kind::Program | Kind::Job => 0.7,
    };
    preference * (after - before).abs() / before.max(after).max(1.0)
}

/// A program's only command would repeat its row.
fn remove_sole_commands(changes: &mut Vec<Change>) {
    let mut commands = FxHashMap::<_, usize>::default();
    for change in changes.iter().filter(|change| change.kind == Kind::Command) {
        *commands.entry(change.program.clone()).or_default() += 1;
    }
    changes.retain(|change| change.kind != Kind::Command || commands[&change.program] > 1);
}
