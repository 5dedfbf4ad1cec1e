//! Puts notes and chunks in order for the file, and keeps the totals for the closing lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use forkline_formats::file::{Chunk, Notes, Writer};
use forkline_formats::findings::{Code, Finding, findings};
use forkline_formats::process::{Birth, UnmatchedHook};
use forkline_formats::{Change, Note, Process, ProcessId, Session, Time, Tree};

use crate::failure::say;

/// Batches that may wait for the disk, and the size at which one is sent.
const QUEUE_BATCHES: usize = 16;
const BATCH_BYTES: usize = 256 * 1024;
const SEGMENT_NS: Time = 10_000_000_000;
/// A segment holds at least this much for each process that it restates, so that restating stays a small share.
const SEGMENT_BYTES_PER_PROCESS: usize = 8 * 1024;
/// A quiet recording still says this often that it is alive.
const HEARTBEAT_NS: Time = 1_000_000_000;

#[derive(Default)]
pub struct Totals {
    pub processes: u64,
    pub events: u64,
    pub lost: u64,
    /// Only those that matter.
    pub findings: BTreeMap<Code, Sighting>,
}

/// The first process with some finding, and how many have it.
pub struct Sighting {
    pub pid: u32,
    pub headline: String,
    pub processes: u64,
}

/// How long the write in progress has taken.
#[derive(Clone, Default)]
pub struct Stall(Arc<Mutex<Option<Instant>>>);

impl Stall {
    pub fn so_far(&self) -> Duration {
        self.0.lock().ok().and_then(|since| *since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn time<T>(&self, write: impl FnOnce() -> T) -> T {
        let set = |since| self.0.lock().map(|mut slot| *slot = since).ok();
        set(Some(Instant::now()));
        let result = write();
        set(None);
        result
    }
}

pub struct Journal {
    session: Session,
    /// Only the live processes.
    tree: Tree,
    notes: Notes,
    batch: Vec<Chunk>,
    batch_bytes: usize,
    queue: SyncSender<Vec<Chunk>>,
    writer: JoinHandle<bool>,
    stall: Stall,
    now: Time,
    sent_at: Time,
    segment_start: Time,
    segment_bytes: usize,
    totals: Totals,
}

impl Journal {
    pub fn start(file: File, path: PathBuf, session: Session) -> Result<Self> {
        let (queue, batches) = mpsc::sync_channel(QUEUE_BATCHES);
        let stall = Stall::default();
        let writers_stall = stall.clone();
        let writer = super::spawn("writer", move || {
            let failed = |error: &std::io::Error| {
                say(format_args!(
                    "stopped recording: cannot write {}: {error}; the job runs on, and the file is good so far",
                    path.display()
                ));
            };
            write_all(file, batches, &writers_stall).inspect_err(failed).is_ok()
        })?;
        let mut notes = Notes::default();
        notes.push(&Note::Session(session.clone()));
        let (tree, batch, totals) = Default::default();
        Ok(Self {
            session,
            tree,
            notes,
            batch,
            batch_bytes: 0,
            queue,
            writer,
            stall,
            now: 0,
            sent_at: 0,
            segment_start: 0,
            segment_bytes: 0,
            totals,
        })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn stall(&self) -> Stall {
        self.stall.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn change(&mut self, id: ProcessId, change: Change) {
        self.note(&Note::Process(id, change.clone()));
        self.tree.apply(id, change);
    }

    fn note(&mut self, note: &Note) {
        self.notes.push(note);
        if self.notes.is_full() {
            self.send();
        }
    }

    pub fn add_chunks(&mut self, chunks: Vec<Chunk>) {
        self.batch_bytes += chunks.iter().map(Chunk::raw_bytes).sum::<usize>();
        self.batch.extend(chunks);
        if self.batch_bytes >= BATCH_BYTES {
            self.send();
        }
    }

    /// Nothing more will be said about this process.
    pub fn forget(&mut self, id: ProcessId, events: u64) {
        let Some(mut process) = self.tree.remove(id) else { return };
        process.events = events;
        self.totals.processes += 1;
        self.totals.events += events;
        self.totals.lost = self.totals.lost.saturating_add(process.tally.lost());
        self.count_findings(&process, |finding| finding.matters);
    }

    /// This is known only at the end, when the root has been forgotten.
    pub fn report_unmatched(&mut self, root: ProcessId, pid: u32, unmatched_hooks: Vec<UnmatchedHook>) {
        if !unmatched_hooks.is_empty() {
            self.note(&Note::Process(root, Change::HooksUnmatched(unmatched_hooks.clone())));
            let process = Process { birth: Birth { pid, ..Birth::default() }, unmatched_hooks, ..Process::default() };
            self.count_findings(&process, |finding| finding.code == Code::HookUnmatched);
        }
    }

    fn count_findings(&mut self, process: &Process, is_wanted: fn(&Finding) -> bool) {
        let mut found = findings(&self.session, process);
        found.retain(is_wanted);
        found.dedup_by_key(|finding| finding.code);
        for finding in found {
            let first = Sighting { pid: process.pid(), headline: finding.headline().to_owned(), processes: 0 };
            self.totals.findings.entry(finding.code).or_insert(first).processes += 1;
        }
    }

    /// Returns whether it did, in which case open ranges need restating too.
    pub fn start_segment_if_due(&mut self) -> bool {
        if self.now - self.segment_start < SEGMENT_NS
            || self.segment_bytes < self.tree.len() * SEGMENT_BYTES_PER_PROCESS
        {
            return false;
        }
        self.send();
        self.note(&Note::Session(self.session.clone()));
        for id in self.tree.iter().map(|process| process.id).collect::<Vec<_>>() {
            let present = self.tree.restate(id);
            self.note(&Note::Restated(Box::new(present)));
        }
        self.send();
        (self.segment_start, self.segment_bytes) = (self.now, 0);
        true
    }

    pub fn flush(&mut self) {
        if !self.notes.is_empty() || !self.batch.is_empty() || self.now - self.sent_at >= HEARTBEAT_NS {
            self.send();
        }
    }

    /// Notes go first, so that a process is known before its events.
    fn send(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        if !self.notes.is_empty() || batch.is_empty() {
            batch.insert(0, self.notes.take(self.now));
        }
        self.segment_bytes += batch.iter().map(Chunk::raw_bytes).sum::<usize>();
        (self.batch_bytes, self.sent_at) = (0, self.now);
        // The writer has said why, if it is gone.
        let _ = self.queue.send(batch);
    }

    /// Returns `None` if the file could not be written to its end.
    pub fn finish(mut self) -> Option<Totals> {
        self.flush();
        self.note(&Note::Finished(self.now));
        self.send();
        drop(self.queue);
        self.writer.join().is_ok_and(|whole| whole).then_some(self.totals)
    }
}

fn write_all(file: File, batches: Receiver<Vec<Chunk>>, stall: &Stall) -> std::io::Result<()> {
    let mut writer = stall.time(|| Writer::new(file))?;
    batches.iter().try_for_each(|batch| stall.time(|| writer.append(batch)))
}

#[cfg(test)]
mod tests;
