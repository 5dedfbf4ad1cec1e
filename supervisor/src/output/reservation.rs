//! Chooses the recording's name, and reserves it before the job starts.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use forkline_tracer::Pid;

use super::draft::Draft;
use super::file::OutputFile;
use crate::signals::interruptibly;

pub const EXTENSION: &str = ".forkline";

/// A file that is ours to write. If the command never starts, dropping this leaves the folder as it was.
pub struct Reservation {
    path: PathBuf,
    file: File,
    /// `None` for a device or a pipe.
    draft: Option<Draft>,
}

impl Reservation {
    pub fn new(pattern: Option<&OsStr>, overwrite: bool, root: Pid) -> Result<Self> {
        Self::for_host(pattern, overwrite, root, &nix::unistd::gethostname()?)
    }

    /// `root` and `host` are what `%p` and `%h` stand for.
    pub fn for_host(pattern: Option<&OsStr>, overwrite: bool, root: Pid, host: &OsStr) -> Result<Self> {
        let mut name = expand(pattern.unwrap_or_default().as_bytes(), root, host)?;
        let given = Path::new(OsStr::from_bytes(&name));
        if matches!(name.rsplit(|&byte| byte == b'/').next(), Some(b"" | b"." | b"..")) {
            return Self::first_free(given);
        }
        if is_stream(given) {
            let file = File::options().append(true).open(given).map_err(|error| explain(given, &error))?;
            return Ok(Self { path: given.to_owned(), file, draft: None });
        }
        if !name.ends_with(EXTENSION.as_bytes()) {
            name.extend(EXTENSION.as_bytes());
        }
        let path = PathBuf::from(OsString::from_vec(name));
        match Self::create(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && overwrite => Self::replace(&path),
            other => other,
        }
        .map_err(|error| explain(&path, &error))
    }

    fn first_free(folder: &Path) -> Result<Self> {
        let mut number = 1u64;
        loop {
            let path = folder.join(format!("report{number}{EXTENSION}"));
            match Self::create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                other => return other.map_err(|error| explain(&path, &error)),
            }
        }
    }

    fn create(path: &Path) -> io::Result<Self> {
        let (file, draft) = Draft::at(path)?;
        Ok(Self { path: path.to_owned(), file, draft: Some(draft) })
    }

    /// The old recording stays until the command has started, and whoever is reading or writing it is undisturbed.
    fn replace(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path).is_ok_and(|existing| existing.is_file()) {
            return Ok(Self { path: path.to_owned(), file: interruptibly(|| File::create(path))?, draft: None });
        }
        let (file, draft) = Draft::replacing(path)?;
        Ok(Self { path: path.to_owned(), file, draft: Some(draft) })
    }

    /// A recording that keeps only its end is replaced now and then.
    pub fn check_keep(self, keep: Option<u64>) -> Result<Self> {
        ensure!(
            keep.is_none() || self.draft.is_some(),
            "--keep needs a regular file, which {} is not",
            self.path.display()
        );
        Ok(self)
    }

    /// For a file that others are to write. Returns it, its name for now, and the name that it is to have.
    pub fn hand_over(self) -> Result<(File, PathBuf, PathBuf)> {
        let draft = self
            .draft
            .with_context(|| format!("{} is not a regular file; give -o another name", self.path.display()))?;
        let (now, later) = draft.leave();
        Ok((self.file, now, later))
    }

    pub fn commit(self) -> Result<OutputFile> {
        let Some(draft) = self.draft else { return Ok(OutputFile::stream(self.file, self.path)) };
        match draft.keep() {
            // A job that no tracer holds has begun already, and may have removed the draft. It is restored at the end.
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(explain(&self.path, &error)),
            _ => Ok(OutputFile::own(self.file, self.path)?),
        }
    }
}

/// Such as /dev/null, /dev/stdout, or the pipe behind `>(ssh ...)`.
fn is_stream(path: &Path) -> bool {
    let is_descriptor = path.starts_with("/dev") && path.is_symlink();
    fs::metadata(path).is_ok_and(|it| is_descriptor || it.file_type().is_char_device() || it.file_type().is_fifo())
}

fn explain(path: &Path, error: &io::Error) -> anyhow::Error {
    let name = path.display();
    match error.kind() {
        io::ErrorKind::AlreadyExists => anyhow!("{name} exists; pass -f to replace it, or give -o another name"),
        io::ErrorKind::NotFound => anyhow!("cannot write {name}: its folder does not exist; create it, or change -o"),
        _ => anyhow!("cannot write {name}: {error}; choose another place with -o"),
    }
}

/// A `%` that starts none of the patterns is just a percent sign.
fn expand(mut pattern: &[u8], root: Pid, host: &OsStr) -> Result<Vec<u8>> {
    let mut name = Vec::new();
    // The shell does not expand the tilde in `--output=~/run`.
    if let (Some(rest @ [b'/', ..]), Some(home)) = (pattern.strip_prefix(b"~"), std::env::var_os("HOME")) {
        (name, pattern) = (home.into_vec(), rest);
    }
    loop {
        let (piece, rest) = match pattern {
            [] => return Ok(name),
            [b'%', b'%', rest @ ..] => (b"%".to_vec(), rest),
            [b'%', b'p', rest @ ..] => (root.to_string().into_bytes(), rest),
            [b'%', b'h', rest @ ..] => (host.as_bytes().to_vec(), rest),
            [b'%', b'q', b'{', rest @ ..] => {
                let Some(end) = rest.iter().position(|&byte| byte == b'}') else {
                    bail!("-o has a %q{{ with no closing }}")
                };
                let variable = OsStr::from_bytes(&rest[..end]);
                let value = std::env::var_os(variable).with_context(|| {
                    format!("-o uses the variable {}, which is not set; set it, or change -o", variable.display())
                })?;
                (value.into_vec(), &rest[end + 1..])
            }
            [byte, rest @ ..] => (vec![*byte], rest),
        };
        name.extend(piece);
        pattern = rest;
    }
}
