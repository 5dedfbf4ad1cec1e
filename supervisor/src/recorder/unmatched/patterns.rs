//! The user's patterns, which of them have matched, and how near a name is to one.

use forkline_wire::hook::matches;

pub(super) const MAX_NEAR_MISSES: usize = 3;
/// No name is a near miss by more typos than this.
pub(super) const MAX_TYPOS: usize = 3;

pub(super) struct Patterns {
    all: Vec<String>,
    /// A bit for each pattern that has matched somewhere.
    matched: u64,
}

impl Patterns {
    pub fn new(all: Vec<String>) -> Self {
        Self { all, matched: 0 }
    }

    pub fn note_matches(&mut self, bits: u64) {
        self.matched |= bits;
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &String> {
        self.all.iter().enumerate().filter(|(index, _)| self.matched >> index & 1 == 0).map(|(_, pattern)| pattern)
    }

    pub fn have_all_matched(&self) -> bool {
        self.unmatched().next().is_none()
    }
}

pub(super) fn without_wildcards(glob: &str) -> String {
    glob.replace(['*', '?'], "")
}

/// How many typos keep `glob` from matching `name`, unless they are too many for its length.
pub(super) fn typos(glob: &str, name: &str) -> Option<usize> {
    if matches(glob.as_bytes(), name.as_bytes()) {
        return Some(0);
    }
    let letters = without_wildcards(glob);
    let compared = name.get(..letters.len()).filter(|_| glob.ends_with('*')).unwrap_or(name);
    let allowed = (letters.len() / 4).clamp(1, MAX_TYPOS);
    let typos = (compared.len().abs_diff(letters.len()) <= allowed).then(|| strsim::osa_distance(compared, &letters));
    typos.filter(|&typos| typos <= allowed)
}
