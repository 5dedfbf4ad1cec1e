//! How two recordings differ in what they could see, which must not pass for a change in the job.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::item::{Function, Kind};
use super::read::{Coverage, Run};
use crate::model::text;

const SIDES: [&str; 2] = ["BEFORE", "AFTER"];
/// Time that cannot be compared is mentioned if it is this share of the job's time.
const NOTABLE_SHARE: f64 = 0.05;
/// Events are not compared if more than one in this many were lost.
const MAX_LOSS: u64 = 100;

/// Whether it means anything that one has more time than the other.
pub(super) fn cover_the_same(before: &Run, after: &Run) -> bool {
    before.is_whole == after.is_whole && before.wall.count > 0 && after.wall.count > 0
}

/// Takes out the items that only one recording could have had, and returns the notes for the user.
pub(super) fn remove_incomparable(before: &mut Run, after: &mut Run) -> Vec<String> {
    let mut notes = circumstances([before, after]);
    notes.extend(remove_events(before, after));
    notes.extend(remove_samples(before, after));
    if !(before.is_whole && after.is_whole) {
        for run in [before, after] {
            run.tables.retain(|kind, _| !matches!(kind, Kind::Program | Kind::Command));
        }
    }
    notes
}

fn circumstances(runs: [&Run; 2]) -> Vec<String> {
    let [before, after] = runs;
    let mut notes = Vec::new();
    for (_, side) in runs.into_iter().zip(SIDES).filter(|(run, _)| run.wall.count == 0) {
        notes.push(format!("{side} captured nothing, so there are no verdicts. `forkline explain` says why."));
    }
    match runs.map(|run| run.is_whole) {
        [true, true] => {}
        [false, false] => notes.push(
            "Both cover only a part of their job, so programs are not compared. Times are totals, which compare only \
             if the two parts did the same work."
                .to_owned(),
        ),
        [is_whole, _] => notes.push(format!(
            "{} covers only a part of its job, so there are no verdicts. Record both to the end, with the same \
             --delay, --duration, --keep and triggers.",
            SIDES[usize::from(is_whole)]
        )),
    }
    if before.outcome != after.outcome {
        notes.push(format!("The command ended differently: {} in BEFORE, {} in AFTER.", before.outcome, after.outcome));
    }
    for (run, side) in
        runs.into_iter().zip(SIDES).filter(|(run, _)| run.stalled_ns as f64 > NOTABLE_SHARE * run.wall.time)
    {
        let time = text::duration(run.stalled_ns);
        notes
            .push(format!("In {side} the job waited {time} for forkline, which counts as noise. Raise --buffer-size."));
    }
    if before.host != after.host {
        notes.push(format!("They were recorded on different hosts, {} and {}.", before.host, after.host));
    }
    notes
}

fn remove_events(before: &mut Run, after: &mut Run) -> Vec<String> {
    let mut notes = Vec::new();
    let kinds = [
        (Kind::Range, "NVTX ranges", "-t"),
        (Kind::Call, "timed calls", "--hook and --python-functions"),
        (Kind::Kernel, "kernels", "-t"),
    ];
    let lossy = [&*before, &*after].iter().position(|run| run.lost_events > run.events / MAX_LOSS);
    for (kind, plural, option) in kinds {
        let note = match ([&*before, &*after].map(|run| run.tables.contains_key(&kind)), lossy) {
            ([false, false], _) => continue,
            ([true, true], Some(side)) => {
                format!("{} lost events, so {plural} are not compared. `forkline explain` says why.", SIDES[side])
            }
            ([true, true], None) if kind == Kind::Range && before.nvtx_filter != after.nvtx_filter => {
                keep_common(before, after, kind);
                notes.push("They chose different NVTX domains, so only the ranges in both are compared.".to_owned());
                continue;
            }
            ([true, true], None) => {
                if kind == Kind::Call && !have_same_keys(before, after, kind) {
                    notes.push("A call that is new or gone may only mean that the patterns differed.".to_owned());
                }
                continue;
            }
            ([in_before, _], _) => format!(
                "{} has no {plural}, so those are not compared. Record both with the same {option}.",
                SIDES[usize::from(in_before)]
            ),
        };
        notes.push(note);
        for run in [&mut *before, &mut *after] {
            run.tables.remove(&kind);
            if kind == Kind::Kernel {
                run.gpu = None;
            }
        }
    }
    notes
}

fn have_same_keys(before: &Run, after: &Run, kind: Kind) -> bool {
    let (earlier, later) = (&before.tables[&kind].items, &after.tables[&kind].items);
    earlier.len() == later.len() && earlier.keys().all(|key| later.contains_key(key))
}

fn keep_common(before: &mut Run, after: &mut Run, kind: Kind) {
    if let Some((earlier, later)) = before.tables.get_mut(&kind).zip(after.tables.get_mut(&kind)) {
        earlier.items.retain(|key, _| later.items.contains_key(key));
        later.items.retain(|key, _| earlier.items.contains_key(key));
    }
}

/// What one recording lacks of a program that the other has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Python,
    Native,
}

/// The gap that keeps a function from being compared, with the side that has it.
fn gap(kind: Kind, function: &Function, sides: [Coverage; 2]) -> Option<(Gap, usize)> {
    let [before, after] = sides;
    let shares = sides.map(|side| side.native_share());
    match kind {
        _ if before.has_python != after.has_python => Some((Gap::Python, usize::from(before.has_python))),
        _ if function.python_line.is_some() => None,
        Kind::Wait => (before.has_states != after.has_states).then_some((Gap::Native, usize::from(before.has_states))),
        _ => (shares[0].min(shares[1]) < shares[0].max(shares[1]) / 2.0)
            .then_some((Gap::Native, usize::from(shares[0] > shares[1]))),
    }
}

fn remove_samples(before: &mut Run, after: &mut Run) -> Vec<String> {
    let mut gaps = BTreeSet::new();
    let coverages = [&before.coverage, &after.coverage];
    let notable_ns = NOTABLE_SHARE * before.wall.time.max(before.cpu.map_or(0.0, |cpu| cpu.time));
    for (side, tables) in [&mut before.tables, &mut after.tables].into_iter().enumerate() {
        // By kind of gap, and then by the side that has the gap.
        let mut removed_ns = [[0.0; 2]; 2];
        for (&kind, table) in tables.iter_mut().filter(|(kind, _)| kind.is_sampled()) {
            table.items.retain(|_, item| {
                let Some(function) = &item.function else { return true };
                let own = coverages[side].of(&function.program, Coverage::default());
                let sides = coverages.map(|coverage| coverage.of(&function.program, own));
                if let Some((gap, lacking)) = gap(kind, function, sides) {
                    let removed = &mut removed_ns[gap as usize][lacking];
                    *removed += item.amount.cpu + item.amount.on_path;
                    if *removed > notable_ns {
                        gaps.insert((gap, lacking, function.program.clone()));
                    }
                    return false;
                }
                if kind == Kind::Function && function.python_line.is_none() {
                    // A brief process is only partly sampled, and not as far in each run.
                    let [a, b] = sides.map(|side| side.native_share());
                    item.amount.slack += item.amount.time * (a - b).abs() / a.max(b).max(0.01);
                }
                true
            });
        }
    }
    gap_notes(&Vec::from_iter(gaps))
}

/// A note for each kind of gap on each side. `gaps` are sorted, and each has its side and its program.
fn gap_notes(gaps: &[(Gap, usize, Rc<str>)]) -> Vec<String> {
    const LISTED_PROGRAMS: usize = 3;
    let mut notes = Vec::new();
    for alike in gaps.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (gap, side, _) = alike[0];
        let (samples, option) = match gap {
            Gap::Python => ("Python", "--python-sampling"),
            Gap::Native => ("native", "--sample"),
        };
        let programs = text::listed(&Vec::from_iter(alike.iter().map(|(.., program)| program)), LISTED_PROGRAMS);
        notes.push(format!(
            "{} lacks {samples} samples of {programs}, so its functions are not compared. Record both with the same \
             -t and {option}, or see `forkline explain`.",
            SIDES[side]
        ));
    }
    notes
}
