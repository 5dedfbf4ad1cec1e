//! The first reading of an input, which finds its parts and their processes.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::error::Error;
use crate::file::read::recording::Recording;
use crate::model::{Hosts, Part, ProcessId, text};

pub(super) struct Input {
    pub path: PathBuf,
    /// The file's device and inode numbers.
    pub identity: (u64, u64),
    /// The file's length at the first reading. Anything appended later is left out.
    pub len: u64,
    pub events: u64,
}

pub(super) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl Input {
    pub fn read(path: &Path, input: usize, warnings: &mut Vec<String>) -> Result<(Self, Vec<InputPart>), Error> {
        let failed = |error| Error::Open(path.to_owned(), error);
        let identity = identity(&fs::metadata(path).map_err(|error| failed(error.into()))?);
        let recording = Recording::open(path).map_err(failed)?;
        warnings.extend(recording.damage().warnings().map(|warning| format!("{}: {warning}", path.display())));

        let numbered = recording.parts().iter().cloned().enumerate();
        let mut parts: Vec<_> =
            numbered.map(|(index, part)| InputPart { input, index, ids: Vec::new(), shift: 0, part }).collect();
        for process in recording.tree().iter() {
            parts[Part::index_of(recording.parts(), process.id)].ids.push(process.id);
        }
        let (first, damage) = (&mut parts[0].part, recording.own_damage());
        first.skipped_bytes = first.skipped_bytes.saturating_add(damage.skipped_bytes);
        if !recording.is_merged() {
            first.file = text::from_bytes(path.file_name().unwrap_or_default().as_encoded_bytes());
        }
        for InputPart { part, .. } in &mut parts {
            part.unfinished |= damage.unfinished;
        }

        let events = recording.tree().iter().map(|process| process.events).sum();
        Ok((Self { path: path.to_owned(), identity, len: recording.file_bytes(), events }, parts))
    }

    pub fn reopen(&self) -> Result<File, Error> {
        let failed = |error| Error::Read(self.path.clone(), error);
        let file = File::open(&self.path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let is_same = identity(&metadata) == self.identity && metadata.len() >= self.len;
        is_same.then_some(file).ok_or_else(|| Error::Replaced(self.path.clone()))
    }
}

/// A part on its way from an input to the result.
pub(super) struct InputPart {
    /// The index of the input that it is in.
    pub input: usize,
    /// Its index among that input's parts.
    pub index: usize,
    /// The ids that its processes have in the input, in order.
    pub ids: Vec<ProcessId>,
    /// The nanoseconds to add to its times.
    pub shift: i64,
    pub part: Part,
}

pub(super) fn hosts_of(parts: &[InputPart]) -> Hosts {
    Hosts::of(parts.iter().map(|input| &input.part))
}
