//! An open recording: the whole process tree in memory, and each timeline streamed from the file on demand.

mod open;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use zstd::bulk::Decompressor;

pub use self::open::OpenError;
use crate::capture::Window;
use crate::file::{self, Header};
use crate::part::{self, Hosts};
use crate::{Batch, MAX_TIME, Part, Process, ProcessId, Session, Time, Tree, text};

/// What is wrong with a recording that opened all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// It has no closing note: it is still being written, or was cut short.
    pub unfinished: bool,
    /// It is unfinished, and a forkline was writing it when it was opened.
    pub is_live: bool,
    /// It is an unfinished session's, which has no writer between its launches.
    pub may_await_stop: bool,
    /// Bytes that were skipped, not counting a half-written chunk at the end of an unfinished file.
    pub skipped_bytes: u64,
}

impl Damage {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unfinished = match self {
            Self { is_live: true, .. } => "the recording is still being written; this is everything so far",
            Self { may_await_stop: true, .. } => {
                "the recording awaits `forkline stop`, or was cut short; this is everything up to that point"
            }
            _ => "the recording was cut short; this is everything up to that point",
        };
        let damaged = format!(
            "the recording is damaged: skipped {}; everything else is intact",
            text::counted(self.skipped_bytes, "byte")
        );
        [(self.skipped_bytes > 0).then_some(damaged), self.unfinished.then(|| unfinished.to_owned())]
            .into_iter()
            .flatten()
    }
}

/// Why a recording ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Live,
    CutShort,
    Finished,
}

struct ChunkRef {
    offset: u64,
    first: Time,
    last: Time,
    /// It has been counted as damage.
    is_malformed: Cell<bool>,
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
    fn decompress(&self, header: &Header, stored: &[u8]) -> Option<Vec<u8>> {
        file::decompress(&mut self.decompressor.borrow_mut(), header, stored)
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
        let label = self.label_without_host(process);
        self.shown_host(process).map(|host| format!("[{host}] {label}")).unwrap_or(label)
    }

    /// For where the host is shown beside it.
    pub(crate) fn label_without_host(&self, process: &Process) -> String {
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
            ..all
        })
    }

    /// That of the recording which the process was first in.
    pub fn progress_of(&self, process: &Process) -> Progress {
        let part = &self.parts[part::index_of(&self.parts, process.id)];
        match self.own_damage() {
            Damage { is_live: true, .. } => Progress::Live,
            Damage { unfinished, .. } if unfinished || part.unfinished => Progress::CutShort,
            _ => Progress::Finished,
        }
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
                if !chunk.is_malformed.replace(true) {
                    self.damage.update(|it| Damage { skipped_bytes: it.skipped_bytes + stored.len() as u64, ..it });
                }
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
