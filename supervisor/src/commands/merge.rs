use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use forkline_formats::file::merge::{Merge, Offset, Summary};
use forkline_formats::model::text::counted;

use super::{progress_bar, recording_path};
use crate::cli;
use crate::failure::say;
use crate::output::draft::Draft;
use crate::output::reservation::EXTENSION;

/// A job that was killed leaves a warning for every rank.
const MAX_WARNINGS: usize = 10;

pub fn run(arguments: &cli::Merge) -> Result<ExitCode> {
    let inputs: Vec<_> = arguments.recordings.iter().map(|name| recording_path(name)).collect();
    let offset = |(who, ns): &(String, i64)| Offset { who: who.clone(), path: recording_path(who.as_ref()), ns: *ns };
    let path = output_path(&arguments.output)?;
    check_free(&path, &inputs, arguments.force_overwrite)?;
    let merge = Merge::plan(&inputs, &Vec::from_iter(arguments.offset.iter().map(offset)))?;
    let Summary { recordings, hosts, processes, events, warnings } =
        write(merge, &path).with_context(|| format!("cannot write {}", path.display()))?;
    for warning in warnings.iter().take(MAX_WARNINGS) {
        say(format_args!("warning: {warning}"));
    }
    if warnings.len() > MAX_WARNINGS {
        say(format_args!("and {}", counted((warnings.len() - MAX_WARNINGS) as u64, "more warning")));
    }
    let [recordings, hosts, processes, events] =
        [(recordings, "recording"), (hosts, "host"), (processes, "process"), (events, "event")]
            .map(|(number, noun)| counted(number, noun));
    say(format_args!("wrote {}: {recordings} from {hosts}, {processes}, {events}", path.display()));
    Ok(ExitCode::SUCCESS)
}

fn output_path(name: &Path) -> Result<PathBuf> {
    let mut path = name.as_os_str().to_owned();
    let last = path.as_bytes().rsplit(|&byte| byte == b'/').next();
    ensure!(!matches!(last, Some(b"" | b"." | b"..")), "{} is a folder; give -o a name in it", name.display());
    ensure!(path != "-", "a merged recording needs a file; give -o a name");
    if !path.as_bytes().ends_with(EXTENSION.as_bytes()) {
        path.push(EXTENSION);
    }
    let folder = name.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
    match folder {
        Some(folder) => bail!("there is no folder {}; create it, or change -o", folder.display()),
        None => Ok(path.into()),
    }
}

fn check_free(path: &Path, inputs: &[PathBuf], overwrite: bool) -> Result<()> {
    let (Ok(existing), name) = (fs::metadata(path), path.display()) else { return Ok(()) };
    let is_same = |input| fs::metadata(input).is_ok_and(|it| (it.dev(), it.ino()) == (existing.dev(), existing.ino()));
    ensure!(
        !inputs.iter().any(is_same),
        "{name} is both the output and an input; leave it out of the inputs or their pattern, or give -o another name"
    );
    ensure!(existing.is_file(), "{name} is not a regular file; give -o another name");
    ensure!(overwrite, "{name} exists; pass -f to replace it, or give -o another name");
    Ok(())
}

/// The file gets its name only once it is whole.
fn write(merge: Merge, path: &Path) -> Result<Summary> {
    let (file, draft) = Draft::replacing_until_signalled(path)?;
    let progress = progress_bar("merging", merge.input_bytes());
    let summary = merge.write(file, &mut |bytes| progress.inc(bytes))?;
    draft.keep()?;
    Ok(summary)
}
