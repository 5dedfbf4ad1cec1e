//! What forkline says when a recording is finished, and when a job is.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use forkline_formats::Recording;
use forkline_formats::model::text::{self, counted};

use crate::cli::Summary;
use crate::failure::say;
use crate::recorder::thread::Outcome;
use crate::recorder::writer::Totals;

const MAX_FINDING_LINES: usize = 5;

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
            && let Err(error) = super::stats::print_all_to_stderr(path)
        {
            say(format_args!("cannot read {} back for --stats: {error}", path.display()));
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

fn summarise(totals: &Totals) {
    let path = &totals.path;
    let (processes, events) = (counted(totals.processes, "process"), counted(totals.events, "event"));
    let lost = match totals.lost {
        _ if totals.has_uncounted_loss => "some".to_owned(),
        0 => "none".to_owned(),
        lost => text::grouped(lost),
    };
    say(format_args!("recorded {processes} and {events}, {lost} lost, in {}", path.display()));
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
    let next = if totals.findings.is_empty() && totals.crash.is_none() { "tree" } else { "explain" };
    let name = path.to_string_lossy();
    let folder = if name.starts_with('-') { "./" } else { "" };
    if path.is_file() {
        say(format_args!("next: forkline {next} {folder}{}", text::command_line([&*name])));
    }
}
