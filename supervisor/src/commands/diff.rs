use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use forkline_formats::Recording;
use forkline_formats::analysis::diff::{self, Diff, Run};

use crate::cli::{self, TableFormat};
use crate::failure::say;

pub fn run(arguments: &cli::Diff) -> Result<ExitCode> {
    // One recording is open at a time, which halves the memory.
    let diff = Diff::new(read(&arguments.before)?, read(&arguments.after)?);
    let out = io::stdout().lock();
    let written = match arguments.format {
        TableFormat::Column => diff::write_columns(&diff, out, super::terminal_width()),
        TableFormat::Csv => diff::write_csv(&diff, out),
        TableFormat::Json => diff::write_json(&diff, out),
    };
    // A regression must fail the command even under `| head`.
    if written.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        written?;
    }
    if !matches!(arguments.format, TableFormat::Column) {
        diff.notes.iter().for_each(say);
    }
    let Some(limit) = arguments.fail_above else { return Ok(ExitCode::SUCCESS) };
    if !diff.has_verdicts() {
        bail!("cannot apply --fail-above: the recordings do not cover the same part of the job; record both alike");
    }
    let regressions = diff.regressions_above(limit);
    for regression in &regressions {
        say(format_args!("{regression}, which is above the limit of {limit}%"));
    }
    Ok(if regressions.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(name: &Path) -> Result<Run> {
    let path = super::recording_path(name);
    let recording = Recording::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let run = Run::read(&recording).with_context(|| format!("cannot read {}", path.display()))?;
    for warning in recording.damage().warnings() {
        say(format_args!("warning: {}: {warning}", path.display()));
    }
    Ok(run)
}
