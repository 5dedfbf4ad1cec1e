//! Puts a recording back at its path after something has removed, moved or overwritten it.
//!
//! That is done only at the end. Sooner, the job would find a file or a folder where it had just made sure of none.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::draft::Draft;
use crate::failure::say;

/// Tells a file from one that has taken its name. The newer file may reuse the inode number, once the older is closed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileId {
    inode: u64,
    created: Option<SystemTime>,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), created: metadata.created().ok() }
    }

    pub fn is_at(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|found| Self::of(&found) == self)
    }
}

pub fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| FileId::of(&metadata).is_at(path))
}

pub fn copy_whole(mut from: &File, mut to: &File) -> io::Result<()> {
    from.rewind()?;
    io::copy(&mut from, &mut to).map(drop)
}

/// Copies `recording` to `path`, where the file `original` was, or else elsewhere. Says which, and returns where.
pub fn restore(recording: &File, path: &Path, original: FileId) -> io::Result<PathBuf> {
    let name = path.display();
    let obstacle = match copy_to_own_path(recording, path, original) {
        Ok(()) => {
            say(format_args!("{name} was removed, moved or emptied while it was being recorded; it is back in place"));
            return Ok(path.to_owned());
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {
            format!("something else has been written to {name}, and is left as it is")
        }
        Err(error) => format!("{name} was removed, and cannot be put back: {error}"),
    };
    let copy = copy_beside(recording, path).or_else(|_| copy_to_temporary_folder(recording));
    let copy = copy.map_err(|error| io::Error::other(format!("{obstacle}; nor can it be saved elsewhere: {error}")))?;
    say(format_args!("{obstacle}; the recording is in {} instead", copy.display()));
    Ok(copy)
}

fn copy_to_own_path(recording: &File, path: &Path, original: FileId) -> io::Result<()> {
    // A file of ours that was only truncated holds nothing of anyone else's.
    if fs::metadata(path).is_ok_and(|found| FileId::of(&found) == original && found.len() == 0) {
        return copy_whole(recording, &File::options().append(true).open(path)?);
    }
    fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    copy_to_new_file(recording, path)
}

fn copy_to_new_file(recording: &File, path: &Path) -> io::Result<()> {
    let (file, draft) = Draft::at(path)?;
    copy_whole(recording, &file)?;
    draft.keep()
}

/// `run.forkline` becomes `run-recovered.forkline`, and then `run-recovered2.forkline`.
fn copy_beside(recording: &File, path: &Path) -> io::Result<PathBuf> {
    let mut number = 1u64;
    loop {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(if number == 1 { "-recovered.forkline".to_owned() } else { format!("-recovered{number}.forkline") });
        let beside = path.with_file_name(name);
        match copy_to_new_file(recording, &beside) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            other => return other.map(|()| beside),
        }
    }
}

fn copy_to_temporary_folder(recording: &File) -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("recovered-").suffix(".forkline");
    // `TMPDIR` may have been in the folder that the job removed.
    let copy = builder.tempfile().or_else(|_| builder.tempfile_in("/tmp"))?;
    copy_whole(recording, copy.as_file())?;
    Ok(copy.keep()?.1)
}
