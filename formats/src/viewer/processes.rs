//! Which processes the page has room for, and what it tells of each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::{display_text, to_script_json};
use super::tables::Tables;
use crate::analysis::Selection;
use crate::analysis::findings::{Finding, findings_in};
use crate::file::Recording;
use crate::model::text::{counted, grouped};
use crate::model::{Image, Origin, Process, ProcessId, Status, Time};

pub(super) const BYTES: usize = 5_000_000;
/// The page has only a process's last execs, up to this many.
const MAX_EXECS: usize = 16;
const MAX_FINDINGS: usize = 16;
/// This many of a notable process's ancestors come with it, however brief they were.
const MAX_ANCESTORS: usize = 16;
/// What `"parent":N` and a comma can add to an entry.
const LINK_BYTES: usize = 16;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: ProcessId,
    /// The nearest ancestor on the page.
    parent: Option<ProcessId>,
    pid: u32,
    ppid: u32,
    origin: Origin,
    label: String,
    start: Time,
    end: Time,
    /// `None` if it outlived the recording.
    status: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_on_path: bool,
    /// The time and command of each exec. A command that equals the label is left out.
    execs: Vec<(Time, Option<String>)>,
    cpu: Option<u64>,
    rss: Option<u64>,
    events: u64,
    /// The findings' headlines, with the advice of those that need attention.
    findings: Vec<(String, Option<String>)>,
}

impl Entry {
    fn of(recording: &Recording, process: &Process, is_on_path: bool) -> Self {
        let (status, label) = (process.end.map(|end| end.status), display_text(&recording.label_of(process)));
        let mut execs: Vec<_> = (process.images.iter().rev().filter(|image| !image.inherited).take(MAX_EXECS))
            .map(|image| (image.time, Some(command(image)).filter(|command| *command != label)))
            .collect();
        execs.reverse();
        let headline_and_advice = |finding: &Finding| {
            (display_text(finding.headline()), finding.needs_attention.then(|| display_text(finding.advice())))
        };
        Self {
            id: process.id,
            parent: None,
            pid: process.pid(),
            ppid: process.birth.ppid,
            origin: process.birth.origin,
            label,
            start: process.birth.time,
            end: recording.end_of(process),
            status: status.map(|status| status.to_string()),
            failed: !matches!(status, None | Some(Status::Exited(0) | Status::Unknown)),
            is_on_path,
            execs,
            cpu: process.snapshot.cpu_ns,
            rss: process.snapshot.peak_rss_bytes,
            events: process.events,
            findings: findings_in(recording, process).iter().take(MAX_FINDINGS).map(headline_and_advice).collect(),
        }
    }
}

pub(super) fn command(image: &Image) -> String {
    display_text(&image.program.command_line())
}

/// The processes that the page shows.
pub(super) struct ProcessList(BTreeMap<ProcessId, Entry>);

impl ProcessList {
    /// The notable processes come first, and then the longest.
    pub fn choose(recording: &Recording, selection: &Selection, tables: &Tables, omissions: &mut Vec<String>) -> Self {
        let tree = recording.tree();
        let mut longest: Vec<_> = selection.processes(recording).collect();
        longest.sort_by_key(|process| Reverse(recording.end_of(process) - process.birth.time));
        let lineage = |&id| std::iter::successors(tree.get(id), |process| tree.parent(process)).take(1 + MAX_ANCESTORS);
        let notable = tables.notable.iter().flat_map(lineage).filter(|process| selection.includes(recording, process));
        let (mut entries, mut bytes) = (BTreeMap::new(), 0);
        for process in notable.chain(longest.iter().copied()) {
            if entries.contains_key(&process.id) {
                continue;
            }
            let entry = Entry::of(recording, process, tables.path.contains(&process.id));
            bytes += to_script_json(&entry).len() + LINK_BYTES;
            if bytes > BYTES {
                let (kept, all) = (grouped(entries.len() as u64), counted(longest.len() as u64, "process"));
                omissions.push(format!("It shows {kept} of {all}: those that stand out, and the longest."));
                break;
            }
            entries.insert(process.id, entry);
        }

        // For each process, itself if it is on the page, or else its nearest ancestor that is.
        let mut nearest_shown = FxHashMap::default();
        for process in tree.iter() {
            let above = process.birth.parent.and_then(|parent| nearest_shown.get(&parent).copied());
            if let Some(entry) = entries.get_mut(&process.id) {
                entry.parent = above;
                nearest_shown.insert(process.id, process.id);
            } else if let Some(above) = above {
                nearest_shown.insert(process.id, above);
            }
        }
        Self(entries)
    }

    pub fn has(&self, id: ProcessId) -> bool {
        self.0.contains_key(&id)
    }

    /// Parents come before their children.
    pub fn into_json(self) -> String {
        to_script_json(&Vec::from_iter(self.0.into_values()))
    }
}
