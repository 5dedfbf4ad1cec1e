//! Puts like siblings together, apart from those that stand out.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::filter::Kept;
use crate::model::{Process, ProcessId};

/// Fewer runs of a program than this keep their own lines.
const MIN_FOLDED: usize = 9;
/// The same for runs whose labels are all equal.
const MIN_FOLDED_EQUAL: usize = 5;
/// A run stands out if it takes this many times the median, and one part in [`OUTLIER_SHARE`] of the recording's time.
const OUTLIER_FACTOR: u64 = 3;
const OUTLIER_SHARE: u64 = 50;
const MAX_OUTLIERS: usize = 3;

/// One process, or like ones in order of birth.
pub(super) type Entry<'a> = Vec<&'a Process>;

/// The entries for the children of `parents`, in order of birth. Children of several parents count as siblings.
pub(super) fn children<'a>(
    kept: &Kept<'a>,
    parents: Option<&Entry<'a>>,
    pinned: &FxHashSet<ProcessId>,
) -> Vec<Entry<'a>> {
    let siblings = match parents {
        Some(parents) => Vec::from_iter(parents.iter().flat_map(|parent| kept.children(Some(parent))).copied()),
        None => kept.children(None).to_vec(),
    };
    let is_under_fold = parents.is_some_and(|parents| parents.len() > 1);
    let mut by_program = IndexMap::<_, Entry, FxBuildHasher>::default();
    for process in siblings {
        let outcome = (process.outcome(), Vec::from_iter(process.failed_execs.iter().map(|it| (&it.path, it.cause))));
        by_program.entry((kept.recording.host_of(process), process.name(), outcome)).or_default().push(process);
    }
    let mut entries = Vec::new();
    for mut alike in by_program.into_values() {
        if !is_under_fold && !should_fold(kept, &alike) {
            entries.extend(alike.into_iter().map(|process| vec![process]));
            continue;
        }
        let outliers = if is_under_fold { Vec::new() } else { outliers(kept, &alike) };
        let stands_out = |process: &mut &Process| pinned.contains(&process.id) || outliers.contains(&process.id);
        entries.extend(alike.extract_if(.., stands_out).map(|process| vec![process]));
        entries.extend((!alike.is_empty()).then_some(alike));
    }
    entries.sort_by_key(|entry| entry[0].id);
    entries
}

fn should_fold(kept: &Kept, alike: &Entry) -> bool {
    let label = |process| kept.recording.label_of(process);
    alike.len() >= MIN_FOLDED
        || (alike.len() >= MIN_FOLDED_EQUAL && alike.iter().all(|it| label(it) == label(alike[0])))
}

fn outliers(kept: &Kept, alike: &Entry) -> Vec<ProcessId> {
    let mut lives = Vec::from_iter(alike.iter().map(|process| (kept.subtree(process).longest_ns, process.id)));
    lives.sort_unstable();
    let least_ns = lives[lives.len() / 2].0.saturating_mul(OUTLIER_FACTOR).max(kept.recording.end() / OUTLIER_SHARE);
    lives.iter().rev().take(MAX_OUTLIERS).filter(|&&(ns, _)| ns > least_ns).map(|&(_, id)| id).collect()
}
