//! The recording that a session is making.

use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use forkline_formats::file::{FILE_HEADER_BYTES, Notes, Writer};
use forkline_formats::model::Scope;
use forkline_formats::{Note, Session};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use crate::logging::OrLog;
use crate::output::draft::remove_if_present;
use crate::output::file::{OutputFile, has_header};
use crate::output::reservation::Reservation;
use crate::output::restore::{FileId, restore};
use crate::recorder::writer::{Destination, SessionMapping};
use crate::sys::clock::Clock;
use crate::target::new_session;

const STATE: &str = "recording.json";
const NEXT_ID: &str = "next-id";
/// A second copy of the recording, out of the job's way. See [`OutputFile`].
const BACKUP: &str = "backup";

/// A path need not be UTF-8.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RawPath(Vec<u8>);

impl RawPath {
    fn new(path: PathBuf) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?.into_os_string().into_vec()))
    }

    fn get(&self) -> PathBuf {
        std::ffi::OsString::from_vec(self.0.clone()).into()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SessionRecording {
    /// Where the file is. A recording that it is to replace stays until there is something to record.
    draft: RawPath,
    path: RawPath,
    #[serde(flatten)]
    file_id: FileId,
    next_id: RawPath,
    boot_id: String,
    start_realtime_ns: u64,
    start_monotonic_ns: u64,
}

/// What is left of a recording, open for appending.
enum Copies {
    Original { file: File, backup: Option<File> },
    OnlyBackup(File),
}

fn open_to_append(path: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).open(path)
}

fn len(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

fn now() -> Session {
    new_session(&Clock::start(), Scope::Session)
}

impl SessionRecording {
    pub fn begin(folder: &Folder, reservation: Reservation) -> Result<Self> {
        let (file, draft, path) = reservation.hand_over()?;
        let Session { boot_id, start_realtime_ns, start_monotonic_ns, .. } = now();
        let [draft, path, next_id] = [draft, path, folder.path(NEXT_ID)].map(RawPath::new);
        let file_id = FileId::of(&file.metadata()?);
        let recording = Self {
            draft: draft?,
            path: path?,
            file_id,
            next_id: next_id?,
            boot_id,
            start_realtime_ns,
            start_monotonic_ns,
        };
        let prepare = || {
            Writer::new(file).with_context(|| format!("cannot write {}", recording.path().display()))?;
            // A launch that missed the last `stop` may still have the old one mapped.
            remove_if_present(&recording.next_id.get());
            fs::write(recording.next_id.get(), [0; 8])?;
            recording.begin_backup();
            recording.save(folder)
        };
        prepare().inspect_err(|_| recording.discard(folder)).map(|()| recording)
    }

    fn backup_path(&self) -> PathBuf {
        self.next_id.get().with_file_name(BACKUP)
    }

    /// The recording can do without a backup.
    fn begin_backup(&self) {
        let path = self.backup_path();
        // A launch that missed the last `stop` may still be writing the old one.
        remove_if_present(&path);
        if File::create_new(&path).and_then(Writer::new).or_log("begin the recording's backup").is_none() {
            remove_if_present(&path);
        }
    }

    /// A recording that a reboot has cut short is forgotten.
    pub fn current(folder: &Folder) -> Option<Self> {
        let bytes = fs::read(folder.path(STATE)).ok()?;
        let recording =
            serde_json::from_slice(&bytes).ok().filter(|recording: &Self| recording.boot_id == now().boot_id);
        if recording.is_none() {
            Self::forget(folder);
        }
        recording
    }

    fn save(&self, folder: &Folder) -> Result<()> {
        fs::write(folder.path(STATE), serde_json::to_vec(self)?).context("cannot write the session's state")
    }

    fn forget(folder: &Folder) {
        for name in [STATE, NEXT_ID, BACKUP] {
            remove_if_present(&folder.path(name));
        }
    }

    pub fn path(&self) -> PathBuf {
        self.path.get()
    }

    /// Gives the file its name, since there is now something to record.
    pub fn commit(&mut self, folder: &Folder) -> Result<()> {
        if self.draft != self.path {
            if self.is_in_place() {
                fs::rename(self.draft.get(), self.path())
                    .with_context(|| format!("cannot write {}", self.path().display()))?;
            }
            self.draft = self.path.clone();
            self.save(folder)?;
        }
        Ok(())
    }

    /// For a launch whose own time axis is that of `own`.
    pub fn destination(&self, own: &Session) -> Result<Destination> {
        let (path, &Self { start_realtime_ns, start_monotonic_ns, .. }) = (self.path(), self);
        let file = match self.reopen()? {
            Copies::Original { file, backup } => OutputFile::shared(file, path, backup, self.backup_path()),
            Copies::OnlyBackup(backup) => OutputFile::shared(backup, path, None, self.backup_path()),
        };
        let counter = File::options().read(true).write(true).open(self.next_id.get())?;
        let mapping = SessionMapping::new(own.start_monotonic_ns.wrapping_sub(start_monotonic_ns) as i64, &counter)?;
        let session = Session { start_realtime_ns, start_monotonic_ns, ..own.clone() };
        Ok(Destination { file, session, mapping: Some(mapping) })
    }

    fn is_in_place(&self) -> bool {
        self.file_id.is_at(&self.draft.get())
    }

    fn reopen(&self) -> Result<Copies> {
        let (path, backup) = (self.path(), open_to_append(&self.backup_path()).ok());
        // Each launch writes to the backup second, so a file that is shorter than it was has been overwritten.
        let least_len = backup.as_ref().map_or(0, len);
        if self.is_in_place() {
            let file = open_to_append(&self.draft.get()).with_context(|| format!("cannot write {}", path.display()))?;
            if has_header(&file) && len(&file) >= least_len {
                return Ok(Copies::Original { file, backup });
            }
        }
        backup.map(Copies::OnlyBackup).with_context(|| {
            format!(
                "{} was moved, removed or replaced while the session was writing it, and is too large to have a \
                 backup. If it was moved, it has its events, and opens with a warning that it is unfinished",
                path.display()
            )
        })
    }

    /// Whether no launch has written to it.
    pub fn is_empty(&self) -> bool {
        let Ok(Copies::Original { file, .. } | Copies::OnlyBackup(file)) = self.reopen() else { return false };
        len(&file) <= FILE_HEADER_BYTES as u64
    }

    pub fn discard(&self, folder: &Folder) {
        if self.is_in_place() {
            remove_if_present(&self.draft.get());
        }
        Self::forget(folder);
    }

    /// For when no launch is writing any more. The recording ends where the last of them left off. Returns where it is.
    pub fn finish(&self, folder: &Folder) -> Result<PathBuf> {
        let path = self.path();
        let finished = match self.reopen().inspect_err(|_| Self::forget(folder))? {
            Copies::Original { file, .. } => {
                Self::forget(folder);
                append_closing_note(&file).map(|()| path.clone())
            }
            // If this fails, the backup stays for another `stop`.
            Copies::OnlyBackup(backup) => append_closing_note(&backup)
                .and_then(|()| restore(&backup, &path, self.file_id))
                .inspect(|_| Self::forget(folder)),
        };
        finished.with_context(|| format!("cannot finish {}", path.display()))
    }
}

fn append_closing_note(file: &File) -> std::io::Result<()> {
    let mut notes = Notes::default();
    notes.push(&Note::Finished(0));
    Writer::continuing(file)?.append([notes.take(0)])
}
