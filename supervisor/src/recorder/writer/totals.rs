//! What the closing lines say of a recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use forkline_formats::analysis::crash;
use forkline_formats::analysis::findings::{Code, Finding, findings};
use forkline_formats::model::{End, NativeGap, Origin, Status, text};
use forkline_formats::{Process, Recording, Session, Time};

const LABEL_CHARS: usize = 60;

#[derive(Default)]
pub struct Totals {
    /// Where the file is, which is not where it was begun if the job has put a file of its own there.
    pub path: PathBuf,
    pub processes: u64,
    pub events: u64,
    pub lost: u64,
    pub has_uncounted_loss: bool,
    /// Only the findings that matter.
    pub findings: BTreeMap<Code, FindingCount>,
    /// The first death by a signal that matters and has a stack.
    pub crash: Option<Crash>,
    pub cpu_ns: u64,
    /// Why perf events were denied, and the CPU time that has no native stacks because of that.
    pub perf_denied: Option<(String, u64)>,
}

/// Where a process was when a signal killed it.
pub struct Crash {
    time: Time,
    /// Which process and which signal.
    pub heading: String,
    /// Its innermost frames.
    pub lines: Vec<String>,
}

/// The first process with some finding, and how many have it.
pub struct FindingCount {
    pub pid: u32,
    pub headline: String,
    pub processes: u64,
}

impl Totals {
    /// For a file that has had other writers, or has lost its start.
    pub fn of(recording: &Recording, path: &Path) -> Self {
        let mut totals = Self { path: path.to_owned(), ..Self::default() };
        for process in recording.tree().iter() {
            totals.add(recording.session_of(process), process);
        }
        totals
    }

    pub(super) fn add(&mut self, session: &Session, process: &Process) {
        self.processes += 1;
        self.events += process.events;
        self.lost = self.lost.saturating_add(process.losses.lost());
        self.has_uncounted_loss |= process.losses.has_uncounted_loss();
        self.add_findings(session, process, |finding| finding.needs_attention);
        self.add_crash(session, process);
        self.cpu_ns = self.cpu_ns.saturating_add(process.snapshot.cpu_ns.unwrap_or(0));
        if let Some(sampling) = &process.sampling
            && let Some(NativeGap::PerfDenied(why)) = &sampling.native_gap
        {
            let (_, ns) = self.perf_denied.get_or_insert_with(|| (why.clone(), 0));
            *ns = ns.saturating_add(sampling.unsampled_cpu_ns);
        }
    }

    /// Later deaths are mostly the first one's consequences. The command's own end matters whatever the signal.
    fn add_crash(&mut self, session: &Session, process: &Process) {
        let Some(End { time, status: Status::Signaled(signal) }) = process.end else { return };
        let lines = process.crash_stack.as_deref().map(crash::brief).unwrap_or_default();
        if lines.is_empty() || self.crash.as_ref().is_some_and(|first| first.time <= time) {
            return;
        }
        let is_notable = |finding: &Finding| finding.code == Code::Killed && finding.needs_attention;
        if process.birth.origin == Origin::Root || findings(session, process).iter().any(is_notable) {
            let (label, signal) = (process.label(), text::signal_name(signal));
            let heading = format!("pid {} ({}) took {signal} in", process.pid(), text::shorten(&label, LABEL_CHARS));
            self.crash = Some(Crash { time, heading, lines });
        }
    }

    pub(super) fn add_findings(&mut self, session: &Session, process: &Process, is_wanted: fn(&Finding) -> bool) {
        let mut found = findings(session, process);
        found.retain(is_wanted);
        found.dedup_by_key(|finding| finding.code);
        for finding in found {
            let first = FindingCount { pid: process.pid(), headline: finding.headline().to_owned(), processes: 0 };
            self.findings.entry(finding.code).or_insert(first).processes += 1;
        }
    }
}
