use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::Recording;
use forkline_formats::analysis::stats::{self, Extent, GroupBy, Query};
use forkline_formats::analysis::{overview, reports};

use crate::cli::{By, Stats, TableFormat};

pub fn run(arguments: &Stats) -> Result<ExitCode> {
    arguments.input.read(|recording| {
        let by = match arguments.by {
            None => GroupBy::Nothing,
            Some(By::Process) => GroupBy::Process,
            Some(By::Thread) => GroupBy::Thread,
        };
        let query = Query { selection: arguments.filter.select(recording)?, by };
        let (out, width) = (io::stdout().lock(), super::terminal_width());
        let tables = match (&arguments.report[..], arguments.format) {
            ([], TableFormat::Column) if !arguments.all => return Ok(overview::write(recording, &query, out, width)?),
            ([], _) => reports::all_with_data(recording, &query),
            (chosen, _) => stats::run_all(chosen, recording, &query),
        }?;
        Ok(match arguments.format {
            TableFormat::Column => {
                stats::write_columns(tables, if arguments.all { Extent::All } else { Extent::Top }, out, width)
            }
            TableFormat::Csv => stats::write_csv(tables, out),
            TableFormat::Json => stats::write_json(tables, arguments.report.len() != 1, out),
        }?)
    })
}

/// For `profile --stats`. stdout belongs to the target.
pub fn print_to_stderr(path: &Path) -> Result<()> {
    let recording = Recording::open(path)?;
    let width = terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| width.0.into());
    Ok(stats::write_columns(
        reports::all_with_data(&recording, &Query::default())?,
        Extent::Top,
        io::stderr().lock(),
        width,
    )?)
}
