//! Shortens paths to what tells them apart.

use rustc_hash::{FxHashMap, FxHashSet};

/// A path that needs more components than this to be told apart stays whole.
const MAX_COMPONENTS: usize = 8;

/// For each path, its fewest last components that no other path ends with.
pub(super) fn shortest<'a>(paths: impl IntoIterator<Item = &'a str>) -> FxHashMap<&'a str, &'a str> {
    let (distinct, mut found) = (FxHashSet::from_iter(paths), FxHashMap::default());
    for components in 1..=MAX_COMPONENTS {
        let mut counts = FxHashMap::<&str, usize>::default();
        for path in &distinct {
            *counts.entry(suffix(path, components)).or_default() += 1;
        }
        for &path in distinct.iter().filter(|path| counts[suffix(path, components)] == 1) {
            found.entry(path).or_insert(suffix(path, components));
        }
        if found.len() == distinct.len() {
            return found;
        }
    }
    for path in distinct {
        found.entry(path).or_insert(path);
    }
    found
}

/// The last components of a path.
pub(super) fn suffix(path: &str, components: usize) -> &str {
    path.trim_end_matches('/').rmatch_indices('/').nth(components - 1).map_or(path, |(at, _)| &path[at + 1..])
}
