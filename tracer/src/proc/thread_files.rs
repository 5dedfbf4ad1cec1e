//! The files of a thread that is looked at many times a second.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use super::dir::Dir;
use super::schedstat::Schedstat;
use super::status::Status;

/// Reads a thread's `schedstat` and `status`. Opening one costs as much as reading it, so they can be kept open.
pub(crate) struct ThreadFiles {
    dir: Dir,
    schedstat: Option<File>,
    status: Option<File>,
}

impl ThreadFiles {
    pub fn new(tid: Pid) -> Self {
        Self { dir: Dir::of(tid), schedstat: None, status: None }
    }

    pub fn set_open(&mut self, is_open: bool) {
        for (file, name) in [(&mut self.schedstat, "schedstat"), (&mut self.status, "status")] {
            if file.is_some() != is_open {
                *file = if is_open { File::open(self.dir.path(name)).ok() } else { None };
            }
        }
    }

    pub fn schedstat(&self) -> Option<Schedstat> {
        match read_whole(self.schedstat.as_ref(), &mut [0; 80]) {
            Some(text) => Schedstat::parse(text),
            None => self.dir.schedstat(),
        }
    }

    pub fn status(&self) -> Status {
        match read_whole(self.status.as_ref(), &mut [0; 4096]) {
            Some(text) => Status(String::from_utf8_lossy(text).into_owned()),
            None => self.dir.status_or_empty(),
        }
    }
}

/// `None` if the file is not open, cannot be read, or may not fit.
fn read_whole<'a>(file: Option<&File>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let len = file?.read_at(buffer, 0).ok()?;
    (len < buffer.len()).then(|| &buffer[..len])
}
