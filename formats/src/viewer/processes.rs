//! Which processes the page has room for, and what it tells of each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::{List, display_text, to_script_json};
use crate::analysis::Selection;
use crate::analysis::findings::{Code, Finding, findings_in};
use crate::analysis::tree::has_failed;
use crate::file::Recording;
use crate::model::text::{self, counted, grouped};
use crate::model::{Arguments, Image, Origin, Process, ProcessId, Program, Time};

const ENTRY_BYTES: usize = 4_000_000;
const COMMAND_BYTES: usize = 2_000_000;
pub(super) const BYTES: usize = ENTRY_BYTES + COMMAND_BYTES;
/// The page has only a process's last execs, up to this many.
const MAX_EXECS: usize = 16;
const MAX_FINDINGS: usize = 16;
/// This many of a notable process's ancestors come with it, however brief they were.
const MAX_ANCESTORS: usize = 16;
/// This many failed processes are sure of a place.
const MAX_FAILED: usize = 1000;
/// What the number of a parent or of a command can add to an entry.
const LINK_BYTES: usize = 8;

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
    program: String,
    start: Time,
    end: Time,
    /// `None` if it outlived the recording.
    status: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
    execs: Vec<Exec>,
    cpu: Option<u64>,
    rss: Option<u64>,
    events: u64,
    findings: Vec<PageFinding>,
}

#[derive(Serialize)]
struct Exec {
    time: Time,
    /// An index into the page's commands, if there was room for it.
    command: Option<u32>,
}

#[derive(Serialize)]
struct PageFinding {
    code: Code,
    headline: String,
    /// Only one that needs attention has any.
    advice: Option<String>,
}

fn last_execs(process: &Process) -> impl Iterator<Item = &Image> {
    process.execs().skip(process.execs().count().saturating_sub(MAX_EXECS))
}

impl Entry {
    fn of(recording: &Recording, process: &Process) -> Self {
        let finding = |finding: &Finding| PageFinding {
            code: finding.code,
            headline: display_text(finding.headline()),
            advice: finding.needs_attention.then(|| display_text(finding.advice())),
        };
        // That a shell has no annotations is not worth the room.
        let findings = findings_in(recording, process)
            .into_iter()
            .filter(|it| it.needs_attention || it.code != Code::NoAnnotations);
        Self {
            id: process.id,
            parent: None,
            pid: process.pid(),
            ppid: process.birth.ppid,
            origin: process.birth.origin,
            label: display_text(&recording.label_of(process)),
            program: display_text(recording.main_program_of(process)),
            start: process.birth.time,
            end: recording.end_of(process),
            status: process.end.map(|end| end.status.to_string()),
            failed: has_failed(recording, process),
            execs: last_execs(process).map(|image| Exec { time: image.time, command: None }).collect(),
            cpu: process.snapshot.cpu_ns,
            rss: process.snapshot.peak_rss_bytes,
            events: process.events,
            findings: findings.take(MAX_FINDINGS).map(|it| finding(&it)).collect(),
        }
    }
}

/// The processes that the page shows.
pub(super) struct ProcessList {
    entries: BTreeMap<ProcessId, Entry>,
    commands: List,
}

impl ProcessList {
    /// The notable processes come first, then those that failed, and then the longest. So do their whole commands.
    pub fn choose(
        recording: &Recording,
        selection: &Selection,
        notable: impl Iterator<Item = ProcessId>,
        omissions: &mut Vec<String>,
    ) -> Self {
        let tree = recording.tree();
        let mut longest: Vec<_> = selection.processes(recording).collect();
        longest.sort_by_key(|process| Reverse(recording.end_of(process) - process.birth.time));
        let failed =
            longest.iter().filter(|process| has_failed(recording, process)).take(MAX_FAILED).map(|process| process.id);
        let lineage = |id| tree.lineage(id).take(1 + MAX_ANCESTORS);
        let notable = notable.chain(failed).flat_map(lineage).filter(|process| selection.includes(recording, process));
        let (mut entries, mut bytes, mut commands) = (BTreeMap::new(), 0, Commands::new());
        for process in notable.chain(longest.iter().copied()) {
            if entries.contains_key(&process.id) {
                continue;
            }
            let mut entry = Entry::of(recording, process);
            bytes += to_script_json(&entry).len() + LINK_BYTES * (1 + entry.execs.len());
            if bytes > ENTRY_BYTES {
                let (kept, all) = (grouped(entries.len() as u64), counted(longest.len() as u64, "process"));
                omissions.push(format!("It shows {kept} of {all}: those that stand out, and the longest."));
                break;
            }
            for (exec, image) in entry.execs.iter_mut().zip(last_execs(process)) {
                exec.command = commands.number(&image.program);
            }
            entries.insert(process.id, entry);
        }
        if commands.is_full {
            omissions
                .push("It has only the labels of the shortest processes, and not their whole commands.".to_owned());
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
        Self { entries, commands: commands.list }
    }

    pub fn has(&self, id: ProcessId) -> bool {
        self.entries.contains_key(&id)
    }

    /// The parts of the page's data, by name. Parents come before their children.
    pub fn into_parts(self) -> [(&'static str, String); 2] {
        [
            ("processes", to_script_json(&Vec::from_iter(self.entries.into_values()))),
            ("commands", self.commands.finish()),
        ]
    }
}

/// Whole commands, each once.
struct Commands<'a> {
    list: List,
    numbers: FxHashMap<&'a Arguments, Option<u32>>,
    is_full: bool,
}

impl<'a> Commands<'a> {
    fn new() -> Self {
        Self { list: List::new(COMMAND_BYTES), numbers: FxHashMap::default(), is_full: false }
    }

    fn number(&mut self, program: &'a Program) -> Option<u32> {
        let number = *self.numbers.entry(&program.argv).or_insert_with(|| {
            // A command that cannot fit is not worth quoting first.
            let may_fit = self.list.bytes() + program.argv.blocks().map(str::len).sum::<usize>() < COMMAND_BYTES;
            if may_fit { self.list.push(&text::printable(&program.command_line())) } else { None }
        });
        self.is_full |= number.is_none();
        number
    }
}
