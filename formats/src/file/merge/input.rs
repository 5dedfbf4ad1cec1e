//! What a first reading of an input tells.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Error, Member};
use crate::{Recording, part, text};

pub(super) struct Input {
    pub path: PathBuf,
    pub identity: (u64, u64),
    /// What it gains after the first reading is left out.
    pub len: u64,
    pub events: u64,
}

pub(super) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl Input {
    pub fn survey(path: &Path, input: usize, warnings: &mut Vec<String>) -> Result<(Self, Vec<Member>), Error> {
        let failed = |error| Error::Open(path.to_owned(), error);
        let identity = identity(&fs::metadata(path).map_err(|error| failed(error.into()))?);
        let recording = Recording::open(path).map_err(failed)?;
        warnings.extend(recording.damage().warnings().map(|warning| format!("{}: {warning}", path.display())));

        let parts = recording.parts().iter().cloned().enumerate();
        let mut members: Vec<_> =
            parts.map(|(index, part)| Member { input, index, ids: Vec::new(), shift: 0, part }).collect();
        for process in recording.tree().iter() {
            members[part::index_of(recording.parts(), process.id)].ids.push(process.id);
        }
        let (first, damage) = (&mut members[0].part, recording.own_damage());
        first.skipped_bytes = first.skipped_bytes.saturating_add(damage.skipped_bytes);
        if !recording.is_merged() {
            first.file = text::from_bytes(path.file_name().unwrap_or_default().as_encoded_bytes());
        }
        members.iter_mut().for_each(|member| member.part.unfinished |= damage.unfinished);

        let events = recording.tree().iter().map(|process| process.events).sum();
        Ok((Self { path: path.to_owned(), identity, len: recording.file_bytes(), events }, members))
    }

    pub fn reopen(&self) -> Result<File, Error> {
        let failed = |error| Error::Read(self.path.clone(), error);
        let file = File::open(&self.path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let is_same = identity(&metadata) == self.identity && metadata.len() >= self.len;
        is_same.then_some(file).ok_or_else(|| Error::Replaced(self.path.clone()))
    }
}
