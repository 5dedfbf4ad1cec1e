//! One recording on its way to its file.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use anyhow::Result;
use forkline_formats::file::{Chunk, Notes};
use forkline_formats::{Note, Session, Time};

use super::disk::{Batch, Disk, Stall};
use super::output_file::OutputFile;
use super::share::Share;
use super::totals::Totals;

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
    /// For a file that has other writers. Then it has its header already, and is finished by whoever began it.
    pub share: Option<Share>,
}

pub(super) struct Sink {
    pub session: Session,
    pub share: Option<Share>,
    pub totals: Totals,
    notes: Notes,
    batch: Vec<Chunk>,
    batch_bytes: usize,
    queue: SyncSender<Batch>,
    writer: JoinHandle<io::Result<PathBuf>>,
    sent_at: Time,
    segment_start: Time,
    segment_bytes: usize,
    /// Whether the next batch does.
    starts_segment: bool,
}

impl Sink {
    pub fn start(Destination { file, session, share }: Destination, stall: Stall, now: Time) -> Result<Self> {
        let (queue, batches) = mpsc::sync_channel(QUEUE_BATCHES);
        let disk = Disk::new(share.is_some(), session.keep_ns);
        let writer = crate::record::spawn("writer", move || disk.run(file, batches, &stall))?;
        let (totals, notes, batch, batch_bytes, segment_bytes) = Default::default();
        let (sent_at, segment_start, starts_segment) = (now, now, false);
        Ok(Self {
            session,
            share,
            totals,
            notes,
            batch,
            batch_bytes,
            queue,
            writer,
            sent_at,
            segment_start,
            segment_bytes,
            starts_segment,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    pub fn shift(&self) -> i64 {
        self.share.as_ref().map_or(0, |share| share.shift)
    }

    pub fn note(&mut self, mut note: Note, now: Time) {
        self.share.iter_mut().for_each(|share| share.translate(&mut note));
        self.notes.push(&note);
        if self.notes.is_full() {
            self.send(now);
        }
    }

    pub fn add_chunks(&mut self, mut chunks: Vec<Chunk>, now: Time) {
        if let Some(share) = &mut self.share {
            chunks.iter_mut().map(Chunk::process_mut).for_each(|id| *id = share.id_of(*id));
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

    /// `present` are the notes that follow the session's.
    pub fn start_segment(&mut self, present: impl Iterator<Item = Note>, now: Time) {
        self.send(now);
        self.starts_segment = true;
        [Note::Session(self.session.clone())].into_iter().chain(present).for_each(|note| self.note(note, now));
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
        // The writer has said why, if it is gone.
        let _ = self.queue.send(Batch { chunks, time: now, starts_segment: std::mem::take(&mut self.starts_segment) });
    }

    /// Returns once everything is written.
    pub fn finish(mut self, now: Time) -> io::Result<Totals> {
        self.flush(now);
        if self.share.is_none() {
            self.note(Note::Finished(now), now);
        }
        self.send(now);
        drop(self.queue);
        let path = self.writer.join().unwrap_or_else(|_| Err(io::Error::other("its writer failed")))?;
        Ok(Totals { path, ..self.totals })
    }
}
