//! The thread that compresses chunks and writes them, and under `--keep` cuts the old ones off.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use forkline_formats::Time;
use forkline_formats::file::{Chunk, FILE_HEADER_BYTES, Writer};

use crate::draft::Draft;

pub(super) struct Batch {
    pub chunks: Vec<Chunk>,
    pub time: Time,
    pub starts_segment: bool,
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

pub(super) struct Disk {
    pub file: File,
    pub path: PathBuf,
    pub has_header: bool,
    pub keep: Option<Time>,
    /// When and where each segment began. Only `keep` needs them.
    pub segments: VecDeque<(Time, u64)>,
}

impl Disk {
    pub fn write_all(&mut self, batches: Receiver<Batch>, stall: &Stall) -> io::Result<()> {
        let file = self.file.try_clone()?;
        let mut writer = stall.time(|| if self.has_header { Writer::continuing(file) } else { Writer::new(file) })?;
        let mut latest = 0;
        for Batch { chunks, time, starts_segment } in batches {
            if starts_segment && self.keep.is_some() {
                // Waiting until half of it is stale means that on average no byte is copied twice.
                if self.cut_off_stale(time, |stale, rest| stale >= rest)? {
                    writer = Writer::continuing(self.file.try_clone()?)?;
                }
                self.segments.push_back((time, self.file.stream_position()?));
            }
            stall.time(|| writer.append(chunks))?;
            latest = time;
        }
        self.cut_off_stale(latest, |_, _| true).map(drop)
    }

    /// Replaces the file with its latest segments, which cover at least `keep`. At every moment, the one that has
    /// the name is a whole recording. Returns whether it did.
    fn cut_off_stale(&mut self, now: Time, is_worth_it: fn(u64, u64) -> bool) -> io::Result<bool> {
        let is_old_enough = |&(start, _): &(Time, u64)| self.keep.is_some_and(|keep| start + keep <= now);
        let Some(first_kept) = self.segments.iter().rposition(is_old_enough) else { return Ok(false) };
        let from = self.segments[first_kept].1;
        let stale = from - FILE_HEADER_BYTES as u64;
        if !is_worth_it(stale, self.file.stream_position()? - from) {
            return Ok(false);
        }
        let (mut shorter, draft) = Draft::replacing(&self.path)?;
        Writer::new(&shorter)?;
        // Ours is open only for writing, and may no longer be the one that has the name.
        let mut longer = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file)))?;
        longer.seek(SeekFrom::Start(from))?;
        io::copy(&mut longer, &mut shorter)?;
        shorter.set_permissions(longer.metadata()?.permissions())?;
        draft.keep()?;
        self.file = shorter;
        self.segments.drain(..=first_kept);
        self.segments.iter_mut().for_each(|(_, offset)| *offset -= stale);
        Ok(true)
    }
}
