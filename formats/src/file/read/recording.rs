//! An open recording: the whole process tree in memory, and each timeline streamed from the file on demand.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use zstd::bulk::Decompressor;

use super::damage::{Damage, Progress};
use super::samples::Hole;
use super::scan::read_chunk_at;
use crate::file::encoding::chunk::{self, Header};
use crate::file::encoding::columns;
use crate::model::naming::Labels;
use crate::model::{Batch, Hosts, Kind, MAX_TIME, Part, Process, ProcessId, Session, Thread, Time, Tree, Window};

/// Where a chunk is in the file, and the times that it covers.
pub(super) struct ChunkRef {
    pub offset: u64,
    pub first: Time,
    pub last: Time,
    /// Set once the chunk has failed to decode, so that it counts as damage only once.
    pub is_malformed: Cell<bool>,
}

/// The events chunks of one process.
#[derive(Default)]
pub(super) struct ChunkIndex {
    pub chunks: Vec<ChunkRef>,
    /// How many ranges the last chunk lists as open. Nothing later in the file ends them.
    pub open: u32,
}

/// An open recording.
pub struct Recording {
    pub(super) file: File,
    pub(super) len: u64,
    pub(super) session: Session,
    pub(super) tree: Tree,
    pub(super) end: Time,
    pub(super) is_merged: bool,
    /// In order of their first ids. There is at least one.
    pub(super) parts: Vec<Part>,
    pub(super) hosts: Hosts,
    pub(super) indexes: FxHashMap<ProcessId, ChunkIndex>,
    pub(super) sample_chunks: FxHashMap<ProcessId, Vec<ChunkRef>>,
    /// In order of offset.
    pub(super) holes: Vec<Hole>,
    pub(super) damage: Cell<Damage>,
    pub(super) decompressor: RefCell<Decompressor<'static>>,
    pub(super) labels: OnceCell<Labels>,
}

impl Recording {
    /// The original recording that `process` comes from.
    pub(crate) fn part_of(&self, process: &Process) -> &Part {
        &self.parts[Part::index_of(&self.parts, process.id)]
    }

    pub(super) fn decompress(&self, header: &Header, stored: &[u8]) -> Option<Vec<u8>> {
        chunk::decompress(&mut self.decompressor.borrow_mut(), header, stored)
    }

    /// The recording's session. That of a merged recording has only its version and the wall-clock time of its start.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The session of the forkline that recorded `process`.
    pub fn session_of(&self, process: &Process) -> &Session {
        &self.part_of(process).session
    }

    /// Whether `forkline merge` wrote it.
    pub fn is_merged(&self) -> bool {
        self.is_merged
    }

    /// The recordings that it was merged from, or else itself.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The names of its hosts. Hosts that share a name have the start of their boot ids after it.
    pub fn hosts(&self) -> &[String] {
        &self.hosts.names
    }

    /// The name of the host that `process` ran on.
    pub fn host_of(&self, process: &Process) -> &str {
        &self.hosts.names[self.hosts.of_part[Part::index_of(&self.parts, process.id)]]
    }

    /// The process's host, if there are several to tell apart.
    pub(crate) fn shown_host(&self, process: &Process) -> Option<&str> {
        (self.hosts().len() > 1).then(|| self.host_of(process))
    }

    /// The process's rank. In a merged recording, a process that has no rank of its own has that of its forkline.
    pub fn rank_of<'a>(&'a self, process: &'a Process) -> Option<&'a str> {
        process.rank().or_else(|| self.session_of(process).rank.as_deref().filter(|_| self.is_merged))
    }

    /// When the process ended, or else when its own recording did.
    pub fn end_of(&self, process: &Process) -> Time {
        process.end_or(self.part_of(process).end)
    }

    /// When one of the process's threads ended, or else when the process or its recording did.
    pub fn end_of_thread(&self, process: &Process, thread: &Thread) -> Time {
        thread.end.unwrap_or_else(|| self.end_of(process)).max(thread.start)
    }

    /// The part of the thread's life in which it was neither on a CPU nor queued for one, if its times are known.
    pub fn blocked_ns(&self, process: &Process, thread: &Thread) -> Option<u64> {
        let (times, life) = (thread.times?, self.end_of_thread(process, thread) - thread.start);
        Some(life.saturating_sub(times.cpu_ns).saturating_sub(times.queued_ns))
    }

    /// All of its processes.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The latest time in any chunk or note.
    pub fn end(&self) -> Time {
        self.end
    }

    /// The capture windows, in order. There are none unless a delay, a duration or a trigger chose what to record.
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
        Part::captured_by_any(&self.parts)
    }

    /// The damage to this file and to the recordings that were merged into it. Reading a timeline can find more, so ask
    /// afterwards.
    pub fn damage(&self) -> Damage {
        self.parts.iter().fold(self.own_damage(), |all, part| Damage {
            unfinished: all.unfinished || part.unfinished,
            skipped_bytes: all.skipped_bytes.saturating_add(part.skipped_bytes),
            ..all
        })
    }

    /// Whether the original recording of `process` was finished.
    pub(crate) fn progress_of(&self, process: &Process) -> Progress {
        let part = self.part_of(process);
        match self.own_damage() {
            Damage { is_live: true, .. } => Progress::Live,
            Damage { unfinished, .. } if unfinished || part.unfinished => Progress::CutShort,
            _ => Progress::Finished,
        }
    }

    /// The damage to this file alone.
    pub(crate) fn own_damage(&self) -> Damage {
        self.damage.get()
    }

    pub(super) fn count_as_malformed(&self, chunk: &ChunkRef, stored_bytes: usize) {
        if !chunk.is_malformed.replace(true) {
            self.damage.update(|old| Damage { skipped_bytes: old.skipped_bytes + stored_bytes as u64, ..old });
        }
    }

    /// The file's length when it was opened.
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

    /// Hands `visit` the process's events that overlap `window`. They keep their own start and end.
    pub fn read_window<E: From<io::Error>>(
        &self,
        process: &Process,
        window: RangeInclusive<Time>,
        visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(index) = self.indexes.get(&process.id) else { return Ok(()) };
        self.read_chunks(process, index, 0..index.chunks.len(), window, visit)
    }

    /// The same batches as [`Self::read_window`] gives, the last one first.
    pub(crate) fn read_window_backwards<E: From<io::Error>>(
        &self,
        process: &Process,
        window: RangeInclusive<Time>,
        visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(index) = self.indexes.get(&process.id) else { return Ok(()) };
        self.read_chunks(process, index, (0..index.chunks.len()).rev(), window, visit)
    }

    fn read_chunks<E: From<io::Error>>(
        &self,
        process: &Process,
        index: &ChunkIndex,
        numbers: impl Iterator<Item = usize>,
        window: RangeInclusive<Time>,
        mut visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let overlaps = |start: Time, end: Time| start <= *window.end() && end >= *window.start();
        let mut batch = Batch::default();
        for number in numbers {
            let (first, last) = self.times_of(process, index, number).into_inner();
            if !overlaps(first, last) || !self.decode(process, index, number, None, &mut batch)? {
                continue;
            }
            if !(window.contains(&first) && window.contains(&last)) {
                batch.events.retain(|event| overlaps(event.start, event.end));
            }
            visit(&batch)?;
        }
        Ok(())
    }

    /// The times that each of the process's events chunks covers, in the order of the file.
    pub(crate) fn chunk_times(&self, process: &Process) -> impl Iterator<Item = RangeInclusive<Time>> {
        let index = self.indexes.get(&process.id).into_iter();
        index.flat_map(move |index| (0..index.chunks.len()).map(move |number| self.times_of(process, index, number)))
    }

    /// Refills `batch` from one of those chunks. Returns false if that is damaged, or has no event of this kind.
    pub(crate) fn read_chunk(
        &self,
        process: &Process,
        number: usize,
        kind: Kind,
        batch: &mut Batch,
    ) -> io::Result<bool> {
        self.decode(process, &self.indexes[&process.id], number, Some(kind), batch)
    }

    /// When the ranges end that the chunk lists as open, unless a later chunk says more of them.
    fn open_until(&self, process: &Process, index: &ChunkIndex, number: usize) -> Option<Time> {
        (index.open > 0 && number + 1 == index.chunks.len()).then(|| self.end_of(process))
    }

    fn times_of(&self, process: &Process, index: &ChunkIndex, number: usize) -> RangeInclusive<Time> {
        let chunk = &index.chunks[number];
        chunk.first..=chunk.last.max(self.open_until(process, index, number).unwrap_or(0))
    }

    fn decode(
        &self,
        process: &Process,
        index: &ChunkIndex,
        number: usize,
        wanted: Option<Kind>,
        batch: &mut Batch,
    ) -> io::Result<bool> {
        let (chunk, mut stored) = (&index.chunks[number], Vec::new());
        let header = read_chunk_at(&self.file, chunk.offset, &mut stored)?;
        let body = self.decompress(&header, &stored);
        if wanted.zip(body.as_deref()).is_some_and(|(kind, body)| columns::lacks(body, kind)) {
            return Ok(false);
        }
        let open_until = self.open_until(process, index, number);
        let is_decoded = body.and_then(|body| columns::decode(&header, &body, open_until, batch)).is_some();
        if !is_decoded {
            self.count_as_malformed(chunk, stored.len());
        }
        Ok(is_decoded)
    }
}
