use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use forkline_formats::Recording;
use forkline_formats::analysis::stats::{self, Extent, GroupBy, Query, Table};
use forkline_formats::analysis::{overview, reports};

use crate::cli::{By, Stats, TableFormat, say_ignored};
use crate::failure::say;
use crate::output::draft::Draft;

pub fn run(arguments: &Stats) -> Result<ExitCode> {
    say_ignored(&arguments.ignored.0);
    arguments.input.read(|recording| {
        let by = match arguments.by {
            None => GroupBy::Nothing,
            Some(By::Process) => GroupBy::Process,
            Some(By::Thread) => GroupBy::Thread,
        };
        let query = Query { selection: arguments.filter.select(recording)?, by };
        let (out, width) = (io::stdout().lock(), super::terminal_width());
        let base = arguments.output.as_deref().filter(|&name| name != Path::new("-"));
        let format = arguments.format.unwrap_or(if base.is_some() { TableFormat::Csv } else { TableFormat::Column });
        let tables = match (&arguments.report[..], format, base) {
            ([], TableFormat::Column, None) if !arguments.all => {
                return Ok(overview::write(recording, &query, out, width)?);
            }
            ([], ..) => reports::all_with_data(recording, &query),
            (chosen, ..) => stats::run_all(chosen, recording, &query),
        }?;
        match (base, format) {
            (Some(base), _) if base == Path::new(".") => {
                write_files(tables, format, &arguments.input.path().with_extension(""))?
            }
            (Some(base), _) => write_files(tables, format, base)?,
            (None, _) => {
                let extent = if arguments.all { Extent::All } else { Extent::Top };
                write(tables, format, Layout { extent, width, names_tables: arguments.report.len() != 1 }, out)?
            }
        }
        Ok(())
    })
}

struct Layout {
    extent: Extent,
    width: Option<usize>,
    /// Whether JSON is an object with a member for each table.
    names_tables: bool,
}

fn write(tables: Vec<Table>, format: TableFormat, layout: Layout, out: impl Write) -> io::Result<()> {
    match format {
        TableFormat::Column => stats::write_columns(tables, layout.extent, out, layout.width),
        TableFormat::Csv => stats::write_csv(tables, out),
        TableFormat::Json => stats::write_json(tables, layout.names_tables, out),
    }
}

fn write_files(tables: Vec<Table>, format: TableFormat, base: &Path) -> Result<()> {
    let extension = match format {
        TableFormat::Column => "txt",
        TableFormat::Csv => "csv",
        TableFormat::Json => "json",
    };
    for table in tables {
        let mut path = base.to_owned();
        path.as_mut_os_string().push(format!("_{}.{extension}", table.report.name));
        let (file, draft) = Draft::replacing(&path).with_context(|| format!("cannot write {}", path.display()))?;
        write(vec![table], format, Layout { extent: Extent::All, width: None, names_tables: false }, file)
            .and_then(|()| draft.keep())
            .with_context(|| format!("cannot write {}", path.display()))?;
        say(format_args!("wrote {}", path.display()));
    }
    Ok(())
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
