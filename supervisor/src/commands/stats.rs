use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::Recording;
use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, GroupBy, Query};

use crate::cli::{By, Stats, TableFormat};

pub fn run(arguments: &Stats) -> Result<ExitCode> {
    arguments.input.read(|recording| {
        let by = match arguments.by {
            None => GroupBy::Nothing,
            Some(By::Process) => GroupBy::Process,
            Some(By::Thread) => GroupBy::Thread,
        };
        let query = Query { selection: arguments.filter.select(recording)?, by };
        let tables = match &arguments.report[..] {
            [] => reports::all_with_data(recording, &query),
            chosen => stats::run_all(chosen, recording, &query),
        }?;
        let out = io::stdout().lock();
        Ok(match arguments.format {
            TableFormat::Column => stats::write_columns(&tables, out, super::terminal_width()),
            TableFormat::Csv => stats::write_csv(&tables, out),
            TableFormat::Json => stats::write_json(&tables, arguments.report.len() != 1, out),
        }?)
    })
}

/// For `profile --stats`. stdout belongs to the target.
pub fn print_all_to_stderr(path: &Path) -> Result<()> {
    let tables = reports::all_with_data(&Recording::open(path)?, &Query::default())?;
    let width = terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| width.0.into());
    Ok(stats::write_columns(&tables, io::stderr().lock(), width)?)
}
