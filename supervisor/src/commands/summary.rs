//! What forkline says when a recording is finished, and when a job is.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use forkline_formats::analysis::hottest::{self, Hottest};
use forkline_formats::analysis::why;
use forkline_formats::model::NativeGap;
use forkline_formats::model::text::{self, counted};
use forkline_formats::{Recording, Selection};

use crate::cli::Summary;
use crate::failure::say;
use crate::logging::OrLog;
use crate::recorder::thread::Outcome;
use crate::recorder::writer::Totals;

const MAX_FINDING_LINES: usize = 5;
/// Less CPU time than this is not worth a line.
const NOTABLE_CPU_NS: u64 = 100_000_000;
/// CPU time with no stacks is mentioned only if it is at least one part in this many of the tree's.
const NOTABLE_GAP_SHARE: u64 = 20;
/// A hot function has at least one part in this many of the sampled time.
const HOT_SHARE: u64 = 100;
const MAX_HOT_FUNCTIONS: usize = 3;
const FUNCTION_CHARS: usize = 90;
/// A larger recording would take noticeably long to read back.
const MAX_READ_BACK_BYTES: u64 = 64 << 20;
const MAX_READ_BACK_PROCESSES: u64 = 10_000;
/// Finding the first cause reads every wait, of which a file of this size can have a million.
const MAX_WHY_BYTES: u64 = 8 << 20;

pub fn exit_code(status: Option<ExitStatus>) -> ExitCode {
    // With no status, we gave up on the command at a second Ctrl-C.
    let status = status.map_or(Some(128 + libc::SIGINT), |it| it.code().or(it.signal().map(|signal| 128 + signal)));
    ExitCode::from(status.unwrap_or(0) as u8)
}

pub fn report_detach(what: &str, outcome: &Outcome) {
    match outcome.signal {
        _ if !outcome.has_detached => {}
        Some(signal) => say(format_args!("{what}; sent {signal} to the job's processes, and detached")),
        None => say(format_args!("{what}; detached. The job runs on, and forkline will exit with its status")),
    }
}

impl Summary {
    /// With no `totals`, they are read from the file.
    pub fn print(&self, path: &Path, totals: Option<&Totals>) {
        if self.stats
            && let Err(error) = super::stats::print_to_stderr(path)
        {
            say(format_args!("cannot read {} back for --stats: {error}", path.display()));
        }
        for &format in self.export.iter().flatten() {
            if let Err(error) = super::export::write_beside(path, format) {
                say(format_args!("cannot export {}: {error:#}", path.display()));
            }
        }
        if let Some(totals) = totals {
            return summarise(totals);
        }
        match Recording::open(path) {
            Ok(recording) => summarise(&Totals::of(&recording, path)),
            Err(error) => say(format_args!("cannot read {} back: {error}", path.display())),
        }
    }

    /// `is_cut` says whether the file has lost its start, which the totals include.
    pub fn print_outcome(&self, outcome: &Outcome, is_cut: bool) {
        if let Some(totals) = &outcome.totals {
            self.print(&totals.path, Some(totals).filter(|_| !is_cut));
        }
    }
}

/// The recording and its size, unless it is too large.
fn read_back(totals: &Totals) -> Option<(Recording, u64)> {
    let bytes = totals.path.metadata().ok().filter(|file| file.is_file())?.len();
    if bytes > MAX_READ_BACK_BYTES || totals.processes > MAX_READ_BACK_PROCESSES {
        return None;
    }
    let recording = Recording::open(&totals.path).or_log("read the recording back")?;
    Some((recording, bytes))
}

fn print_first_cause(recording: &Recording) {
    let answers = why::answers(recording, &Selection::default()).or_log("find the first cause").unwrap_or_default();
    for line in answers.first().map(why::brief).unwrap_or_default() {
        say(line);
    }
}

fn print_hot_functions(recording: &Recording) {
    let Some(Hottest { functions, unknown_ns }) = hottest::find(recording).or_log("read its samples") else { return };
    let sampled_ns = functions.iter().map(|&(_, ns)| ns).fold(0, u64::saturating_add);
    let hot = Vec::from_iter(functions.iter().take(MAX_HOT_FUNCTIONS).filter(|&&(_, ns)| ns >= sampled_ns / HOT_SHARE));
    // If most of the time has no stacks, any function might have used more than these.
    if hot.is_empty() || sampled_ns < unknown_ns {
        return;
    }
    say("the most CPU time went to");
    for (name, ns) in hot {
        say(format_args!("  {:>7}  {}", text::duration(*ns), text::shorten(name, FUNCTION_CHARS)));
    }
}

fn print_perf_denial(totals: &Totals) {
    if let Some((why, ns)) = &totals.perf_denied
        && *ns >= NOTABLE_CPU_NS.max(totals.cpu_ns / NOTABLE_GAP_SHARE)
    {
        let missing = text::duration(*ns);
        say(format_args!("{missing} of CPU time in native code has no stacks. {}", NativeGap::advice_if_denied(why)));
    }
}

fn summarise(totals: &Totals) {
    let path = &totals.path;
    let (processes, events) = (counted(totals.processes, "process"), counted(totals.events, "event"));
    let lost = match totals.lost {
        _ if totals.has_uncounted_loss => "some".to_owned(),
        0 => "none".to_owned(),
        lost => text::grouped(lost),
    };
    say(format_args!("recorded {processes} and {events}, {lost} lost, in {}", path.display()));
    let recording = read_back(totals);
    if let Some((recording, _)) = recording.as_ref().filter(|_| totals.cpu_ns >= NOTABLE_CPU_NS) {
        print_hot_functions(recording);
    }
    print_perf_denial(totals);
    for (code, count) in totals.findings.iter().take(MAX_FINDING_LINES) {
        let others = if count.processes > 1 {
            format!(" and {} more", text::grouped(count.processes - 1))
        } else {
            String::new()
        };
        say(format_args!("{}: pid {}{others}: {}", code.name(), count.pid, count.headline));
    }
    if let Some(crash) = &totals.crash {
        say(&crash.heading);
        for line in &crash.lines {
            say(format_args!("  {line}"));
        }
    }
    if let Some((recording, _)) = recording.filter(|&(_, bytes)| bytes <= MAX_WHY_BYTES) {
        print_first_cause(&recording);
    }
    let name = path.to_string_lossy();
    let folder = if name.starts_with('-') { "./" } else { "" };
    if path.is_file() {
        let name = format!("{folder}{}", text::command_line([&*name]));
        if !totals.findings.is_empty() || totals.crash.is_some() {
            say(format_args!("for the findings: forkline explain {name}"));
        }
        say(format_args!("next: forkline why {name}"));
    }
}
