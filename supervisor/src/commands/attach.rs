use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use forkline_formats::model::text;
use forkline_tracer::proc::Dir;
use forkline_tracer::{AttachError, Exec, Pid};
use rustc_hash::FxHashSet;

use super::remote::{self, Reporter};
use crate::cli::Attach;
use crate::failure::say;
use crate::recorder::processes::describe::arguments;
use crate::remote::Stdin;
use crate::target::attach::{self, Options, Selector};

pub fn run(
    Attach { pids, pattern, uses, dry_run, duration, output, keep, summary, remote, record }: Attach,
) -> Result<ExitCode> {
    if let Some(host) = remote.host() {
        return remote::run(host, &remote, Stdin::Unused, (!dry_run).then(|| remote::download(output, keep, summary)));
    }
    let pids: Vec<_> = pids.into_iter().map(Pid::from_raw).collect();
    let selector = (pattern.is_some() || uses.is_some()).then(|| Selector::new(pattern, uses.is_some()));
    if dry_run {
        return list(pids, selector, remote.terminal_width().unwrap_or(usize::MAX));
    }
    let (place, reporter) = Reporter::new(output, keep, summary, &remote)?;
    let duration = duration.filter(|&ns| ns > 0).map(Duration::from_nanos);
    let record = record.options(None, &[])?;
    let options = Options { pids, selector, duration, keep, record };
    attach::run(options, place, move |outcome| reporter.report(&outcome))?;
    Ok(ExitCode::SUCCESS)
}

/// Each process, and after it its descendants.
fn list(mut chosen: Vec<Pid>, selector: Option<Selector>, width: usize) -> Result<ExitCode> {
    for pid in &chosen {
        Dir::of(*pid)
            .status()
            .map_err(|_| AttachError::Gone)
            .with_context(|| format!("cannot attach to process {pid}"))?;
    }
    chosen.extend(selector.into_iter().flat_map(|mut selector| selector.new_matches()));
    if chosen.is_empty() {
        say("none of your processes matches now");
    }
    let mut out = io::stdout().lock();
    // forkline may be a descendant of a chosen process, and never takes itself.
    let mut listed = FxHashSet::from_iter([nix::unistd::getpid()]);
    let mut unlisted: Vec<_> = chosen.into_iter().rev().map(|pid| (pid, 0)).collect();
    while let Some((pid, depth)) = unlisted.pop() {
        let dir = Dir::of(pid);
        if let Some(program) = Exec::from_proc(&dir)
            && listed.insert(pid)
        {
            let command = text::command_line(arguments(&program.argv).iter().map(String::as_str));
            let line = format!("{pid:>7}  {}{}", "  ".repeat(depth), text::printable(&command));
            writeln!(out, "{}", text::shorten(&line, width))?;
            unlisted.extend(dir.children().into_iter().rev().map(|child| (child, depth + 1)));
        }
    }
    Ok(ExitCode::SUCCESS)
}
