//! The files of a thread that is looked at many times a second.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::Pid;

use super::dir::Dir;
use super::schedstat::Schedstat;
use super::status::Status;

static OPEN_THREADS: AtomicU64 = AtomicU64::new(0);
/// How many threads may keep their two files open. Those take at most a sixteenth of the limit on descriptors.
static MAX_OPEN_THREADS: LazyLock<u64> =
    LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| (soft / 32).min(256)));

/// Reads a thread's `schedstat` and `status`. Opening one costs as much as reading it, so they can be kept open.
pub struct ThreadFiles {
    dir: Dir,
    open: Option<OpenFiles>,
}

struct OpenFiles {
    schedstat: File,
    status: File,
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        OPEN_THREADS.fetch_sub(1, Relaxed);
    }
}

impl ThreadFiles {
    /// It opens nothing yet.
    pub fn new(tid: Pid) -> Self {
        Self { dir: Dir::of(tid), open: None }
    }

    /// The thread's directory.
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Keeps the files open from now on, unless too many threads' are.
    pub fn keep_open(&mut self) {
        if self.open.is_none()
            && OPEN_THREADS.load(Relaxed) < *MAX_OPEN_THREADS
            && let Ok(schedstat) = File::open(self.dir.path("schedstat"))
            && let Ok(status) = File::open(self.dir.path("status"))
        {
            OPEN_THREADS.fetch_add(1, Relaxed);
            self.open = Some(OpenFiles { schedstat, status });
        }
    }

    /// Opens the files at each read from now on.
    pub fn close(&mut self) {
        self.open = None;
    }

    /// See [`Dir::schedstat`].
    pub fn schedstat(&self) -> Option<Schedstat> {
        match read_whole(self.open.as_ref().map(|open| &open.schedstat), &mut [0; 80]) {
            Some(text) => Schedstat::parse(text),
            None => self.dir.schedstat(),
        }
    }

    /// See [`Dir::status`].
    pub fn status(&self) -> io::Result<Status> {
        match read_whole(self.open.as_ref().map(|open| &open.status), &mut [0; 4096]) {
            Some(text) => Ok(Status::from_bytes(text.to_vec())),
            None => self.dir.status(),
        }
    }
}

/// `None` if the file is not open, cannot be read, or may not fit.
fn read_whole<'a>(file: Option<&File>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let len = file?.read_at(buffer, 0).ok()?;
    (len < buffer.len()).then(|| &buffer[..len])
}
