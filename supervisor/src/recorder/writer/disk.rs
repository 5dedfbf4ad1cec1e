//! The thread that compresses chunks and writes them, and under `--keep` cuts the old ones off.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use forkline_formats::Time;
use forkline_formats::file::{Chunk, FILE_HEADER_BYTES, Writer};

use crate::failure::say;
use crate::output::file::OutputFile;

pub(super) struct Batch {
    pub chunks: Vec<Chunk>,
    pub time: Time,
    pub starts_segment: bool,
}

/// How long the write in progress has taken.
#[derive(Clone, Default)]
pub struct WriteTimer(Arc<Mutex<Option<Instant>>>);

impl WriteTimer {
    pub fn elapsed(&self) -> Duration {
        self.began().map_or(Duration::ZERO, |began| began.elapsed())
    }

    fn began(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().expect("no holder of the lock can panic")
    }

    fn time<T>(&self, write: impl FnOnce() -> T) -> T {
        *self.began() = Some(Instant::now());
        let result = write();
        *self.began() = None;
        result
    }
}

pub(super) struct Disk {
    has_header: bool,
    has_chunks: bool,
    keep: Option<Time>,
    /// When and where each segment began. Only `keep` needs them.
    segments: VecDeque<(Time, u64)>,
}

impl Disk {
    pub fn new(has_header: bool, keep: Option<Time>) -> Self {
        Self { has_header, has_chunks: false, keep, segments: VecDeque::new() }
    }

    /// Returns where the recording is. An error has been reported already.
    pub fn run(mut self, mut file: OutputFile, batches: Receiver<Batch>, timer: &WriteTimer) -> io::Result<PathBuf> {
        let written = self.write_all(&mut file, batches, timer);
        let path = file.path().display().to_string();
        if let Err(error) = written {
            let is_good = self.has_chunks && !file.is_overwritten();
            let state = if is_good { "the file is good so far" } else { "nothing of it is in the file" };
            say(format_args!("stopped recording: cannot write {path}: {error}; the job runs on, and {state}"));
            if is_good && let Err(error) = file.close() {
                say(format_args!("cannot save {path}: {error}"));
            }
            return Err(error);
        }
        file.close().inspect_err(|error| say(format_args!("cannot save {path}: {error}")))
    }

    fn write_all(&mut self, file: &mut OutputFile, batches: Receiver<Batch>, timer: &WriteTimer) -> io::Result<()> {
        let mut writer = timer.time(|| if self.has_header { Writer::continuing(file) } else { Writer::new(file) })?;
        let mut latest = 0;
        for Batch { chunks, time, starts_segment } in batches {
            if starts_segment && self.keep.is_some() {
                // Waiting until half of it is stale means that on average no byte is copied twice.
                self.cut_off_stale(writer.get_mut(), time, |stale, rest| stale >= rest)?;
                self.segments.push_back((time, writer.get_mut().position()?));
            }
            timer.time(|| writer.append(chunks))?;
            (latest, self.has_chunks) = (time, true);
        }
        self.cut_off_stale(writer.get_mut(), latest, |_, _| true)
    }

    /// Leaves the file with its latest segments, which cover at least `keep`.
    fn cut_off_stale(&mut self, file: &mut OutputFile, now: Time, is_worth_it: fn(u64, u64) -> bool) -> io::Result<()> {
        let is_old_enough = |&(start, _): &(Time, u64)| self.keep.is_some_and(|keep| start + keep <= now);
        let Some(first_kept) = self.segments.iter().rposition(is_old_enough) else { return Ok(()) };
        let from = self.segments[first_kept].1;
        let stale = from - FILE_HEADER_BYTES as u64;
        if is_worth_it(stale, file.position()? - from) && file.keep_only_from(from)? {
            self.segments.drain(..=first_kept);
            for (_, offset) in &mut self.segments {
                *offset -= stale;
            }
        }
        Ok(())
    }
}
