//! What `why` has found, for the cards and for the red of the critical path.

use std::io;

use serde_json::json;

use super::json::{List, Records, display_text};
use crate::analysis::Selection;
use crate::analysis::why::{self, Answer, Party};
use crate::file::Recording;
use crate::model::ProcessId;

pub(super) const BYTES: usize = 200_000;
const CAUSE_BYTES: usize = 60_000;
/// Room for the object around the causes and the path.
const SPARE_BYTES: usize = 200;
const MAX_CAUSES: usize = 8;
/// A cause has at least one part in this many of the wall time.
const MIN_SHARE: u64 = 50;
const MAX_DETAILS: usize = 8;
const MAX_MEMBERS: usize = 32;

pub(super) struct Causes {
    pub json: String,
    /// The threads that the causes name.
    pub tids: Vec<(ProcessId, u32)>,
}

impl Causes {
    /// Those of the command that took longest. A choice of processes hides the others' causes, and the details, which
    /// name them.
    pub fn gather(recording: &Recording, selection: &Selection) -> io::Result<Self> {
        let answers =
            why::answers(recording, &Selection { from: selection.from, to: selection.to, ..Selection::default() })?;
        let has_fault = |answer: &Answer| answer.causes.first().is_some_and(|cause| cause.kind.is_fault());
        let answer = answers.iter().max_by_key(|answer| (has_fault(answer), answer.wall_ns));
        let (wall_ns, unexplained_ns) = answer.map_or((0, 0), |answer| (answer.wall_ns, answer.unexplained_ns));
        let is_shown =
            |party: &Party| recording.tree().get(party.id).is_some_and(|it| selection.includes(recording, it));
        let details = if selection.pids.is_empty() && selection.ids.is_empty() { MAX_DETAILS } else { 0 };
        let (mut causes, mut tids) = (List::new(CAUSE_BYTES), Vec::new());
        let phase_ns = |cause| answer.map_or(0, |answer| answer.phase_ns(cause));
        let notable = answer
            .iter()
            .flat_map(|it| &it.causes)
            .filter(|it| it.kind.is_fault() || it.time_ns > phase_ns(it) / MIN_SHARE);
        for cause in notable.take(MAX_CAUSES).filter(|cause| is_shown(&cause.culprit)) {
            let parties =
                [&cause.culprit].into_iter().chain(&cause.cycle).filter(|party| is_shown(party)).take(MAX_MEMBERS);
            let threads = Vec::from_iter(parties.map(|party| (party.id, party.tid)));
            causes.push(&json!({
                "kind": cause.kind,
                "isFault": cause.kind.is_fault(),
                "threads": Vec::from_iter(threads.iter().map(|(id, tid)| json!({ "process": id, "tid": tid }))),
                "function": cause.function.as_deref().map(display_text),
                "isImport": cause.is_import,
                "during": cause.during,
                "time": cause.time_ns,
                "headline": display_text(&why::marked_headline(cause)),
                "details": Vec::from_iter(cause.details.iter().take(details).map(|line| display_text(line))),
                "advice": cause.advice,
            }));
            tids.extend(threads);
        }
        let (causes, path) = (causes.finish(), path(&answers));
        let json = format!(r#"{{"wall":{wall_ns},"unexplained":{unexplained_ns},"causes":{causes},"path":{path}}}"#);
        Ok(Self { json, tids })
    }
}

/// The longest stretches that fit.
fn path(answers: &[Answer]) -> String {
    let mut records = Records::new(&["process", "start", "end"], BYTES - CAUSE_BYTES - SPARE_BYTES);
    let mut stretches = Vec::from_iter(answers.iter().flat_map(|answer| &answer.path));
    stretches.sort_by_key(|(_, during)| std::cmp::Reverse(during.end - during.start));
    for (id, during) in stretches {
        if records.push(&(id, during.start, during.end)).is_none() {
            break;
        }
    }
    records.finish()
}
