//! Where a recording goes: to a file here, or to the machine that asked for it.

use std::ffi::OsString;
use std::fs::File;

use anyhow::Result;
use forkline_tracer::Pid;

use super::file::OutputFile;
use super::forward;
use super::reservation::Reservation;

pub enum Place {
    File {
        pattern: Option<OsString>,
        overwrite: bool,
    },
    /// A socket that leads to the forkline that was given `--remote`, which has the file.
    Forwarded(File),
}

/// A file, or a socket that stands for one, that is ready for a recording.
pub enum Reserved {
    File(Reservation),
    Forwarded(File),
}

impl Place {
    pub fn reserve(self, root: Pid, keep: Option<u64>) -> Result<Reserved> {
        match self {
            Self::File { pattern, overwrite } => {
                Reservation::new(pattern.as_deref(), overwrite, root)?.check_keep(keep).map(Reserved::File)
            }
            Self::Forwarded(socket) => {
                forward::reserve(&socket, root)?;
                Ok(Reserved::Forwarded(socket))
            }
        }
    }
}

impl Reserved {
    pub fn commit(self) -> Result<OutputFile> {
        match self {
            Self::File(reservation) => reservation.commit(),
            Self::Forwarded(socket) => Ok(OutputFile::forwarded(socket, "the recording".into())),
        }
    }
}
