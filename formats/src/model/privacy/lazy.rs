//! Table entries that cost nothing until a command line needs them.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashSet;

/// A regular expression over bytes, in which `\w` and the like are ASCII.
pub struct Pattern {
    source: &'static str,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    pub fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(self.source).unicode(false).build().expect("the tests compile each pattern");
        self.compiled.get_or_init(compile)
    }

    /// For a pattern that begins with `^`: where its match ends, if it has one that starts at `at`.
    pub fn end_from(&self, line: &[u8], at: usize) -> Option<usize> {
        self.regex().find(&line[at..]).map(|found| at + found.end())
    }
}

/// A set of words, written as one string with spaces between them.
pub struct WordSet {
    source: &'static str,
    set: OnceLock<FxHashSet<&'static [u8]>>,
}

impl WordSet {
    pub const fn new(source: &'static str) -> Self {
        Self { source, set: OnceLock::new() }
    }

    pub fn words(&self) -> impl Iterator<Item = &'static [u8]> {
        self.source.split_ascii_whitespace().map(str::as_bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }

    pub fn contains(&self, word: &[u8]) -> bool {
        self.set.get_or_init(|| self.words().collect()).contains(word)
    }
}
