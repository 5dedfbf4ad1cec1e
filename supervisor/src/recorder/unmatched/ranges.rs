//! The NVTX ranges that began while a trigger was awaited. If it never comes, they show what to ask for instead.

use std::collections::BTreeSet;

const MAX_NAMES: usize = 4096;
const MAX_LISTED: usize = 20;

/// Spelled as for `--nvtx-capture`.
#[derive(Default)]
pub struct RangeNames(BTreeSet<String>);

impl RangeNames {
    pub fn add(&mut self, name: String, domain: &str) {
        if self.0.len() < MAX_NAMES {
            self.0.insert(if domain.is_empty() { name } else { format!("{name}@{domain}") });
        }
    }

    pub fn nearest_to(&self, wanted: &str) -> Vec<String> {
        let likeness = |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &wanted.to_lowercase());
        let mut names: Vec<_> = self.0.iter().map(|name| (likeness(name), name)).collect();
        names.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let more = (names.len() > MAX_LISTED).then(|| "…".to_owned());
        names.into_iter().take(MAX_LISTED).map(|(_, name)| name.clone()).chain(more).collect()
    }
}
