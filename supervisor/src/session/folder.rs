//! A session's private folder, and its lock.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{Flock, FlockArg};
use nix::unistd::{AccessFlags, access, geteuid};

use super::protocol::REPLY_TIMEOUT;
use crate::failure::say;

const VARIABLE: &str = "FORKLINE_SESSIONS";
const LOCK_NOTICE: Duration = Duration::from_secs(1);

/// It is locked for as long as this lives, and removed if it is empty by then.
pub struct Folder {
    path: PathBuf,
    lock: Flock<File>,
}

/// A job from cron or Slurm has another `TMPDIR` and `XDG_RUNTIME_DIR` than a login, and must be found from one.
fn root() -> Result<PathBuf> {
    let usable = ["/tmp".into(), std::env::temp_dir(), "/dev/shm".into()];
    let parent = usable.into_iter().find(|it: &PathBuf| access(it, AccessFlags::W_OK).is_ok()).unwrap_or_default();
    let given = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
    let root =
        std::path::absolute(given.map_or_else(|| parent.join(format!("forkline-{}", geteuid())), PathBuf::from))?;
    let advice = format!("set {VARIABLE} to a folder of your own, for each of these commands");
    make_private(&root).with_context(|| format!("cannot create {}; {advice}", root.display()))?;
    let found = fs::symlink_metadata(&root)?;
    ensure!(
        found.is_dir() && found.uid() == geteuid().as_raw(),
        "{} is not a folder of yours; {advice}",
        root.display()
    );
    ensure!(found.mode() & 0o077 == 0, "others have access to {0}; run `chmod 700 {0}`", root.display());
    Ok(root)
}

fn make_private(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

/// The names of the sessions. Some may turn out to have only the sockets of launches that were killed.
pub fn names() -> Result<Vec<String>> {
    let folders = fs::read_dir(root()?)?
        .flatten()
        .filter(|entry| fs::read_dir(entry.path()).is_ok_and(|mut files| files.next().is_some()));
    let mut names: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

impl Folder {
    pub fn lock(name: &str) -> Result<Self> {
        let path = root()?.join(name);
        let began = Instant::now();
        let mut has_said = false;
        loop {
            match try_lock(&path).with_context(|| format!("cannot open {}", path.display()))? {
                Some(lock) => return Ok(Self { path, lock }),
                None if began.elapsed() > 2 * REPLY_TIMEOUT => {
                    bail!("another forkline command has held session '{name}' for too long; see whether it is stopped")
                }
                None if began.elapsed() > LOCK_NOTICE && !has_said => {
                    has_said = true;
                    say(format_args!("waiting for another command on session '{name}'"));
                }
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// A command that holds the session removes it itself.
    pub(super) fn remove_if_unused(name: &str) -> Result<()> {
        let path = root()?.join(name);
        drop(try_lock(&path)?.map(|lock| Self { path, lock }));
        Ok(())
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.path.join(file)
    }

    /// A socket's address has room for only 108 bytes.
    pub(super) fn short_path(&self, file: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{file}", self.lock.as_raw_fd()).into()
    }

    pub(super) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }
}

/// `None` if it is taken, or if whoever had it has removed the folder.
fn try_lock(path: &Path) -> io::Result<Option<Flock<File>>> {
    make_private(path)?;
    let folder = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let is_still_there =
        |lock: &Flock<File>| lock.metadata().map(|it| it.ino()).ok() == fs::metadata(path).map(|it| it.ino()).ok();
    Ok(Flock::lock(folder, FlockArg::LockExclusiveNonblock).ok().filter(is_still_there))
}

impl Drop for Folder {
    fn drop(&mut self) {
        // This fails, as it should, while the session has a launch or a recording.
        let _ = fs::remove_dir(&self.path);
    }
}
