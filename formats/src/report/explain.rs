//! `forkline explain`: for each process, what was recorded, what was not, and why.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use crate::findings::{Code, Finding, findings};
use crate::text::{self, counted};
use crate::{Process, ProcessId, Recording};

const MAX_INDENT_LEVELS: usize = 16;
const LABEL_CHARS: usize = 80;
const LISTED_PIDS: usize = 3;
const MIN_MESSAGE_WIDTH: usize = 40;

#[derive(Serialize)]
struct Entry<'a> {
    id: ProcessId,
    parent_id: Option<ProcessId>,
    pid: u32,
    ppid: u32,
    argv: &'a [String],
    events: u64,
    lost: u64,
    findings: Vec<Finding>,
}

pub fn write_json(recording: &Recording, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write!(out, "{{\"processes\":[")?;
    for (index, process) in recording.tree().iter().enumerate() {
        let entry = Entry {
            id: process.id,
            parent_id: recording.tree().parent(process).map(|parent| parent.id),
            pid: process.pid(),
            ppid: process.birth.ppid,
            argv: process.argv(),
            events: process.events,
            lost: process.tally.lost(),
            findings: findings(recording.session(), process),
        };
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, text::inert_json(&serde_json::to_string(&entry)?))?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}

/// Siblings are folded into one entry if they ran the same programs with the same outcome, and so did their children.
pub fn write(recording: &Recording, out: impl Write, width: usize) -> io::Result<()> {
    let report = Report::new(recording, width);
    let mut out = BufWriter::new(out);
    report.write_totals(&mut out)?;
    let roots = report.children.get(&None).into_iter().flatten().copied();
    let mut unwritten: Vec<_> = report.fold(roots).into_iter().rev().map(|group| (0, group)).collect();
    while let Some((depth, group)) = unwritten.pop() {
        report.write_group(&mut out, depth, &group)?;
        let children = group.iter().filter_map(|parent| report.children.get(&Some(parent.id))).flatten().copied();
        unwritten.extend(report.fold(children).into_iter().rev().map(|group| (depth + 1, group)));
    }
    out.flush()
}

struct Report<'a> {
    recording: &'a Recording,
    width: usize,
    children: BTreeMap<Option<ProcessId>, Vec<&'a Process>>,
    /// Equal for processes that are folded together.
    likeness: FxHashMap<ProcessId, u64>,
}

impl<'a> Report<'a> {
    fn new(recording: &'a Recording, width: usize) -> Self {
        let (children, mut likeness) = (recording.tree().children(), FxHashMap::default());
        for process in recording.tree().iter().rev() {
            let mut below: Vec<u64> =
                children.get(&Some(process.id)).into_iter().flatten().map(|child| likeness[&child.id]).collect();
            below.sort_unstable();
            below.dedup();
            let programs: Vec<_> = process.images.iter().map(|image| image.program.name()).collect();
            let codes: Vec<_> =
                findings(recording.session(), process).into_iter().map(|finding| finding.code).collect();
            likeness.insert(
                process.id,
                FxBuildHasher.hash_one((programs, codes, outcome(process), process.events > 0, below)),
            );
        }
        Self { recording, width, children, likeness }
    }

    fn fold(&self, siblings: impl Iterator<Item = &'a Process>) -> Vec<Vec<&'a Process>> {
        let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), FxHashMap::default());
        for process in siblings {
            let position = *positions.entry(self.likeness[&process.id]).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(process);
        }
        groups
    }

    fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        let everyone: Vec<_> = self.recording.tree().iter().collect();
        writeln!(out, "{}, {}\n", counted(everyone.len() as u64, "process"), totals(&everyone))
    }

    fn write_group(&self, out: &mut impl Write, depth: usize, group: &[&Process]) -> io::Result<()> {
        let (first, indent) = (group[0], "  ".repeat(depth.min(MAX_INDENT_LEVELS)));
        let mut pids: Vec<_> = group.iter().take(LISTED_PIDS).map(|process| process.pid().to_string()).collect();
        pids.extend((group.len() > LISTED_PIDS).then(|| "…".to_owned()));
        let label = first.label();
        let what = match group.len() {
            1 => label,
            count if group.iter().all(|process| process.label() == label) => {
                format!("{} × {label}", text::grouped(count as u64))
            }
            count => format!("{} × {}", text::grouped(count as u64), first.name()),
        };
        let what = text::printable(&text::shorten(&what, LABEL_CHARS)).into_owned();
        writeln!(out, "{indent}{what} (pid {}): {}, {}", pids.join(", "), totals(group), outcome(first))?;
        let found = findings(self.recording.session(), first);
        for (index, finding) in found.iter().enumerate() {
            let is_shared = |other: &&Process| findings(self.recording.session(), other).get(index) == Some(finding);
            let whose =
                if group[1..].iter().all(is_shared) { String::new() } else { format!("in pid {}, ", first.pid()) };
            // Most processes in most trees have none, and the whole sentence each time would bury the rest.
            let is_routine = finding.code == Code::NoAnnotations && depth > 0;
            let message = if is_routine { finding.headline() } else { &finding.message };
            let line = format!("{}: {whose}{}", finding.code.name(), text::printable(message));
            let mark = if finding.matters { '!' } else { '-' };
            let room = self.width.saturating_sub(indent.len() + 4).max(MIN_MESSAGE_WIDTH);
            for (number, piece) in
                textwrap::wrap(&line, textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation))
                    .iter()
                    .enumerate()
            {
                writeln!(out, "{indent}  {} {piece}", if number == 0 { mark } else { ' ' })?;
            }
        }
        Ok(())
    }
}

fn outcome(process: &Process) -> String {
    process.end.map_or_else(|| "still running".to_owned(), |end| end.status.to_string())
}

fn totals(group: &[&Process]) -> String {
    let events = counted(group.iter().map(|process| process.events).sum(), "event");
    match group.iter().map(|process| process.tally.lost()).fold(0, u64::saturating_add) {
        0 => events,
        lost => format!("{events}, {} lost", text::grouped(lost)),
    }
}
