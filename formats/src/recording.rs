//! An open recording: the whole process tree in memory, and each timeline streamed from the file on demand.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustc_hash::FxHashMap;
use zstd::bulk::Decompressor;

use crate::capture::Window;
use crate::file::{self, ChunkKind, FILE_HEADER_BYTES, Found, Header, MAGIC, Scanner, VERSION};
use crate::part::{self, Hosts, Outline};
use crate::process::Origin;
use crate::{Batch, MAX_TIME, Note, Part, Process, ProcessId, Session, Time, Tree, text};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a forkline recording; `forkline profile` makes one, named NAME.forkline")]
    NotARecording,
    #[error("it is in format {0}, and this forkline reads up to format {VERSION}; install a newer forkline")]
    TooNew(u32),
}

/// What is wrong with a recording that opened all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// It has no closing note: it is still being written, or was cut short.
    pub unfinished: bool,
    /// Bytes that were skipped, not counting a half-written chunk at the end of an unfinished file.
    pub skipped_bytes: u64,
}

impl Damage {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unfinished = "the recording is still being written or was cut short; this is everything up to that point";
        let damaged = format!(
            "the recording is damaged: skipped {}; everything else is intact",
            text::counted(self.skipped_bytes, "byte")
        );
        [(self.skipped_bytes > 0).then_some(damaged), self.unfinished.then(|| unfinished.to_owned())]
            .into_iter()
            .flatten()
    }
}

struct ChunkRef {
    offset: u64,
    first: Time,
    last: Time,
}

#[derive(Default)]
struct Index {
    chunks: Vec<ChunkRef>,
    /// Ranges that the last chunk lists as open. Nothing later in the file ends them.
    open: u32,
}

pub struct Recording {
    file: File,
    len: u64,
    session: Session,
    tree: Tree,
    end: Time,
    is_merged: bool,
    /// In order of their first ids. There is at least one.
    parts: Vec<Part>,
    hosts: Hosts,
    indexes: FxHashMap<ProcessId, Index>,
    damage: Cell<Damage>,
    decompressor: RefCell<Decompressor<'static>>,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        // Opening a FIFO would wait for a writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(OpenError::NotARecording);
        }
        let file = File::open(path)?;
        let len = file.metadata()?.len();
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
            damage: Cell::new(Damage { unfinished: true, skipped_bytes }),
            decompressor: RefCell::new(Decompressor::new()?),
        };
        let mut scanner = Scanner::new(&file, FILE_HEADER_BYTES as u64, len);
        let mut outline = Outline::default();
        while let Some(found) = scanner.next()? {
            match found {
                Found::Chunk { offset, header, stored } => recording.take_in(offset, &header, stored, &mut outline),
                Found::Rubble { at_end: true, .. } if recording.own_damage().unfinished => {}
                Found::Rubble { bytes, .. } => recording.skip(bytes),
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
                None => self.skip(stored.len() as u64),
            },
            ChunkKind::EVENTS => {
                let process = self.tree.entry(header.process);
                if process.birth.origin == Origin::Unknown {
                    process.birth.pid = header.pid;
                }
                process.events += u64::from(header.events);
                let index = self.indexes.entry(header.process).or_default();
                index.chunks.push(ChunkRef { offset, first: header.first, last: header.last });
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
                self.damage.get_mut().unfinished = false;
            }
        }
    }

    fn decompress(&self, header: &Header, stored: &[u8]) -> Option<Vec<u8>> {
        file::decompress(&mut self.decompressor.borrow_mut(), header, stored)
    }

    fn skip(&self, bytes: u64) {
        self.damage.update(|damage| Damage { skipped_bytes: damage.skipped_bytes + bytes, ..damage });
    }

    /// That of a merged recording has only its version and the wall-clock time of its start.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// That of the forkline which recorded the process.
    pub fn session_of(&self, process: &Process) -> &Session {
        &self.parts[part::index_of(&self.parts, process.id)].session
    }

    pub fn is_merged(&self) -> bool {
        self.is_merged
    }

    /// The recordings that it was merged from, or else itself.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Their names. Hosts that share one have the start of their boot ids after it.
    pub fn hosts(&self) -> &[String] {
        &self.hosts.names
    }

    pub fn host_of(&self, process: &Process) -> &str {
        &self.hosts.names[self.hosts.of_part[part::index_of(&self.parts, process.id)]]
    }

    /// The process's host, if there are several to tell apart.
    pub fn shown_host(&self, process: &Process) -> Option<&str> {
        (self.hosts().len() > 1).then(|| self.host_of(process))
    }

    /// In a merged recording, a process that has no rank of its own has that of its forkline.
    pub fn rank_of<'a>(&'a self, process: &'a Process) -> Option<&'a str> {
        process.rank().or_else(|| self.session_of(process).rank.as_deref().filter(|_| self.is_merged))
    }

    /// [`Process::label`], after the host if there are several.
    pub fn label_of(&self, process: &Process) -> String {
        let label = self.label_on_host(process);
        self.shown_host(process).map(|host| format!("[{host}] {label}")).unwrap_or(label)
    }

    /// For where the host is shown beside it.
    pub(crate) fn label_on_host(&self, process: &Process) -> String {
        process.label_with_rank(self.rank_of(process))
    }

    /// When the process ended, or else when its own recording did.
    pub fn end_of(&self, process: &Process) -> Time {
        process.end_or(self.parts[part::index_of(&self.parts, process.id)].end)
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The time of the last thing that it knows of.
    pub fn end(&self) -> Time {
        self.end
    }

    /// In order. There are none unless a delay, a duration or a trigger chose what to record.
    /// Those of a merged recording are when any of its parts was capturing.
    pub fn windows(&self) -> impl Iterator<Item = Window> {
        let windows = match self.is_merged && self.parts.iter().any(|part| !part.windows.is_empty()) {
            true => self.captured().into_iter().map(|(start, end)| Window { start, end: Some(end) }).collect(),
            false => self.parts[0].windows.clone(),
        };
        windows.into_iter()
    }

    /// The starts and ends of the stretches that it has events for, in order. That leaves out what lies outside its
    /// windows, what `--keep` discarded, and any time between its parts.
    pub fn captured(&self) -> Vec<(Time, Time)> {
        part::captured_by_any(&self.parts)
    }

    /// Includes that of the recordings that were merged. Reading a timeline can bring more to light, so ask afterwards.
    pub fn damage(&self) -> Damage {
        self.parts.iter().fold(self.own_damage(), |all, part| Damage {
            unfinished: all.unfinished || part.unfinished,
            skipped_bytes: all.skipped_bytes.saturating_add(part.skipped_bytes),
        })
    }

    pub(crate) fn own_damage(&self) -> Damage {
        self.damage.get()
    }

    /// As of its opening.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.len
    }

    /// Hands a process's whole timeline to `visit`, a bounded batch at a time.
    pub fn read_timeline<E: From<io::Error>>(
        &self,
        process: &Process,
        visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_window(process, 0..=MAX_TIME, visit)
    }

    /// The same for the events that overlap `window`. They keep their own start and end.
    pub fn read_window<E: From<io::Error>>(
        &self,
        process: &Process,
        window: RangeInclusive<Time>,
        mut visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(index) = self.indexes.get(&process.id) else { return Ok(()) };
        let overlaps = |start: Time, end: Time| start <= *window.end() && end >= *window.start();
        let (mut stored, mut batch) = (Vec::new(), Batch::default());
        for (number, chunk) in index.chunks.iter().enumerate() {
            let open_until = (index.open > 0 && number + 1 == index.chunks.len()).then(|| self.end_of(process));
            let last = chunk.last.max(open_until.unwrap_or(0));
            if !overlaps(chunk.first, last) {
                continue;
            }
            let header = file::read_chunk_at(&self.file, chunk.offset, &mut stored)?;
            let body = self.decompress(&header, &stored);
            if body.and_then(|body| file::decode(&header, &body, open_until, &mut batch)).is_none() {
                self.skip(stored.len() as u64);
                continue;
            }
            if !(window.contains(&chunk.first) && window.contains(&last)) {
                batch.events.retain(|event| overlaps(event.start, event.end));
            }
            visit(&batch)?;
        }
        Ok(())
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
    if !bytes.is_empty() && MAGIC.starts_with(bytes) {
        return Ok(true);
    }
    let first_chunk = bytes.get(FILE_HEADER_BYTES..).and_then(<[u8]>::first_chunk).and_then(Header::parse);
    first_chunk.map(|_| false).ok_or(OpenError::NotARecording)
}
