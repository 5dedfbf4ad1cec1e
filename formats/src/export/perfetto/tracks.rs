//! The tracks of one process after another, each described before its first event.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::stream::Stream;
use crate::export::cuda::{Lanes, Track};
use crate::model::{Event, Process, ProcessId, Thread, Time, text};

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
#[derive(Default)]
pub(super) struct Tracks {
    last_serial: u64,
    /// How many processes have had each pid.
    pid_holders: FxHashMap<u32, usize>,
    /// The track of every thread so far, by its process, its id and its start.
    all_threads: FxHashMap<(ProcessId, u32, Time), u64>,
    /// The current process's own track. The fields below are about that process.
    pub process: u64,
    pid: u32,
    /// For each tid, the start and the track of each thread that had it.
    threads: FxHashMap<u32, Vec<(Time, u64)>>,
    described: FxHashSet<u64>,
    /// The lanes of start/end ranges: the name's hash, the time from which the lane is free, and its track.
    lanes: BTreeSet<(u64, Time, u64)>,
    /// Keyed by the parent's track too, since a tid may be reused.
    cuda_lanes: Lanes<(u64, Track)>,
}

impl Tracks {
    /// Makes `process` the current one.
    pub fn enter(&mut self, stream: &mut Stream<impl Write>, process: &Process, label: &str) -> io::Result<()> {
        (self.threads, self.described, self.lanes, self.cuda_lanes) = Default::default();
        self.pid = process.pid();
        let unnamed = ProcessDescriptor { pid: self.pid as i32, ..ProcessDescriptor::default() };
        let holders = self.pid_holders.entry(self.pid).or_default();
        let earlier_holders = *holders;
        *holders += 1;
        if needs_spacer(earlier_holders) {
            self.describe_new(stream, TrackDescriptor { process: Some(unnamed.clone()), ..Default::default() })?;
        }
        let named = ProcessDescriptor {
            process_name: text::shorten(label, MAX_NAME_CHARS).into_owned(),
            start_timestamp_ns: process.birth.time as i64,
            ..unnamed
        };
        let track = TrackDescriptor { name: "process".to_owned(), process: Some(named), ..Default::default() };
        self.process = self.describe_new(stream, track)?;
        for thread in &process.threads {
            let track = self.add_thread(stream, thread.tid, thread.start, process.thread_name(thread))?;
            self.all_threads.insert((process.id, thread.tid, thread.start), track);
        }
        Ok(())
    }

    /// The thread's track, if its process has been entered.
    pub fn of_any_thread(&self, process: &Process, thread: &Thread) -> Option<u64> {
        self.all_threads.get(&(process.id, thread.tid, thread.start)).copied()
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
                let (parent_uuid, name) = (self.process, name.text.clone());
                self.describe_new(stream, TrackDescriptor { parent_uuid, name, ..Default::default() })?
            }
        };
        self.lanes.insert((name.hash, event.end, uuid));
        Ok(uuid)
    }

    /// A track that is free for all of a CUDA event, beside its thread if it has one.
    pub fn cuda_lane(
        &mut self,
        stream: &mut Stream<impl Write>,
        process: &Process,
        track: Track,
        event: &Event,
    ) -> io::Result<u64> {
        let parent_uuid = track.tid().map_or(Ok(self.process), |tid| self.thread(stream, tid, event.start))?;
        self.cuda_lanes.place((parent_uuid, track), event, || {
            self.last_serial += 1;
            let (uuid, name) = (self.last_serial, track.name(process));
            stream.describe(TrackDescriptor { uuid, parent_uuid, name, ..Default::default() })?;
            Ok(uuid)
        })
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
            stream.describe(TrackDescriptor { uuid, parent_uuid, name, counter, ..Default::default() })?;
        }
        Ok(uuid)
    }

    fn add_thread(&mut self, stream: &mut Stream<impl Write>, tid: u32, start: Time, name: &str) -> io::Result<u64> {
        let (pid, parent_uuid) = (self.pid as i32, self.process);
        let track = |name: &str| {
            let thread = Some(ThreadDescriptor { pid, tid: tid as i32, thread_name: name.to_owned() });
            TrackDescriptor { parent_uuid, thread, ..Default::default() }
        };
        if needs_spacer(self.threads.get(&tid).map_or(0, Vec::len)) {
            self.describe_new(stream, track(""))?;
        }
        let uuid = self.describe_new(stream, track(name))?;
        self.threads.entry(tid).or_default().push((start, uuid));
        Ok(uuid)
    }

    /// Returns the serial number that it gives the track.
    fn describe_new(&mut self, stream: &mut Stream<impl Write>, track: TrackDescriptor) -> io::Result<u64> {
        self.last_serial += 1;
        stream.describe(TrackDescriptor { uuid: self.last_serial, ..track })?;
        Ok(self.last_serial)
    }
}

/// The trace processor starts a new process or thread when a second track claims one, but does not count that track as
/// a claim on the new one. So it would merge the next holder of the id into it, unless an empty track comes between.
fn needs_spacer(earlier_holders: usize) -> bool {
    earlier_holders >= 2
}
