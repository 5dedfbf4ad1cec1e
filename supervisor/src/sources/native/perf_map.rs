//! The names that a JIT gives its code in `/tmp/perf-PID.map`, in lines of `START SIZE name`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use forkline_formats::model::Frame;
use forkline_tracer::proc::Dir;

use super::demangle::bounded;
use super::files::open_regular;
use super::module::lock;
use crate::sources::process_memory::Process;

pub const JIT_MODULE: &str = "[jit]";
/// Past this many, a map is open only while it is read.
const MAX_OPEN_MAPS: usize = 64;
/// What follows this much of a file is ignored.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 256 << 10;
/// Once the names of all processes take this much memory, new ones are ignored.
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// What an entry takes besides its name.
const ROUGH_ENTRY_BYTES: usize = 192;
/// A longer line is skipped.
const CHUNK_BYTES: usize = 256 << 10;

/// What the maps of all processes may still take.
pub struct PerfMapBudget {
    files: AtomicUsize,
    bytes: AtomicUsize,
}

impl Default for PerfMapBudget {
    fn default() -> Self {
        Self { files: MAX_OPEN_MAPS.into(), bytes: MAX_TOTAL_BYTES.into() }
    }
}

fn try_take(left: &AtomicUsize, amount: usize) -> bool {
    left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
}

pub struct PerfMap {
    budget: Arc<PerfMapBudget>,
    /// Through the process's root, and in ours if the two share their pids.
    paths: Vec<PathBuf>,
    owner: Option<u32>,
    /// Kept open, since a container's `/tmp` is out of reach once the process has gone.
    file: OnceLock<File>,
    /// Only the symbolizer takes this lock.
    entries: Mutex<Entries>,
}

struct Entries {
    budget: Arc<PerfMapBudget>,
    /// By start, each with its end. None overlap.
    functions: BTreeMap<u64, (u64, Arc<Frame>)>,
    bytes_read: u64,
}

impl PerfMap {
    pub fn new(process: Process, budget: &Arc<PerfMapBudget>) -> Self {
        let dir = Dir::of(process.pid);
        let own_pid = dir.status().ok().and_then(|status| status.inner_pid()).unwrap_or(process.pid);
        let name = format!("tmp/perf-{own_pid}.map");
        let mut paths = vec![process.dir().path("root").join(&name)];
        if own_pid == process.pid {
            paths.push(PathBuf::from("/").join(name));
        }
        let owner = fs::metadata(dir.path("")).ok().map(|metadata| metadata.uid());
        let entries = Entries::new(budget).into();
        let map = Self { budget: budget.clone(), paths, owner, file: OnceLock::new(), entries };
        map.open();
        map
    }

    /// Does nothing if the file is open, or is not there yet.
    pub fn open(&self) {
        if self.file.get().is_none()
            && self.budget.files.load(Relaxed) > 0
            && let Some(file) = self.find_file()
            && try_take(&self.budget.files, 1)
        {
            self.file.get_or_init(|| file);
        }
    }

    /// Anyone can write to `/tmp`, so the file must belong to the process's user, to ours or to root.
    fn find_file(&self) -> Option<File> {
        let file = self.paths.iter().find_map(|path| open_regular(path, libc::O_NOFOLLOW).ok())?;
        let owner = file.metadata().ok()?.uid();
        (Some(owner) == self.owner || owner == 0 || owner == nix::unistd::geteuid().as_raw()).then_some(file)
    }

    /// Reads the lines that have been added.
    pub fn catch_up(&self) {
        if let Some(file) = self.file.get() {
            lock(&self.entries).read(file);
        } else if let Some(file) = self.find_file() {
            lock(&self.entries).read(&file);
        }
    }

    pub fn find(&self, address: u64) -> Option<Arc<Frame>> {
        let entries = lock(&self.entries);
        let (_, (end, frame)) = entries.functions.range(..=address).next_back()?;
        (address < *end).then(|| frame.clone())
    }
}

impl Drop for PerfMap {
    fn drop(&mut self) {
        self.budget.files.fetch_add(self.file.get().is_some().into(), Relaxed);
    }
}

impl Entries {
    fn new(budget: &Arc<PerfMapBudget>) -> Self {
        Self { budget: budget.clone(), functions: BTreeMap::new(), bytes_read: 0 }
    }

    fn read(&mut self, file: &File) {
        let Ok(len) = file.metadata().map(|metadata| metadata.len().min(MAX_FILE_BYTES)) else { return };
        if len < self.bytes_read {
            *self = Self::new(&self.budget);
        }
        while self.bytes_read < len {
            let mut chunk = vec![0; CHUNK_BYTES.min((len - self.bytes_read) as usize)];
            if file.read_exact_at(&mut chunk, self.bytes_read).is_err() {
                return;
            }
            match memchr::memrchr(b'\n', &chunk) {
                Some(end) => {
                    for line in chunk[..end].split(|&byte| byte == b'\n') {
                        self.add(&String::from_utf8_lossy(line));
                    }
                    self.bytes_read += end as u64 + 1;
                }
                None if chunk.len() == CHUNK_BYTES => self.bytes_read += CHUNK_BYTES as u64,
                // The JIT is still writing this line.
                None => return,
            }
        }
    }

    /// New code takes the place of any that it overlaps.
    fn add(&mut self, line: &str) {
        let Some((start, end, name)) = parse_line(line) else { return };
        while let Some((&old_start, &(old_end, _))) = self.functions.range(..end).next_back()
            && old_end > start
        {
            let freed = self.functions.remove(&old_start).map_or(0, |(_, frame)| entry_bytes(&frame));
            self.budget.bytes.fetch_add(freed, Relaxed);
        }
        let frame = Frame::native(bounded(name), JIT_MODULE);
        if self.functions.len() < MAX_ENTRIES && try_take(&self.budget.bytes, entry_bytes(&frame)) {
            self.functions.insert(start, (end, Arc::new(frame)));
        }
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        self.budget.bytes.fetch_add(self.functions.values().map(|(_, frame)| entry_bytes(frame)).sum(), Relaxed);
    }
}

fn entry_bytes(frame: &Frame) -> usize {
    ROUGH_ENTRY_BYTES + frame.function.len()
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (len, name) = rest.split_once(' ')?;
    let (start, len, name) = (hex(start)?, hex(len)?, name.trim());
    (len > 0 && !name.is_empty()).then_some((start, start.checked_add(len)?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_share_a_budget_and_give_back_what_they_drop() {
        let budget = Arc::new(PerfMapBudget { files: 0.into(), bytes: (2 * (ROUGH_ENTRY_BYTES + 1)).into() });
        let (mut first, mut second) = (Entries::new(&budget), Entries::new(&budget));
        for line in ["10 8 a", "10 8 b", "20 8 c"] {
            first.add(line);
        }
        second.add("10 8 d");
        assert_eq!((first.functions.len(), second.functions.len()), (2, 0));
        drop(first);
        second.add("10 8 d");
        assert_eq!(second.functions.len(), 1);
    }
}
