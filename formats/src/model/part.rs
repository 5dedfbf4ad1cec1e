//! The recordings that a merged one is made of. One that was not merged is its own only part.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::capture::{Scope, Window};
use crate::{MAX_TIME, ProcessId, Session, Time};

/// Enough of a boot id to tell hosts of one name apart.
const BOOT_ID_CHARS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub number: u32,
    /// The name that its file had, without the folder. Empty unless it was merged.
    pub file: String,
    /// Its processes have the ids from this one up to the next part's.
    pub first_id: ProcessId,
    /// As it was recorded, so its anchors are those of `start`.
    pub session: Session,
    pub start: Time,
    pub end: Time,
    /// Under `--keep`, where its first segment begins.
    pub kept_from: Option<Time>,
    /// What `--offset` has added to the times of its host, and to its own alone.
    pub host_offset_ns: i64,
    pub own_offset_ns: i64,
    /// The damage that it had when it was merged.
    pub unfinished: bool,
    pub skipped_bytes: u64,
    /// In order. There may be too many for one note, so each has its own.
    #[serde(skip)]
    pub windows: Vec<Window>,
}

impl Part {
    /// Its windows, or all of it if it was not meant to have any; less what `--keep` discarded.
    pub(crate) fn captured(&self) -> impl Iterator<Item = (Time, Time)> {
        let is_whole = self.windows.is_empty() && self.session.scope != Scope::Windows;
        let from = self.kept_from.unwrap_or(self.start);
        let windows = self.windows.iter().map(|window| (window.start, window.end.unwrap_or(self.end)));
        (windows.chain(is_whole.then_some((self.start, self.end))))
            .map(move |(start, end)| (start.max(from), end.min(self.end)))
            .filter(|(start, end)| start <= end)
    }
}

/// What the notes tell of a recording as a whole, until it is all read and can be put into parts.
#[derive(Default)]
pub(crate) struct Outline {
    /// By their numbers.
    pub parts: BTreeMap<u32, Part>,
    /// By their parts, if they name one, and their starts.
    pub windows: BTreeMap<(Option<u32>, Time), Window>,
    /// When the notes began, and when they first restated a process that they had not told of.
    pub first_noted: Option<Time>,
    pub first_restated: Option<Time>,
}

impl Outline {
    pub fn into_parts(mut self, session: &Session) -> Vec<Part> {
        let windows = |part| self.windows.range((part, 0)..=(part, Time::MAX)).map(|(_, window)| *window).collect();
        if self.parts.is_empty() {
            let kept_from = session.keep_ns.and(self.first_restated.or(self.first_noted));
            return vec![Part { session: session.clone(), kept_from, windows: windows(None), ..Part::default() }];
        }
        for (&number, part) in &mut self.parts {
            (part.windows, part.end) = (windows(Some(number)), part.end.max(part.start));
            part.retime(&|time| time.min(MAX_TIME));
        }
        let mut parts = Vec::from_iter(self.parts.into_values());
        parts.sort_by_key(|part| part.first_id);
        parts
    }
}

/// Which of `parts`, in order of their first ids, has the process.
pub(crate) fn index_of(parts: &[Part], id: ProcessId) -> usize {
    parts.partition_point(|part| part.first_id <= id).saturating_sub(1)
}

/// A host is a host name under one boot id, so containers that have names of their own count apart.
#[derive(Debug, Default)]
pub(crate) struct Hosts {
    /// No two are alike.
    pub names: Vec<String>,
    /// For each part, an index into `names`.
    pub of_part: Vec<usize>,
}

impl Hosts {
    pub fn of<'a>(parts: impl Iterator<Item = &'a Part>) -> Self {
        let mut hosts = IndexSet::new();
        let sessions = parts.map(|part| &part.session);
        let of_part = sessions.map(|it| hosts.insert_full((it.hostname.as_str(), it.boot_id.as_str())).0).collect();
        let mut bearers = FxHashMap::<_, usize>::default();
        hosts.iter().for_each(|&(name, _)| *bearers.entry(name).or_default() += 1);
        let name = |&(name, boot_id): &(&str, &str)| {
            let shown = if name.is_empty() { "unknown" } else { name };
            match bearers[name] {
                1 => shown.to_owned(),
                _ => format!("{shown}/{}", String::from_iter(boot_id.chars().take(BOOT_ID_CHARS))),
            }
        };
        Self { names: hosts.iter().map(name).collect(), of_part }
    }
}

/// The stretches in which any of the parts was capturing, in order.
pub(crate) fn captured_by_any(parts: &[Part]) -> Vec<(Time, Time)> {
    let mut stretches = Vec::from_iter(parts.iter().flat_map(Part::captured));
    stretches.sort_unstable();
    stretches.dedup_by(|(start, end), (_, earlier_end)| {
        let overlaps = start <= earlier_end;
        if overlaps {
            *earlier_end = (*earlier_end).max(*end);
        }
        overlaps
    });
    stretches
}
