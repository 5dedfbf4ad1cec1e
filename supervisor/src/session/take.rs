//! The recording that a session is making.

use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forkline_formats::capture::Scope;
use forkline_formats::file::{FILE_HEADER_BYTES, Notes, Writer};
use forkline_formats::{Note, Session};
use serde::{Deserialize, Serialize};

use super::Folder;
use crate::record::{self, Claim, Clock, Destination, Share};

const STATE: &str = "recording.json";
const NEXT_ID: &str = "next-id";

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
pub struct Take {
    /// Where the file is. A recording that it is to replace stays until there is something to record.
    draft: RawPath,
    path: RawPath,
    /// Tells the file from one that has taken its name.
    inode: u64,
    next_id: RawPath,
    boot_id: String,
    start_realtime_ns: u64,
    start_monotonic_ns: u64,
}

fn now() -> Session {
    record::session(&Clock::start(), Scope::Session)
}

impl Take {
    pub fn begin(folder: &Folder, claim: Claim) -> Result<Self> {
        let (file, draft, path) = claim.hand_over()?;
        let Session { boot_id, start_realtime_ns, start_monotonic_ns, .. } = now();
        let [draft, path, next_id] = [draft, path, folder.path(NEXT_ID)].map(RawPath::new);
        let inode = file.metadata()?.ino();
        let take = Self {
            draft: draft?,
            path: path?,
            inode,
            next_id: next_id?,
            boot_id,
            start_realtime_ns,
            start_monotonic_ns,
        };
        let prepare = || {
            Writer::new(file).with_context(|| format!("cannot write {}", take.path().display()))?;
            // A launch that missed the last `stop` may still have the old one mapped.
            let _ = fs::remove_file(take.next_id.get());
            fs::write(take.next_id.get(), [0; 8])?;
            take.save(folder)
        };
        prepare().inspect_err(|_| take.discard(folder)).map(|()| take)
    }

    /// One that a reboot has cut short is forgotten.
    pub fn current(folder: &Folder) -> Option<Self> {
        let bytes = fs::read(folder.path(STATE)).ok()?;
        let take = serde_json::from_slice(&bytes).ok().filter(|take: &Self| take.boot_id == now().boot_id);
        take.is_none().then(|| Self::forget(folder));
        take
    }

    fn save(&self, folder: &Folder) -> Result<()> {
        fs::write(folder.path(STATE), serde_json::to_vec(self)?).context("cannot write the session's state")
    }

    fn forget(folder: &Folder) {
        [STATE, NEXT_ID].into_iter().for_each(|name| _ = fs::remove_file(folder.path(name)));
    }

    pub fn path(&self) -> PathBuf {
        self.path.get()
    }

    /// Gives the file its name, since there is now something to record.
    pub fn commit(&mut self, folder: &Folder) -> Result<()> {
        if self.draft != self.path {
            fs::rename(self.draft.get(), self.path())
                .with_context(|| format!("cannot write {}", self.path().display()))?;
            self.draft = self.path.clone();
            self.save(folder)?;
        }
        Ok(())
    }

    /// For a launch whose own time axis is that of `own`.
    pub fn destination(&self, own: &Session) -> Result<Destination> {
        let (path, &Self { start_realtime_ns, start_monotonic_ns, .. }) = (self.path(), self);
        let file = self.reopen()?;
        let counter = File::options().read(true).write(true).open(self.next_id.get())?;
        let share = Share::new(own.start_monotonic_ns.wrapping_sub(start_monotonic_ns) as i64, &counter)?;
        let session = Session { start_realtime_ns, start_monotonic_ns, ..own.clone() };
        Ok(Destination { file, path, session, share: Some(share) })
    }

    fn is_in_place(&self) -> bool {
        fs::metadata(self.draft.get()).is_ok_and(|file| file.ino() == self.inode)
    }

    fn reopen(&self) -> Result<File> {
        let path = self.path();
        ensure!(
            self.is_in_place(),
            "{} was moved, removed or replaced while the session was writing it; leave it in place until `stop`. \
             If it was moved, it has its events, and opens with a warning that it is unfinished",
            path.display()
        );
        File::options().append(true).open(&path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whether no launch has written to it.
    pub fn is_empty(&self) -> bool {
        self.is_in_place() && fs::metadata(self.draft.get()).is_ok_and(|file| file.len() <= FILE_HEADER_BYTES as u64)
    }

    pub fn discard(&self, folder: &Folder) {
        let _ = fs::remove_file(self.draft.get());
        Self::forget(folder);
    }

    /// For when no launch is writing any more. The recording ends where the last of them left off.
    pub fn finish(&self, folder: &Folder) -> Result<()> {
        Self::forget(folder);
        let mut notes = Notes::default();
        notes.push(&Note::Finished(0));
        Writer::continuing(self.reopen()?)
            .and_then(|mut writer| writer.append([notes.take(0)]))
            .with_context(|| format!("cannot finish {}", self.path().display()))
    }
}
