//! `forkline explain`: for each process, what was recorded, what was not, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::findings::{Code, Finding, findings_in};
use super::{coverage, crash};
use crate::file::Recording;
use crate::model::text::{self, counted};
use crate::model::{CrashStack, FailedExec, Origin, Process, ProcessId, SignalSource, Window};

const MAX_INDENT_LEVELS: usize = 16;
const LABEL_CHARS: usize = 80;
const LISTED_PIDS: usize = 3;
const LISTED_STACKS: usize = 3;
const MIN_MESSAGE_WIDTH: usize = 40;

#[derive(Serialize)]
struct Entry<'a> {
    id: ProcessId,
    parent_id: Option<ProcessId>,
    /// Only in a merged recording.
    #[serde(flatten)]
    source: Option<Source<'a>>,
    pid: u32,
    ppid: u32,
    argv: Vec<&'a str>,
    events: u64,
    lost: u64,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    failed_execs: &'a [FailedExec],
    #[serde(skip_serializing_if = "Option::is_none")]
    signal_source: Option<&'a SignalSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crash_stack: Option<&'a CrashStack>,
}

#[derive(Serialize)]
struct Source<'a> {
    host: &'a str,
    rank: Option<&'a str>,
}

/// Writes the windows, and each process with its findings, as one JSON object.
pub fn write_json(recording: &Recording, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let ended = |window: Window| Window { end: window.end.or(Some(recording.end())), ..window };
    let windows = serde_json::to_string(&Vec::from_iter(recording.windows().map(ended)))?;
    let kept_from = serde_json::to_string(&recording.parts().iter().filter_map(|part| part.kept_from).min())?;
    write!(out, "{{\"windows\":{windows},\"kept_from\":{kept_from},\"processes\":[")?;
    for (index, process) in recording.tree().iter().enumerate() {
        let source = Source { host: recording.host_of(process), rank: recording.rank_of(process) };
        let entry = Entry {
            id: process.id,
            parent_id: recording.tree().parent(process).map(|parent| parent.id),
            source: recording.is_merged().then_some(source),
            pid: process.pid(),
            ppid: process.birth.ppid,
            argv: process.argv().collect(),
            events: process.events,
            lost: process.losses.lost(),
            findings: findings_in(recording, process),
            failed_execs: &process.failed_execs,
            signal_source: process.signal_source.as_deref(),
            crash_stack: process.crash_stack.as_deref(),
        };
        write!(
            out,
            "{}\n{}",
            if index == 0 { "" } else { "," },
            text::printable_json(&serde_json::to_string(&entry)?)
        )?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}

/// Writes the findings as an indented tree, wrapped to `width`. Siblings are folded into one entry if they ran the same
/// programs with the same outcome, and so did their children.
pub fn write(recording: &Recording, out: impl Write, width: usize) -> io::Result<()> {
    let mut explanation = Explanation::new(recording, width);
    let mut out = BufWriter::new(out);
    explanation.write_totals(&mut out)?;
    let roots = explanation.children.get(&None).into_iter().flatten().copied();
    let mut unwritten: Vec<_> = explanation.fold(roots).into_iter().rev().map(|group| (0, group)).collect();
    while let Some((depth, group)) = unwritten.pop() {
        explanation.write_group(&mut out, depth, &group)?;
        let children = group.iter().filter_map(|parent| explanation.children.get(&Some(parent.id))).flatten().copied();
        unwritten.extend(explanation.fold(children).into_iter().rev().map(|group| (depth + 1, group)));
    }
    explanation.write_legend(&mut out)?;
    out.flush()
}

struct Explanation<'a> {
    recording: &'a Recording,
    width: usize,
    children: BTreeMap<Option<ProcessId>, Vec<&'a Process>>,
    /// A hash that is equal for processes that are folded together.
    fold_keys: FxHashMap<ProcessId, u64>,
    /// The codes that need attention, with how many processes have each.
    problems: BTreeMap<Code, u64>,
    /// Advice is given once, where it first applies.
    advice_given: BTreeSet<String>,
    has_unannotated: bool,
}

impl<'a> Explanation<'a> {
    fn new(recording: &'a Recording, width: usize) -> Self {
        let (children, mut fold_keys) = (recording.tree().children(), FxHashMap::default());
        let mut problems = BTreeMap::new();
        for process in recording.tree().iter().rev() {
            let mut below: Vec<u64> =
                children.get(&Some(process.id)).into_iter().flatten().map(|child| fold_keys[&child.id]).collect();
            below.sort_unstable();
            below.dedup();
            let programs: Vec<_> = process.images.iter().map(|image| image.program.name()).collect();
            let found = findings_in(recording, process);
            for code in
                BTreeSet::from_iter(found.iter().filter(|finding| finding.needs_attention).map(|finding| finding.code))
            {
                *problems.entry(code).or_default() += 1;
            }
            let codes: Vec<_> = found.iter().map(|finding| (finding.code, finding.needs_attention)).collect();
            let unstarted: Vec<_> = process.failed_execs.iter().map(|failure| (&failure.path, failure.cause)).collect();
            fold_keys.insert(
                process.id,
                FxBuildHasher.hash_one((programs, codes, unstarted, process.outcome(), process.events > 0, below)),
            );
        }
        Self { recording, width, children, fold_keys, problems, advice_given: BTreeSet::new(), has_unannotated: false }
    }

    fn fold(&self, siblings: impl Iterator<Item = &'a Process>) -> Vec<Vec<&'a Process>> {
        let mut groups = IndexMap::<u64, Vec<_>, FxBuildHasher>::default();
        for process in siblings {
            groups.entry(self.fold_keys[&process.id]).or_default().push(process);
        }
        groups.into_values().collect()
    }

    fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        let processes: Vec<_> = self.recording.tree().iter().collect();
        let problems =
            self.problems.iter().map(|(code, &count)| format!("{} ({})", code.name(), counted(count, "process")));
        let problems = Vec::from_iter(problems);
        let verdict = if !problems.is_empty() {
            format!("Marked ! below: {}.", problems.join(", "))
        } else if processes.iter().all(|process| process.events == 0) {
            "No process emitted any.".to_owned()
        } else {
            "Nothing needs attention.".to_owned()
        };
        let line = format!("{}, {}. {verdict}", counted(processes.len() as u64, "process"), totals(&processes));
        self.write_wrapped(out, "", &line)?;
        for sentence in coverage::sentences(self.recording) {
            self.write_wrapped(out, "", &text::printable(&sentence))?;
        }
        writeln!(out)
    }

    fn write_group(&mut self, out: &mut impl Write, depth: usize, group: &[&Process]) -> io::Result<()> {
        let (first, indent) = (group[0], "  ".repeat(depth.min(MAX_INDENT_LEVELS)));
        let mut pids: Vec<_> = group.iter().take(LISTED_PIDS).map(|process| self.pid(process)).collect();
        if group.len() > LISTED_PIDS {
            pids.push("…".to_owned());
        }
        let found: Vec<_> = group.iter().map(|process| findings_in(self.recording, process)).collect();
        // Most processes have no annotations, and a finding for each would bury the rest.
        let is_unannotated = found[0].iter().any(|finding| finding.code == Code::NoAnnotations);
        self.has_unannotated |= is_unannotated;
        let events = if is_unannotated { "no annotations".to_owned() } else { totals(group) };
        let what = text::printable(&title(self.recording, group)).into_owned();
        writeln!(out, "{indent}{what} (pid {}): {events}, {}", pids.join(", "), first.outcome())?;
        for (index, finding) in found[0].iter().enumerate().filter(|(_, finding)| finding.code != Code::NoAnnotations) {
            let is_shared = found.iter().all(|theirs| theirs.get(index) == Some(finding));
            let whose = if is_shared { String::new() } else { format!(" (pid {})", self.pid(first)) };
            let is_first = self.advice_given.insert(finding.advice().to_owned());
            // The group's own line has already named the signal.
            if finding.code == Code::Killed && !is_first && !finding.needs_attention {
                continue;
            }
            let message = if is_first { finding.message.clone() } else { format!("{}.", finding.headline()) };
            let lead = format!("{indent}  {} ", if finding.needs_attention { '!' } else { '-' });
            self.write_wrapped(out, &lead, &format!("{}{whose}: {}", finding.code.name(), text::printable(&message)))?;
        }
        self.write_crash_stacks(out, &indent, group, &found[0])
    }

    /// Writes each different stack of a group that a signal has killed, unless that was routine.
    fn write_crash_stacks(
        &self,
        out: &mut impl Write,
        indent: &str,
        group: &[&Process],
        found: &[Finding],
    ) -> io::Result<()> {
        let matters = found.iter().any(|finding| finding.code == Code::Killed && finding.needs_attention);
        let mut written = Vec::new();
        for process in group.iter().filter(|process| matters || process.birth.origin == Origin::Root) {
            let Some(stack) = process.crash_stack.as_deref().filter(|stack| !stack.frames.is_empty()) else { continue };
            if written.len() == LISTED_STACKS || written.contains(&&stack.frames) {
                continue;
            }
            written.push(&stack.frames);
            let thread = if stack.tid == process.pid() { String::new() } else { format!(", thread {}", stack.tid) };
            writeln!(out, "{indent}    The stack of pid {}{thread}, innermost first:", self.pid(process))?;
            for line in crash::lines(stack) {
                writeln!(out, "{indent}      {}", text::printable(&line))?;
            }
        }
        Ok(())
    }

    /// The process's pid, as `--pid` takes it.
    fn pid(&self, process: &Process) -> String {
        let host = self.recording.shown_host(process).map(|host| format!("{}:", text::printable(host)));
        format!("{}{}", host.unwrap_or_default(), process.pid())
    }

    fn write_legend(&self, out: &mut impl Write) -> io::Result<()> {
        if !self.has_unannotated {
            return Ok(());
        }
        writeln!(out)?;
        let key = "no-annotations: these processes were hooked, and emitted no NVTX event. \
                   That is usual for shells and tools. To see inside one, try `stats` or --hook.";
        self.write_wrapped(out, "- ", key)
    }

    fn write_wrapped(&self, out: &mut impl Write, lead: &str, line: &str) -> io::Result<()> {
        let hanging = " ".repeat(lead.len());
        let options = textwrap::Options::new(self.width.max(lead.len() + MIN_MESSAGE_WIDTH))
            .initial_indent(lead)
            .subsequent_indent(&hanging)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        writeln!(out, "{}", textwrap::fill(line, options))
    }
}

/// A group's title: its size, the programs that its processes ran on the way, and what they ran last.
fn title(recording: &Recording, group: &[&Process]) -> String {
    let first = group[0];
    let count = if group.len() > 1 { format!("{} × ", text::grouped(group.len() as u64)) } else { String::new() };
    let is_fork = !first.images.is_empty() && first.execs().next().is_none() && first.failed_start().is_none();
    let labels = group.iter().map(|process| recording.label_with_execs(process));
    let label = text::common_start(labels).unwrap_or_else(|| format!("{} …", first.name()));
    format!("{count}{}{}", if is_fork { "forked " } else { "" }, text::shorten(&label, LABEL_CHARS))
}

fn totals(group: &[&Process]) -> String {
    let events = counted(group.iter().map(|process| process.events).sum(), "event");
    match group.iter().map(|process| process.losses.lost()).fold(0, u64::saturating_add) {
        0 => events,
        lost => format!("{events}, {} lost", text::grouped(lost)),
    }
}
