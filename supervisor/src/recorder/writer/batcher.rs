//! Collects one recording's notes and chunks into batches and segments, and queues them for the disk thread.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use anyhow::Result;
use forkline_formats::file::{Chunk, Notes};
use forkline_formats::{Note, Session, Time};

use super::disk::{Batch, Disk, WriteTimer};
use super::session_mapping::SessionMapping;
use super::totals::Totals;
use crate::output::file::OutputFile;
use crate::sys::thread::spawn;

/// Batches that may wait for the disk, and the size at which one is sent.
const QUEUE_BATCHES: usize = 16;
const BATCH_BYTES: usize = 256 * 1024;
pub(super) const SEGMENT_NS: Time = 10_000_000_000;
/// A segment holds at least this much for each process that it restates, so that restating stays a small share.
const SEGMENT_BYTES_PER_PROCESS: usize = 8 * 1024;
/// Under `--keep`, a file is cut only between segments, and this many make up what is kept.
const SEGMENTS_KEPT: u64 = 4;
/// A quiet recording still says this often that it is alive.
const HEARTBEAT_NS: Time = 1_000_000_000;

pub struct Destination {
    pub file: OutputFile,
    pub session: Session,
    /// For a session's file, which has other writers. It has its header already, and is finished by whoever began it.
    pub mapping: Option<SessionMapping>,
}

pub(super) struct Batcher {
    pub session: Session,
    pub mapping: Option<SessionMapping>,
    pub totals: Totals,
    notes: Notes,
    batch: Vec<Chunk>,
    batch_bytes: usize,
    queue: SyncSender<Batch>,
    disk_thread: JoinHandle<io::Result<PathBuf>>,
    sent_at: Time,
    segment_start: Time,
    segment_bytes: usize,
    /// Whether the next batch starts a segment.
    starts_segment: bool,
}

impl Batcher {
    pub fn start(Destination { file, session, mapping }: Destination, timer: WriteTimer, now: Time) -> Result<Self> {
        let (queue, batches) = mpsc::sync_channel(QUEUE_BATCHES);
        let disk = Disk::new(mapping.is_some(), session.keep_ns);
        let disk_thread = spawn("writer", move || disk.run(file, batches, &timer))?;
        Ok(Self {
            session,
            mapping,
            totals: Totals::default(),
            notes: Notes::default(),
            batch: Vec::new(),
            batch_bytes: 0,
            queue,
            disk_thread,
            sent_at: now,
            segment_start: now,
            segment_bytes: 0,
            starts_segment: false,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.disk_thread.is_finished()
    }

    pub fn shift(&self) -> i64 {
        self.mapping.as_ref().map_or(0, |mapping| mapping.shift)
    }

    pub fn note(&mut self, mut note: Note, now: Time) {
        if let Some(mapping) = &mut self.mapping {
            mapping.translate(&mut note);
        }
        self.notes.push(&note);
        if self.notes.is_full() {
            self.send(now);
        }
    }

    pub fn add_chunks(&mut self, mut chunks: Vec<Chunk>, now: Time) {
        if let Some(mapping) = &mut self.mapping {
            for id in chunks.iter_mut().map(Chunk::process_mut) {
                *id = mapping.id_of(*id);
            }
        }
        self.batch_bytes += chunks.iter().map(Chunk::raw_bytes).sum::<usize>();
        self.batch.extend(chunks);
        if self.batch_bytes >= BATCH_BYTES {
            self.send(now);
        }
    }

    pub fn is_segment_due(&self, processes: usize, now: Time) -> bool {
        let age = now.saturating_sub(self.segment_start);
        match self.session.keep_ns {
            Some(keep) => age >= keep / SEGMENTS_KEPT,
            None => age >= SEGMENT_NS && self.segment_bytes >= processes * SEGMENT_BYTES_PER_PROCESS,
        }
    }

    /// `restated` are the notes that follow the session's.
    pub fn start_segment(&mut self, restated: impl Iterator<Item = Note>, now: Time) {
        self.send(now);
        self.starts_segment = true;
        self.note(Note::Session(self.session.clone()), now);
        for note in restated {
            self.note(note, now);
        }
        self.send(now);
        (self.segment_start, self.segment_bytes) = (now, 0);
    }

    pub fn flush(&mut self, now: Time) {
        if !self.notes.is_empty() || !self.batch.is_empty() || now.saturating_sub(self.sent_at) >= HEARTBEAT_NS {
            self.send(now);
        }
    }

    /// Notes go first, so that a process is known before its events.
    fn send(&mut self, now: Time) {
        let mut chunks = std::mem::take(&mut self.batch);
        if !self.notes.is_empty() || chunks.is_empty() {
            chunks.insert(0, self.notes.take(now.saturating_add_signed(self.shift())));
        }
        self.segment_bytes += chunks.iter().map(Chunk::raw_bytes).sum::<usize>();
        (self.batch_bytes, self.sent_at) = (0, now);
        // If the disk thread is gone, it has said why.
        let _ = self.queue.send(Batch { chunks, time: now, starts_segment: std::mem::take(&mut self.starts_segment) });
    }

    /// Returns once everything is written.
    pub fn finish(mut self, now: Time) -> io::Result<Totals> {
        self.flush(now);
        if self.mapping.is_none() {
            self.note(Note::Finished(now), now);
        }
        self.send(now);
        drop(self.queue);
        let path = self.disk_thread.join().unwrap_or_else(|_| Err(io::Error::other("its writer failed")))?;
        Ok(Totals { path, ..self.totals })
    }
}
