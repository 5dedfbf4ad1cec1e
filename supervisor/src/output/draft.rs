//! A file that is removed unless it is kept. Paths stay relative: the working folder may have no absolute path that
//! this user can follow.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::logging::OrLog;
use crate::sys::inherited::is_ignored;

pub fn remove_if_present(path: &Path) {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            log::debug!("cannot remove {}: {error}", path.display())
        }
        _ => {}
    }
}

pub struct Draft {
    path: PathBuf,
    /// `None` once the file is kept.
    destination: Option<PathBuf>,
}

impl Draft {
    /// Takes a name that is free.
    pub fn at(path: &Path) -> io::Result<(File, Self)> {
        Self::create(path.to_owned(), path)
    }

    /// Leaves whatever has the name undisturbed until [`Self::keep`]. A symbolic link is written through.
    pub fn replacing(path: &Path) -> io::Result<(File, Self)> {
        let target = path.is_symlink().then(|| fs::canonicalize(path).ok()).flatten();
        let destination = target.as_deref().unwrap_or(path);
        let mut number = u64::from(std::process::id());
        loop {
            match Self::create(destination.with_file_name(format!(".forkline-{number}")), destination) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                other => return other,
            }
        }
    }

    /// As [`Self::replacing`], for a command that a signal simply ends: the draft is removed first.
    pub fn replacing_until_signalled(path: &Path) -> io::Result<(File, Self)> {
        let fatal = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal));
        let mut signals = Signals::new(fatal)?;
        let (file, draft) = Self::replacing(path)?;
        let draft_path = draft.path.clone();
        std::thread::spawn(move || {
            // Past `ulimit -f` the write fails, which is an error like any other.
            if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
                remove_if_present(&draft_path);
                signal_hook::low_level::emulate_default_handler(signal).or_log("die of the signal");
            }
        });
        Ok((file, draft))
    }

    fn create(path: PathBuf, destination: &Path) -> io::Result<(File, Self)> {
        Ok((File::create_new(&path)?, Self { path, destination: Some(destination.to_owned()) }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Neither keeps nor removes it. Returns its path, and the one that keeping would give it.
    pub fn leave(mut self) -> (PathBuf, PathBuf) {
        (self.path.clone(), self.destination.take().unwrap_or_default())
    }

    pub fn keep(mut self) -> io::Result<()> {
        if let Some(destination) = self.destination.as_ref().filter(|destination| **destination != self.path) {
            fs::rename(&self.path, destination)?;
        }
        self.destination = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.destination.is_some() {
            remove_if_present(&self.path);
        }
    }
}
