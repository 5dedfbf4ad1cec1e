//! The findings that need attention, by kind, so that hundreds of one kind do not hide another.

use std::collections::BTreeMap;

use serde_json::json;

use super::json::to_script_json;
use crate::analysis::Selection;
use crate::analysis::findings::{Code, findings_in};
use crate::file::Recording;
use crate::model::ProcessId;

/// Of each kind, this many processes are sure of a place on the page.
const MAX_EXAMPLES: usize = 100;

pub(super) struct FindingKinds {
    pub json: String,
    pub examples: Vec<ProcessId>,
}

impl FindingKinds {
    /// The rarest kind comes first.
    pub fn gather(recording: &Recording, selection: &Selection) -> Self {
        let mut kinds = BTreeMap::<Code, Vec<ProcessId>>::new();
        for process in selection.processes(recording) {
            for finding in findings_in(recording, process).iter().filter(|finding| finding.needs_attention) {
                let processes = kinds.entry(finding.code).or_default();
                if processes.last() != Some(&process.id) {
                    processes.push(process.id);
                }
            }
        }
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|(_, processes)| processes.len());
        let counts =
            Vec::from_iter(kinds.iter().map(|(code, processes)| json!({ "code": code, "count": processes.len() })));
        let examples = kinds.iter().flat_map(|(_, processes)| processes.iter().take(MAX_EXAMPLES)).copied().collect();
        Self { json: to_script_json(&counts), examples }
    }
}
