//! One process's tracks, each described before its first event.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::stream::Stream;
use crate::{Event, Process, Time, text};

const MAX_NAME_CHARS: usize = 120;
/// Past this many, child tracks are forgotten. That costs only repeated descriptors and a looser packing.
const MAX_REMEMBERED: usize = 1 << 18;

/// A child track's name, hashed once for the many events that go there.
pub(super) struct TrackName {
    text: String,
    hash: u64,
}

impl TrackName {
    pub fn new(text: &str) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(text);
        Self { text: text::shorten(text, MAX_NAME_CHARS).into_owned(), hash }
    }
}

/// Processes, threads and lanes have serial numbers, which are short. Other tracks have hashes, with the top bit set.
pub(super) struct Tracks {
    pub process: u64,
    /// The highest serial number in use.
    pub last_serial: u64,
    pid: u32,
    /// For each tid, the start and the track of each thread that had it.
    threads: FxHashMap<u32, Vec<(Time, u64)>>,
    described: FxHashSet<u64>,
    /// The name's hash, the time from which the lane is free, and its track.
    lanes: BTreeSet<(u64, Time, u64)>,
}

impl Tracks {
    pub fn new(stream: &mut Stream<impl Write>, process: &Process, last_serial: u64) -> io::Result<Self> {
        let (uuid, pid) = (last_serial + 1, process.pid());
        let descriptor = ProcessDescriptor {
            pid: pid as i32,
            process_name: text::shorten(&process.label(), MAX_NAME_CHARS).into_owned(),
            start_timestamp_ns: process.birth.time as i64,
        };
        let name = "process".to_owned();
        stream.describe(TrackDescriptor { uuid, name, process: Some(descriptor), ..TrackDescriptor::default() })?;
        let (threads, described, lanes) = Default::default();
        let mut tracks = Self { process: uuid, last_serial: uuid, pid, threads, described, lanes };
        for thread in &process.threads {
            tracks.add_thread(stream, thread.tid, thread.start, thread.name())?;
        }
        Ok(tracks)
    }

    /// The track of the thread that had `tid` at `time`.
    pub fn thread(&mut self, stream: &mut Stream<impl Write>, tid: u32, time: Time) -> io::Result<u64> {
        match self.threads.get(&tid) {
            Some(holders) => Ok(holders[holders.partition_point(|&(start, _)| start <= time).saturating_sub(1)].1),
            None => self.add_thread(stream, tid, 0, ""),
        }
    }

    /// A track for slices that nest among themselves, but not with the thread's own.
    pub fn beside_thread(&mut self, stream: &mut Stream<impl Write>, thread: u64, name: &TrackName) -> io::Result<u64> {
        self.child(stream, thread, name, None)
    }

    pub fn counter(&mut self, stream: &mut Stream<impl Write>, name: &TrackName) -> io::Result<u64> {
        self.child(stream, self.process, name, Some(CounterDescriptor {}))
    }

    /// A track of the process that is free for all of `event`. Perfetto shows tracks of one name as one.
    pub fn lane(&mut self, stream: &mut Stream<impl Write>, name: &TrackName, event: &Event) -> io::Result<u64> {
        // Ranges come in order of their ends, so the tightest fit leaves the most room for long ones yet to come.
        let uuid = match self.lanes.range((name.hash, 0, 0)..(name.hash, event.start, 0)).next_back() {
            Some(&lane @ (.., uuid)) => {
                self.lanes.remove(&lane);
                uuid
            }
            None => {
                if self.lanes.len() >= MAX_REMEMBERED {
                    self.lanes.clear();
                }
                let (uuid, parent_uuid, name) = (self.next_serial(), self.process, name.text.clone());
                stream.describe(TrackDescriptor { uuid, parent_uuid, name, ..TrackDescriptor::default() })?;
                uuid
            }
        };
        self.lanes.insert((name.hash, event.end, uuid));
        Ok(uuid)
    }

    fn child(
        &mut self,
        stream: &mut Stream<impl Write>,
        parent_uuid: u64,
        name: &TrackName,
        counter: Option<CounterDescriptor>,
    ) -> io::Result<u64> {
        let uuid = name.hash.wrapping_add(parent_uuid) | 1 << 63;
        if self.described.len() >= MAX_REMEMBERED {
            self.described.clear();
        }
        if self.described.insert(uuid) {
            let name = name.text.clone();
            stream.describe(TrackDescriptor { uuid, parent_uuid, name, counter, ..TrackDescriptor::default() })?;
        }
        Ok(uuid)
    }

    fn add_thread(&mut self, stream: &mut Stream<impl Write>, tid: u32, start: Time, name: &str) -> io::Result<u64> {
        let uuid = self.next_serial();
        let thread = Some(ThreadDescriptor { pid: self.pid as i32, tid: tid as i32, thread_name: name.to_owned() });
        stream.describe(TrackDescriptor { uuid, parent_uuid: self.process, thread, ..TrackDescriptor::default() })?;
        self.threads.entry(tid).or_default().push((start, uuid));
        Ok(uuid)
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}
