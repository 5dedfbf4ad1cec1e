//! The hosts that the parts of a recording come from.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::part::Part;

/// Enough of a boot id to tell hosts of one name apart.
const BOOT_ID_CHARS: usize = 8;

/// A host is a host name under one boot id, so containers that have names of their own count apart.
#[derive(Debug, Default)]
pub(crate) struct Hosts {
    /// A unique name for each host.
    pub names: Vec<String>,
    /// For each part, an index into `names`.
    pub of_part: Vec<usize>,
}

impl Hosts {
    pub fn of<'a>(parts: impl Iterator<Item = &'a Part>) -> Self {
        let mut hosts = IndexSet::new();
        let mut of_part = Vec::new();
        for Part { session, .. } in parts {
            of_part.push(hosts.insert_full((session.hostname.as_str(), session.boot_id.as_str())).0);
        }
        let mut hosts_with_name = FxHashMap::<_, usize>::default();
        for &(name, _) in &hosts {
            *hosts_with_name.entry(name).or_default() += 1;
        }
        let unique_name = |&(name, boot_id): &(&str, &str)| {
            let shown = if name.is_empty() { "unknown" } else { name };
            match hosts_with_name[name] {
                1 => shown.to_owned(),
                _ => format!("{shown}/{}", String::from_iter(boot_id.chars().take(BOOT_ID_CHARS))),
            }
        };
        Self { names: hosts.iter().map(unique_name).collect(), of_part }
    }
}
