use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use forkline_formats::export::folded;
use forkline_formats::{Recording, Selection, export};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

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
    /// It is drawn only if stderr is a terminal, and clears itself when dropped.
    progress: ProgressBar,
}

impl<'a> Exporter<'a> {
    pub fn new(recording: &'a Recording, format: Format, selection: Selection) -> Self {
        let style =
            ProgressStyle::with_template("exporting {wide_bar} {percent:>3}% {eta:>4}").expect("the template is valid");
        let progress =
            ProgressBar::new(selection.max_events(recording)).with_style(style).with_finish(ProgressFinish::AndClear);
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
            Ok(_) if is_recording(path) => bail!("it is a recording, and would be lost; give -o another name"),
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
        let written = match self.format {
            Format::Perfetto => {
                export::perfetto::write(self.recording, &self.selection, out, &mut |events| self.progress.inc(events))
            }
            Format::Json => {
                export::json::write(self.recording, &self.selection, out, &mut |events| self.progress.inc(events))
            }
            Format::Html => forkline_formats::viewer::write(self.recording, &self.selection, out, &mut |events| {
                self.progress.inc(events)
            }),
            Format::Folded => folded::write(self.recording, &self.selection, self.stacks, out, &mut |events| {
                self.progress.inc(events)
            }),
            Format::Sqlite => bail!("SQLite needs a regular file; give -o a file name"),
        };
        match written {
            Err(export::Error::Io(error)) => Err(error.into()),
            other => Ok(other?),
        }
    }
}

fn is_recording(path: &Path) -> bool {
    let mut start = [0; 8];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == forkline_formats::file::MAGIC
}
