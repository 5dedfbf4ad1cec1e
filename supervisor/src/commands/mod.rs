//! One module or function for each command.

pub mod attach;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod export;
pub mod launch;
pub mod manual;
pub mod merge;
pub mod profile;
mod record_options;
pub mod release;
mod remote;
pub mod session;
pub mod sessions;
pub mod stats;
mod summary;
pub mod tree;
pub mod view;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use forkline_formats::model::text;
use forkline_formats::{Recording, Selection, analysis};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::{Explain, Filter, Input, Why};
use crate::failure::say;
use crate::output::reservation::EXTENSION;

pub fn why(&Why { json, ref pid, from, to, ref input }: &Why) -> Result<ExitCode> {
    let out = io::stdout().lock();
    input.read(|recording| {
        let answers = analysis::why::answers(recording, &Filter { pid: pid.clone(), from, to }.select(recording)?)?;
        match json {
            true => Ok(analysis::why::write_json(&answers, out)?),
            false => Ok(analysis::why::write(&answers, out, terminal_width().unwrap_or(usize::MAX))?),
        }
    })
}

pub fn explain(Explain { json, input }: &Explain) -> Result<ExitCode> {
    let out = io::stdout().lock();
    input.read(|recording| match json {
        true => Ok(analysis::explain::write_json(recording, out)?),
        false => Ok(analysis::explain::write(recording, out, terminal_width().unwrap_or(usize::MAX))?),
    })
}

/// Takes the name that was given to `profile -o` as well as the file's own.
fn recording_path(name: &Path) -> PathBuf {
    // A pasted script expects Nsight Systems' extension where `profile -o` has added ours.
    let is_pasted = name.extension().is_some_and(|it| it == "nsys-rep") && !name.exists();
    let with_ours = name.with_extension(&EXTENSION[1..]);
    if is_pasted && with_ours.is_file() {
        return with_ours;
    }
    let mut completed = name.to_owned();
    completed.as_mut_os_string().push(EXTENSION);
    if completed.is_file() && name.extension() != completed.extension() { completed } else { name.to_owned() }
}

impl Input {
    fn path(&self) -> PathBuf {
        recording_path(&self.recording)
    }

    /// Opens the recording for `command`, and afterwards warns of any damage.
    fn read(&self, command: impl FnOnce(&Recording) -> Result<()>) -> Result<ExitCode> {
        let path = self.path();
        let recording = Recording::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        command(&recording)?;
        for warning in recording.damage().warnings() {
            say(format_args!("warning: {warning}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Filter {
    /// A filter that leaves nothing is a mistake, and an empty result would hide it.
    fn select(&self, recording: &Recording) -> Result<Selection> {
        let processes = match Selection::of_pids(recording, &self.pid) {
            Ok(processes) => processes,
            Err(absent) => bail!("the recording has no process {absent}; `forkline tree` lists those that it has"),
        };
        if let Some(from) = self.from.filter(|&from| from > recording.end()) {
            let (from, end) = (text::duration(from), text::duration(recording.end()));
            bail!("--from is {from}, but the recording ends at {end}; a number with no unit is in seconds");
        }
        Ok(Selection { from: self.from, to: self.to, ..processes })
    }
}

fn file_starts_with(path: &Path, prefix: &[u8]) -> bool {
    let mut start = vec![0; prefix.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == prefix
}

/// It is drawn only if stderr is a terminal, and clears itself when dropped.
fn progress_bar(activity: &str, total: u64) -> ProgressBar {
    let template = format!("{activity} {{wide_bar}} {{percent:>3}}% {{eta:>4}}");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// `None` unless stdout is a terminal: only there may lines be cut.
fn terminal_width() -> Option<usize> {
    io::stdout().is_terminal().then(terminal_size::terminal_size)?.map(|(width, _)| width.0.into())
}
