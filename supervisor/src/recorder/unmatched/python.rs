//! Finds the `--python-functions` patterns that matched nowhere in the tree, and what the user may have meant.

use std::collections::BTreeSet;

use forkline_formats::model::UnmatchedHook;
use itertools::Itertools;

use super::patterns::{MAX_NEAR_MISSES, Patterns, typos};

const MAX_NAMES: usize = 100_000;

pub struct PythonSearch {
    patterns: Patterns,
    /// The functions that have run.
    names: BTreeSet<String>,
}

impl PythonSearch {
    pub fn new(patterns: Vec<String>) -> Self {
        Self { patterns: Patterns::new(patterns), names: BTreeSet::new() }
    }

    pub fn note_matches(&mut self, bits: u64) {
        self.patterns.note_matches(bits);
        if self.patterns.have_all_matched() {
            self.names.clear();
        }
    }

    pub fn note_function(&mut self, name: String) {
        if self.names.len() < MAX_NAMES && !self.patterns.have_all_matched() {
            self.names.insert(name);
        }
    }

    pub fn unmatched(&self) -> Vec<UnmatchedHook> {
        let report = |pattern: &String| {
            let near = self.names.iter().filter_map(|name| Some((distance(pattern, name)?, name.len(), name)));
            let near_misses = near.k_smallest(MAX_NEAR_MISSES).map(|(.., name)| name.clone()).collect();
            UnmatchedHook { pattern: pattern.clone(), near_misses }
        };
        self.patterns.unmatched().map(report).collect()
    }
}

/// How many typos lie between the pattern's parts and parts of the name, in the same order. A name may have more parts,
/// since people leave out a module or a class. Failing that, a function of the right name counts, wherever it is.
fn distance(pattern: &str, name: &str) -> Option<usize> {
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let wanted = Vec::from_iter(pattern.split('.').filter(|part| !part.trim_matches('*').is_empty()));
    let mut parts = name.split('.');
    let in_order = wanted.iter().map(|wanted| parts.find_map(|part| typos(wanted, part))).sum::<Option<usize>>();
    let by_last_part = || Some(typos(wanted.last()?, name.rsplit('.').next()?)? + 2 * wanted.len());
    in_order.filter(|_| !wanted.is_empty()).or_else(by_last_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_comes_first() {
        for (pattern, nearest) in [
            ("load_image", "mypkg.data.load_image"),
            ("mypkg", "mypkg.train.step"),
            ("mypgk.train.*", "mypkg.train.step"),
            ("*.dataset.__getitem__", "mypkg.data.Dataset.__getitem__"),
            ("other.step", "mypkg.train.step"),
        ] {
            let mut search = PythonSearch::new(vec![pattern.to_owned()]);
            let names =
                "os.stat mypkg.data.load_image mypkg.train.step mypkg.data.Dataset.__getitem__ os._E.__getitem__";
            names.split(' ').for_each(|name| search.note_function(name.to_owned()));
            assert_eq!(search.unmatched()[0].near_misses[0], nearest);
        }
    }
}
