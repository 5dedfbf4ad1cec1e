//! The names that a JIT gives its code in `/tmp/perf-PID.map`, in lines of `START SIZE name`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use forkline_formats::model::Frame;
use forkline_tracer::proc::Dir;

use super::demangle::bounded;
use super::files::open_regular;
use super::memory::Process;
use super::module::lock;

pub const JIT_MODULE: &str = "[jit]";
/// Past this many, a map is open only while it is read.
const MAX_OPEN_MAPS: usize = 64;
/// What follows this much of a file is ignored.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 256 << 10;
/// A longer line is skipped.
const CHUNK_BYTES: usize = 256 << 10;

pub struct PerfMap {
    /// Through the process's root, and in ours if the two share their pids.
    paths: Vec<PathBuf>,
    owner: Option<u32>,
    /// Kept open, since a container's `/tmp` is out of reach once the process has gone.
    file: OnceLock<(File, Arc<()>)>,
    /// Only the symbolizer takes this lock.
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// By start, each with its end. None overlap.
    functions: BTreeMap<u64, (u64, Arc<Frame>)>,
    bytes_read: u64,
}

impl PerfMap {
    /// A map that is kept open holds a clone of `tokens`.
    pub fn new(process: Process, tokens: &Arc<()>) -> Self {
        let dir = Dir::of(process.pid);
        let own_pid = dir.status().ok().and_then(|status| status.inner_pid()).unwrap_or(process.pid);
        let name = format!("tmp/perf-{own_pid}.map");
        let mut paths = vec![process.dir().path("root").join(&name)];
        if own_pid == process.pid {
            paths.push(PathBuf::from("/").join(name));
        }
        let owner = fs::metadata(dir.path("")).ok().map(|metadata| metadata.uid());
        let map = Self { paths, owner, file: OnceLock::new(), entries: Mutex::default() };
        map.open(tokens);
        map
    }

    /// Does nothing if the file is open, or is not there yet.
    pub fn open(&self, tokens: &Arc<()>) {
        if self.file.get().is_none()
            && Arc::strong_count(tokens) <= MAX_OPEN_MAPS
            && let Some(file) = self.find_file()
        {
            self.file.get_or_init(|| (file, tokens.clone()));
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
        if let Some((file, _)) = self.file.get() {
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

impl Entries {
    fn read(&mut self, file: &File) {
        let Ok(len) = file.metadata().map(|metadata| metadata.len().min(MAX_FILE_BYTES)) else { return };
        if len < self.bytes_read {
            *self = Self::default();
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
            self.functions.remove(&old_start);
        }
        if self.functions.len() < MAX_ENTRIES {
            self.functions.insert(start, (end, Arc::new(Frame::native(bounded(name), JIT_MODULE))));
        }
    }
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (len, name) = rest.split_once(' ')?;
    let (start, len, name) = (hex(start)?, hex(len)?, name.trim());
    (len > 0 && !name.is_empty()).then_some((start, start.checked_add(len)?, name))
}
