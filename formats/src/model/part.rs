//! The recordings that a merged one is made of. One that was not merged is its own only part.

use serde::{Deserialize, Serialize};

use super::capture::{Scope, Window};
use super::lifecycle::ProcessId;
use super::session::Session;
use super::time::Time;

/// One original recording within a merged one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// Its position among the parts, from 0.
    pub number: u32,
    /// The name that its file had, without the folder. Empty unless it was merged.
    pub file: String,
    /// Its processes have the ids from this one up to the next part's.
    pub first_id: ProcessId,
    /// Its session as recorded, so the session's start times are those of `start`.
    pub session: Session,
    /// When it began, on the common time axis.
    pub start: Time,
    /// When it ended, on the common time axis.
    pub end: Time,
    /// Under `--keep`, where its first segment begins.
    pub kept_from: Option<Time>,
    /// What `--offset` has added to the times of every part from its host.
    pub host_offset_ns: i64,
    /// What `--offset` has added to the times of this part alone.
    pub own_offset_ns: i64,
    /// Whether it lacked its closing note when it was merged.
    pub unfinished: bool,
    /// The damaged bytes that the merge left out.
    pub skipped_bytes: u64,
    /// Its capture windows, in order. There may be too many for one note, so each has its own.
    #[serde(skip)]
    pub windows: Vec<Window>,
}

impl Part {
    /// The stretches that it has events for: its windows, or all of it if it was not meant to have any; less what
    /// `--keep` discarded.
    pub(crate) fn captured(&self) -> impl Iterator<Item = (Time, Time)> {
        let is_whole = self.windows.is_empty() && self.session.scope != Scope::Windows;
        let from = self.kept_from.unwrap_or(self.start);
        let windows = self.windows.iter().map(|window| (window.start, window.end.unwrap_or(self.end)));
        (windows.chain(is_whole.then_some((self.start, self.end))))
            .map(move |(start, end)| (start.max(from), end.min(self.end)))
            .filter(|(start, end)| start <= end)
    }

    /// The stretches in which any of `parts` was capturing, in order.
    pub(crate) fn captured_by_any(parts: &[Self]) -> Vec<(Time, Time)> {
        let mut stretches = Vec::from_iter(parts.iter().flat_map(Self::captured));
        stretches.sort_unstable();
        let mut joined: Vec<(Time, Time)> = Vec::new();
        for (start, end) in stretches {
            match joined.last_mut() {
                Some((_, earlier_end)) if start <= *earlier_end => *earlier_end = end.max(*earlier_end),
                _ => joined.push((start, end)),
            }
        }
        joined
    }

    /// The index of the part that has the process `id`. `parts` are in order of their first ids.
    pub(crate) fn index_of(parts: &[Self], id: ProcessId) -> usize {
        parts.partition_point(|part| part.first_id <= id).saturating_sub(1)
    }
}
