use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use forkline_formats::export::folded;
use forkline_formats::file::MAGIC;
use forkline_formats::{Recording, Selection, export, viewer};
use indicatif::ProgressBar;

use super::{file_starts_with, progress_bar};
use crate::cli::{Export, Format, Stacks, say_ignored};
use crate::failure::say;
use crate::output::draft::Draft;

pub fn run(arguments: &Export) -> Result<ExitCode> {
    say_ignored(&arguments.ignored.0);
    ensure!(
        arguments.stacks.is_none() || arguments.format == Format::Folded,
        "--stacks is only for folded stacks; leave it out, or give -t folded"
    );
    let stacks = match arguments.stacks {
        None | Some(Stacks::Auto) => folded::Stacks::Auto,
        Some(Stacks::Samples) => folded::Stacks::Samples,
        Some(Stacks::Ranges) => folded::Stacks::Ranges,
        Some(Stacks::Calls) => folded::Stacks::Calls,
    };
    let path =
        arguments.output.clone().unwrap_or_else(|| arguments.input.path().with_extension(arguments.format.extension()));
    ensure!(
        arguments.force_overwrite != Some(false) || !path.is_file(),
        "{} exists; give -o another name, or --force-overwrite=true",
        path.display()
    );
    arguments.input.read(|recording| {
        let selection = arguments.filter.select(recording)?;
        let exporter = Exporter { stacks, ..Exporter::new(recording, arguments.format, selection) };
        exporter.write_to(&path).with_context(|| format!("cannot write {}", path.display()))?;
        // This clears the progress bar.
        drop(exporter);
        if arguments.output.is_none() {
            say(format_args!("wrote {}", path.display()));
        }
        Ok(())
    })
}

/// For `--export`. The job may be running on, so signals keep their meaning.
pub(super) fn write_beside(recording: &Path, format: Format) -> Result<()> {
    let (path, recording) = (recording.with_extension(format.extension()), Recording::open(recording)?);
    Exporter::new(&recording, format, Selection::default()).fill(Draft::replacing(&path)?)?;
    say(format_args!("wrote {}", path.display()));
    Ok(())
}

pub(super) struct Exporter<'a> {
    recording: &'a Recording,
    format: Format,
    selection: Selection,
    stacks: folded::Stacks,
    progress: ProgressBar,
}

impl<'a> Exporter<'a> {
    pub fn new(recording: &'a Recording, format: Format, selection: Selection) -> Self {
        let progress = progress_bar("exporting", selection.max_events(recording));
        Self { recording, format, selection, stacks: folded::Stacks::default(), progress }
    }

    pub fn write_to(&self, path: &Path) -> Result<()> {
        match fs::metadata(path) {
            _ if path == Path::new("-") && io::stdout().is_terminal() && self.format == Format::Perfetto => {
                bail!("this format is not text; redirect stdout, or give -o a file name")
            }
            _ if path == Path::new("-") => self.stream(io::stdout().lock()),
            Ok(existing) if existing.is_dir() => bail!("it is a directory; give -o a file name"),
            Ok(existing) if !existing.is_file() => self.stream(File::options().write(true).open(path)?),
            Ok(_) if file_starts_with(path, &MAGIC) => {
                bail!("it is a recording, and would be lost; give -o another name")
            }
            _ => self.replace(path),
        }
    }

    /// The file gets its name only once it is whole.
    fn replace(&self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        ensure!(folder.as_os_str().is_empty() || folder.is_dir(), "there is no folder {}", folder.display());
        self.fill(Draft::replacing_until_signalled(path)?)
    }

    fn fill(&self, (file, draft): (File, Draft)) -> Result<()> {
        match self.format {
            Format::Sqlite => export::sqlite::write(self.recording, &self.selection, draft.path(), &mut |events| {
                self.progress.inc(events)
            })?,
            _ => self.stream(file)?,
        }
        Ok(draft.keep()?)
    }

    fn stream(&self, out: impl Write) -> Result<()> {
        let Self { recording, selection, .. } = self;
        let progress = &mut |events| self.progress.inc(events);
        let written = match self.format {
            Format::Perfetto => export::perfetto::write(recording, selection, out, progress),
            Format::Json => export::json::write(recording, selection, out, progress),
            Format::Html => viewer::write(recording, selection, out, progress),
            Format::Folded => folded::write(recording, selection, self.stacks, out, progress),
            Format::Sqlite => bail!("SQLite needs a regular file; give -o a file name"),
        };
        match written {
            Err(export::Error::Io(error)) => Err(error.into()),
            other => Ok(other?),
        }
    }
}
