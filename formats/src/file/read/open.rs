//! The one pass over a file that builds its tree, and finds each process's chunks.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use zstd::bulk::Decompressor;

use super::damage::Damage;
use super::part_notes::PartNotes;
use super::recording::{ChunkIndex, ChunkRef, Recording};
use super::samples::Hole;
use super::scan::{Scanned, Scanner, read_chunk_at};
use crate::file::encoding::chunk::{ChunkKind, Header};
use crate::file::encoding::columns;
use crate::file::encoding::file_header::{FILE_HEADER_BYTES, MAGIC, VERSION};
use crate::file::lock::is_being_written;
use crate::model::{Batch, Change, Hosts, MAX_TIME, Note, Origin, Part, Scope, Session, Time, Tree};

/// Why a file cannot be opened as a recording.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is of another type.
    #[error("it is not a forkline recording; `forkline profile` makes one, named NAME.forkline")]
    NotARecording,
    /// The file has no bytes.
    #[error(
        "it is empty, so it holds no recording. Either forkline could write nothing, as on a full disk or past a \
         quota, or the file was truncated or not fully copied. Copy it again, or make room and record again"
    )]
    Empty,
    /// The file has this version of the format, which is above this reader's.
    #[error("it is in format {0}, and this forkline reads up to format {VERSION}; install a newer forkline")]
    TooNew(u32),
}

impl Recording {
    /// Reads the process tree and indexes the chunks. Damage is skipped, and [`Self::damage`] reports it.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        // Opening a FIFO would wait for a writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(OpenError::NotARecording);
        }
        let file = File::open(path)?;
        // A writer that finishes between these two steps has left its closing note within `len`.
        let is_live = is_being_written(&file);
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
            sample_chunks: FxHashMap::default(),
            holes: Vec::new(),
            damage: Cell::new(Damage { unfinished: true, is_live, may_await_stop: false, skipped_bytes }),
            decompressor: RefCell::new(Decompressor::new()?),
            labels: OnceCell::new(),
        };
        let mut scanner = Scanner::new(&file, FILE_HEADER_BYTES as u64, len);
        let (mut part_notes, mut argument_blocks) = (PartNotes::default(), FxHashSet::default());
        while let Some(found) = scanner.next()? {
            match found {
                Scanned::Chunk { offset, header, stored } => {
                    recording.add_chunk(offset, &header, stored, &mut part_notes, &mut argument_blocks)
                }
                Scanned::Damaged { at_end: true, .. } if recording.own_damage().unfinished => {}
                Scanned::Damaged { offset, bytes, header, .. } => {
                    recording.damage.get_mut().skipped_bytes += bytes;
                    if header.is_none_or(|header| header.kind == ChunkKind::SAMPLES) {
                        let (process, intact_until) = (header.map(|header| header.process), part_notes.last_began);
                        recording.holes.push(Hole { offset, process, intact_until });
                    }
                }
            }
        }
        recording.build_parts(part_notes);
        let open: Vec<_> =
            recording.indexes.iter().map(|(&id, index)| (id, recording.count_open_events(index))).collect();
        for (id, events) in open {
            recording.tree.entry(id).events += events.unwrap_or(0);
        }
        Ok(recording)
    }

    /// Derives the parts, the hosts and the end time, once every note has been read.
    fn build_parts(&mut self, part_notes: PartNotes) {
        let damage = self.damage.get_mut();
        damage.may_await_stop = damage.unfinished && self.session.scope == Scope::Session;
        self.is_merged = !part_notes.parts.is_empty();
        self.parts = part_notes.into_parts(&self.session);
        self.hosts = Hosts::of(self.parts.iter());
        let latest = self.tree.clamp_times(|id| self.parts[Part::index_of(&self.parts, id)].start);
        self.end = self.parts.iter().map(|part| part.end).fold(self.end.max(latest), Time::max);
        if self.is_merged {
            // A process's host comes from its part, because the note on its birth may be lost.
            for process in self.tree.iter_mut() {
                process.birth.host = self.hosts.of_part[Part::index_of(&self.parts, process.id)] as u16;
            }
        } else {
            self.parts[0].end = self.end;
        }
    }

    /// How many of the rows that are still open count as events.
    fn count_open_events(&self, index: &ChunkIndex) -> Option<u64> {
        let (mut stored, mut batch) = (Vec::new(), Batch::default());
        let last = index.chunks.last().filter(|_| index.open > 0)?;
        let header = read_chunk_at(&self.file, last.offset, &mut stored).ok()?;
        columns::decode(&header, &self.decompress(&header, &stored)?, Some(0), &mut batch)?;
        let open = batch.events.iter().rev().take(index.open as usize);
        Some(open.filter(|event| batch.label(event).kind.is_counted()).count() as u64)
    }

    fn add_chunk(
        &mut self,
        offset: u64,
        header: &Header,
        stored: &[u8],
        part_notes: &mut PartNotes,
        argument_blocks: &mut FxHashSet<Arc<str>>,
    ) {
        self.end = self.end.max(header.last);
        match header.kind {
            ChunkKind::NOTES => match self.decompress(header, stored) {
                Some(lines) => {
                    part_notes.last_began = header.first;
                    for line in lines.split(|&byte| byte == b'\n') {
                        // A line that does not parse is a kind of note that a later version added.
                        if let Ok(mut note) = serde_json::from_slice(line) {
                            share_arguments(&mut note, argument_blocks);
                            self.apply_note(note, header, part_notes);
                        }
                    }
                }
                None => self.damage.get_mut().skipped_bytes += stored.len() as u64,
            },
            ChunkKind::EVENTS | ChunkKind::SAMPLES => {
                let process = self.tree.entry(header.process);
                if process.birth.origin == Origin::Unknown {
                    process.birth.pid = header.pid;
                }
                let chunk = ChunkRef { offset, first: header.first, last: header.last, is_malformed: Cell::new(false) };
                if header.kind == ChunkKind::SAMPLES {
                    self.sample_chunks.entry(header.process).or_default().push(chunk);
                    return;
                }
                process.events += u64::from(header.events);
                let index = self.indexes.entry(header.process).or_default();
                index.chunks.push(chunk);
                index.open = header.open;
            }
            _ => {}
        }
    }

    fn apply_note(&mut self, note: Note, header: &Header, part_notes: &mut PartNotes) {
        part_notes.first_noted.get_or_insert(header.first);
        match note {
            Note::Session(session) => self.session = session,
            Note::Restated(process) => {
                if self.tree.get(process.id).is_none_or(|known| known.birth.origin == Origin::Unknown) {
                    part_notes.first_restated.get_or_insert(header.last);
                }
                self.tree.apply_restated(*process);
            }
            Note::Process(id, change) => self.tree.apply(id, change),
            Note::Window(window) => {
                part_notes.windows.insert((None, window.start), window);
            }
            Note::Part(part) => {
                part_notes.parts.insert(part.number, *part);
            }
            Note::PartWindow(part, window) => {
                part_notes.windows.insert((Some(part), window.start), window);
            }
            Note::Finished(time) => {
                self.end = self.end.max(time.min(MAX_TIME));
                self.damage.update(|damage| Damage { unfinished: false, is_live: false, ..damage });
            }
        }
    }
}

/// Thousands of processes may have much the same long command line.
fn share_arguments(note: &mut Note, known_blocks: &mut FxHashSet<Arc<str>>) {
    let images = match note {
        Note::Process(_, Change::Exec(image)) => std::slice::from_mut(image),
        Note::Restated(process) => &mut process.images[..],
        _ => return,
    };
    for image in images {
        Arc::make_mut(&mut image.program).argv.share_blocks(known_blocks);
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
