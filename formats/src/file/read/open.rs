//! The one pass over a file that builds its tree, and finds each process's chunks.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustc_hash::FxHashMap;
use zstd::bulk::Decompressor;

use super::{ChunkRef, Damage, Index, Recording};
use crate::capture::Scope;
use crate::file::{self, ChunkKind, FILE_HEADER_BYTES, Found, Header, MAGIC, Scanner, VERSION};
use crate::part::{self, Hosts, Outline};
use crate::process::Origin;
use crate::{Batch, MAX_TIME, Note, Session, Time, Tree};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a forkline recording; `forkline profile` makes one, named NAME.forkline")]
    NotARecording,
    #[error(
        "it is empty, so it holds no recording. Either forkline could write nothing, as on a full disk or past a quota, \
         or the file was truncated or not fully copied. Copy it again, or make room and record again"
    )]
    Empty,
    #[error("it is in format {0}, and this forkline reads up to format {VERSION}; install a newer forkline")]
    TooNew(u32),
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        // Opening a FIFO would wait for a writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(OpenError::NotARecording);
        }
        let file = File::open(path)?;
        // A writer that finishes between these two steps has left its closing note within `len`.
        let is_live = file::is_being_written(&file);
        let len = file.metadata()?.len();
        if len == 0 {
            return Err(OpenError::Empty);
        }
        let header_is_intact = check_file_header(&file, len)?;
        let skipped_bytes = if header_is_intact { 0 } else { FILE_HEADER_BYTES as u64 };
        let mut recording = Self {
            file: file.try_clone()?,
            len,
            session: Session::default(),
            tree: Tree::default(),
            end: 0,
            is_merged: false,
            parts: Vec::new(),
            hosts: Hosts::default(),
            indexes: FxHashMap::default(),
            damage: Cell::new(Damage { unfinished: true, is_live, may_await_stop: false, skipped_bytes }),
            decompressor: RefCell::new(Decompressor::new()?),
        };
        let mut scanner = Scanner::new(&file, FILE_HEADER_BYTES as u64, len);
        let mut outline = Outline::default();
        while let Some(found) = scanner.next()? {
            match found {
                Found::Chunk { offset, header, stored } => recording.take_in(offset, &header, stored, &mut outline),
                Found::Rubble { at_end: true, .. } if recording.own_damage().unfinished => {}
                Found::Rubble { bytes, .. } => recording.damage.get_mut().skipped_bytes += bytes,
            }
        }
        recording.settle(outline);
        let open: Vec<_> = recording.indexes.iter().map(|(&id, index)| (id, recording.open_events(index))).collect();
        for (id, events) in open {
            recording.tree.entry(id).events += events.unwrap_or(0);
        }
        Ok(recording)
    }

    fn settle(&mut self, outline: Outline) {
        let damage = self.damage.get_mut();
        damage.may_await_stop = damage.unfinished && self.session.scope == Scope::Session;
        self.is_merged = !outline.parts.is_empty();
        self.parts = outline.into_parts(&self.session);
        self.hosts = Hosts::of(self.parts.iter());
        let latest = self.tree.settle_times(|id| self.parts[part::index_of(&self.parts, id)].start);
        self.end = self.parts.iter().map(|part| part.end).fold(self.end.max(latest), Time::max);
        if self.is_merged {
            // The note on a birth may be lost.
            for process in self.tree.iter_mut() {
                process.birth.host = self.hosts.of_part[part::index_of(&self.parts, process.id)] as u16;
            }
        } else {
            self.parts[0].end = self.end;
        }
    }

    /// How many of the rows that are still open count as events.
    fn open_events(&self, index: &Index) -> Option<u64> {
        let (mut stored, mut batch) = (Vec::new(), Batch::default());
        let last = index.chunks.last().filter(|_| index.open > 0)?;
        let header = file::read_chunk_at(&self.file, last.offset, &mut stored).ok()?;
        file::decode(&header, &self.decompress(&header, &stored)?, Some(0), &mut batch)?;
        let open = batch.events.iter().rev().take(index.open as usize);
        Some(open.filter(|event| batch.label(event).kind.is_counted()).count() as u64)
    }

    fn take_in(&mut self, offset: u64, header: &Header, stored: &[u8], outline: &mut Outline) {
        self.end = self.end.max(header.last);
        match header.kind {
            ChunkKind::NOTES => match self.decompress(header, stored) {
                // A line that does not parse is a kind of note that a later version added.
                Some(lines) => (lines.split(|&byte| byte == b'\n'))
                    .filter_map(|line| serde_json::from_slice(line).ok())
                    .for_each(|note| self.apply(note, header, outline)),
                None => self.damage.get_mut().skipped_bytes += stored.len() as u64,
            },
            ChunkKind::EVENTS => {
                let process = self.tree.entry(header.process);
                if process.birth.origin == Origin::Unknown {
                    process.birth.pid = header.pid;
                }
                process.events += u64::from(header.events);
                let index = self.indexes.entry(header.process).or_default();
                index.chunks.push(ChunkRef {
                    offset,
                    first: header.first,
                    last: header.last,
                    is_malformed: Cell::new(false),
                });
                index.open = header.open;
            }
            _ => {}
        }
    }

    fn apply(&mut self, note: Note, header: &Header, outline: &mut Outline) {
        outline.first_noted.get_or_insert(header.first);
        match note {
            Note::Session(session) => self.session = session,
            Note::Restated(process) => {
                if self.tree.get(process.id).is_none_or(|known| known.birth.origin == Origin::Unknown) {
                    outline.first_restated.get_or_insert(header.last);
                }
                self.tree.merge(*process);
            }
            Note::Process(id, change) => self.tree.apply(id, change),
            Note::Window(window) => drop(outline.windows.insert((None, window.start), window)),
            Note::Part(part) => drop(outline.parts.insert(part.number, *part)),
            Note::PartWindow(part, window) => drop(outline.windows.insert((Some(part), window.start), window)),
            Note::Finished(time) => {
                self.end = self.end.max(time.min(MAX_TIME));
                self.damage.update(|damage| Damage { unfinished: false, is_live: false, ..damage });
            }
        }
    }
}

/// Returns whether the header is intact as far as it goes. A damaged one is forgiven if a chunk follows it.
fn check_file_header(file: &File, len: u64) -> Result<bool, OpenError> {
    let mut bytes = [0; FILE_HEADER_BYTES + Header::BYTES];
    let bytes = &mut bytes[..len.min((FILE_HEADER_BYTES + Header::BYTES) as u64) as usize];
    file.read_exact_at(bytes, 0)?;
    if let Some(rest) = bytes.strip_prefix(&MAGIC) {
        return match rest.first_chunk().map(|version| u32::from_le_bytes(*version)) {
            Some(version) if version > VERSION => Err(OpenError::TooNew(version)),
            _ => Ok(true),
        };
    }
    if MAGIC.starts_with(bytes) {
        return Ok(true);
    }
    let first_chunk = bytes.get(FILE_HEADER_BYTES..).and_then(<[u8]>::first_chunk).and_then(Header::parse);
    first_chunk.map(|_| false).ok_or(OpenError::NotARecording)
}
