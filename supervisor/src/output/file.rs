//! The file that a recording is written to, which the job may remove, move or overwrite at any time.
//!
//! An open descriptor outlives a removal or a move. It does not outlive `> FILE`, and a session has none open between
//! its launches, so a recording is also written to a backup for as long as it is small.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use forkline_formats::file::{FILE_HEADER_BYTES, MAGIC, Writer, mark_as_being_written};

use super::draft::{Draft, remove_if_present};
use super::forward::Piece;
use super::restore::{self, FileId, is_at};
use crate::logging::OrLog;

/// The backup is in a temporary folder, which may be in memory and which the job needs too.
const MAX_BACKUP_BYTES: u64 = 32 << 20;
/// A write begins with a chunk's header, and this covers its checksums.
const CHECKED_BYTES: usize = 64;
const COPY_BUFFER_BYTES: usize = 256 * 1024;

enum Role {
    /// A pipe, a device or an inherited descriptor.
    Stream,
    /// A socket that leads to a file on another machine, of this length.
    Forwarded { length: u64 },
    /// `absolute` is for when the working folder itself is removed.
    Own { original: FileId, absolute: Option<PathBuf> },
    /// A session's. Other launches append too, and `stop` restores it from the backup at this path.
    Shared { backup_path: PathBuf },
}

pub struct OutputFile {
    file: File,
    path: PathBuf,
    role: Role,
    backup: Option<File>,
    /// The offset and first bytes of the latest write. If the file no longer has them, it has been overwritten.
    latest_write: Option<(u64, Vec<u8>)>,
}

pub fn has_header(file: &File) -> bool {
    has_bytes(file, 0, &MAGIC)
}

fn has_bytes(file: &File, offset: u64, expected: &[u8]) -> bool {
    let found = &mut [0; CHECKED_BYTES][..expected.len()];
    file.read_exact_at(found, offset).is_ok() && found == expected
}

impl OutputFile {
    pub fn stream(file: File, path: PathBuf) -> Self {
        Self::new(file, path, Role::Stream, None)
    }

    pub fn forwarded(socket: File, path: PathBuf) -> Self {
        Self::new(socket, path, Role::Forwarded { length: 0 }, None)
    }

    /// `file` is new, and open for reading too.
    pub fn own(file: File, path: PathBuf) -> io::Result<Self> {
        let role = Role::Own { original: FileId::of(&file.metadata()?), absolute: std::path::absolute(&path).ok() };
        Ok(Self::new(file, path, role, tempfile::tempfile().or_log("create the recording's backup")))
    }

    /// Both files are open for reading and appending.
    pub fn shared(file: File, path: PathBuf, backup: Option<File>, backup_path: PathBuf) -> Self {
        Self::new(file, path, Role::Shared { backup_path }, backup)
    }

    fn new(file: File, path: PathBuf, role: Role, backup: Option<File>) -> Self {
        if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            mark_as_being_written(&file);
        }
        Self { file, path, role, backup, latest_write: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.role, Role::Stream)
    }

    pub fn position(&mut self) -> io::Result<u64> {
        match self.role {
            Role::Forwarded { length } => Ok(length),
            _ => self.file.stream_position(),
        }
    }

    pub fn is_overwritten(&self) -> bool {
        match &self.latest_write {
            Some((offset, start)) => !has_header(&self.file) || !has_bytes(&self.file, *offset, start),
            None => match self.role {
                Role::Stream | Role::Forwarded { .. } => false,
                // The job may get to a new file before our header does.
                Role::Own { .. } => !has_header(&self.file) && self.file.metadata().is_ok_and(|file| file.len() > 0),
                Role::Shared { .. } => !has_header(&self.file),
            },
        }
    }

    /// What has been put in the file is someone else's, and is written to no more.
    fn switch_to_backup_if_overwritten(&mut self) -> io::Result<()> {
        if self.is_overwritten() {
            let lost = || io::Error::other("another process has truncated or overwritten it");
            self.file = self.backup.take().ok_or_else(lost)?;
            self.latest_write = None;
        }
        Ok(())
    }

    /// A backup that fails or outgrows its limit is given up, and the recording goes on.
    fn back_up(&mut self, bytes: &[u8]) {
        let Some(mut backup) = self.backup.as_ref() else { return };
        let is_only_named_copy = || matches!(self.role, Role::Shared { .. }) && !is_at(&self.file, &self.path);
        let len = backup.write_all(bytes).and_then(|()| backup.stream_position());
        if len.or_log("write the recording's backup").is_some_and(|len| len <= MAX_BACKUP_BYTES || is_only_named_copy())
        {
            return;
        }
        self.backup = None;
        if let Role::Shared { backup_path } = &self.role {
            // Another launch may have removed it first.
            remove_if_present(backup_path);
        }
    }

    /// Replaces the file with a header and its bytes from `offset` on. At every moment, the one that has the name is a
    /// whole recording. Returns `false` if the job has removed the copy meanwhile, so that nothing has changed.
    pub fn keep_only_from(&mut self, offset: u64) -> io::Result<bool> {
        if let Role::Forwarded { length } = &mut self.role {
            Piece::KeepLast(*length - offset).write_to(&self.file)?;
            *length -= offset - FILE_HEADER_BYTES as u64;
            return Ok(true);
        }
        self.switch_to_backup_if_overwritten()?;
        let outcome = match is_at(&self.file, &self.path) {
            true => self.replace_with_tail(offset),
            false => tempfile::tempfile().and_then(|unnamed| self.tail_in(unnamed, offset)),
        };
        match outcome {
            Ok(shorter) => {
                (self.file, self.backup, self.latest_write) = (shorter.file, shorter.backup, shorter.latest_write)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(error),
        }
        if let Role::Own { original, .. } = &mut self.role
            && is_at(&self.file, &self.path)
        {
            *original = FileId::of(&self.file.metadata()?);
        }
        Ok(true)
    }

    fn replace_with_tail(&self, offset: u64) -> io::Result<Self> {
        let (file, draft) = Draft::replacing(&self.path)?;
        file.set_permissions(self.file.metadata()?.permissions())?;
        let shorter = self.tail_in(file, offset)?;
        // The copy took a while, and the name may be that of a file of the job's by now.
        if !is_at(&self.file, &self.path) {
            return Err(ErrorKind::NotFound.into());
        }
        draft.keep().map(|()| shorter)
    }

    /// It leaves this file's position at its end, where it was.
    fn tail_in(&self, file: File, offset: u64) -> io::Result<Self> {
        let mut shorter = Self::own(file, self.path.clone())?;
        Writer::new(&mut shorter)?;
        let mut tail = BufReader::with_capacity(COPY_BUFFER_BYTES, &self.file);
        tail.seek(SeekFrom::Start(offset))?;
        io::copy(&mut tail, &mut shorter)?;
        Ok(shorter)
    }

    /// Makes sure that the recording outlives this descriptor. Returns where it is.
    pub fn close(mut self) -> io::Result<PathBuf> {
        self.switch_to_backup_if_overwritten()?;
        match &self.role {
            Role::Stream | Role::Forwarded { .. } => {}
            _ if is_at(&self.file, &self.path) => {}
            Role::Own { original, absolute } => {
                let path = absolute.as_ref().filter(|_| std::env::current_dir().is_err()).unwrap_or(&self.path);
                return restore::restore(&self.file, path, *original);
            }
            Role::Shared { backup_path } => {
                if !self.backup.iter().chain([&self.file]).any(|file| is_at(file, backup_path)) {
                    let (backup, draft) = Draft::replacing(backup_path)?;
                    restore::copy_whole(&self.file, &backup)?;
                    draft.keep()?;
                }
            }
        }
        Ok(self.path)
    }
}

impl Write for OutputFile {
    /// Writes all of `bytes`, or fails.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Role::Forwarded { length } = &mut self.role {
            Piece::Append(bytes.to_vec()).write_to(&self.file)?;
            *length += bytes.len() as u64;
            return Ok(bytes.len());
        }
        self.switch_to_backup_if_overwritten()?;
        self.file.write_all(bytes)?;
        if !self.is_stream() {
            let offset = self.position()?.saturating_sub(bytes.len() as u64);
            self.latest_write = Some((offset, bytes[..bytes.len().min(CHECKED_BYTES)].to_vec()));
            self.back_up(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn what_the_job_writes_before_our_first_write_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.forkline");
        let mut output = OutputFile::own(File::create_new(&path).unwrap(), path.clone()).unwrap();
        fs::write(&path, "mine").unwrap();
        Writer::new(&mut output).unwrap();
        let saved = output.close().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        assert!(saved.ends_with("run-recovered.forkline") && has_header(&File::open(saved).unwrap()));
    }
}
