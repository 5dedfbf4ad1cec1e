//! Reads one ring into its process's assembler.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use forkline_formats::Time;
use forkline_formats::assemble::{Assembler, LaneId, Timebase};
use forkline_formats::model::LossCounters;
use forkline_shm_ring::{LaneReader, MAX_RECORD_WORDS, Records, Ring};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use forkline_wire::TimeSource;
use forkline_wire::osrt::InFlight;
use rustc_hash::FxHashMap;

use crate::recorder::arenas::{AnnouncedRing, Arena};
use crate::recorder::bit_set::BitSet;
use crate::sys::clock::{Calibration, Clock};
use crate::sys::shared_memory::SharedMemory;

/// What one visit takes from one lane, so that a busy thread cannot keep the drain from the others.
const TURN_WORDS: usize = 32 * 1024;

/// What reading any ring needs.
pub struct ReadContext {
    pub calibration: Calibration,
    scratch: Box<[u64; MAX_RECORD_WORDS]>,
}

impl ReadContext {
    pub fn new(clock: Clock) -> Self {
        let scratch = vec![0; MAX_RECORD_WORDS].try_into().expect("the length is right");
        Self { calibration: Calibration::new(clock), scratch }
    }
}

struct Lane {
    reader: LaneReader,
    id: LaneId,
    /// Its place in the ring's lane table.
    index: usize,
}

/// How much a visit found.
#[derive(Clone, Copy, Default)]
pub struct ReadProgress {
    pub words: usize,
    /// A lane's turn ended before its records did.
    pub has_more: bool,
}

impl std::ops::AddAssign for ReadProgress {
    fn add_assign(&mut self, other: Self) {
        *self = Self { words: self.words + other.words, has_more: self.has_more || other.has_more };
    }
}

pub struct OpenRing {
    arena: Rc<Arena>,
    slot: usize,
    memory: Rc<SharedMemory>,
    /// By thread, in our PID namespace. A signal handler has a lane of its own.
    lanes: FxHashMap<u32, Vec<Lane>>,
    known_lanes: BitSet,
    lanes_opened: u64,
    dropped: u64,
    dropped_blocking_calls: u64,
    corrupt: bool,
}

/// Tells cheaply whether anything has been written to a ring since some moment.
pub struct WriteWatch {
    memory: Rc<SharedMemory>,
    /// The index and value of each word that a write would change.
    watched: Box<[(usize, u64)]>,
}

impl WriteWatch {
    /// Brings what [`Self::is_outdated`] reads into the cache.
    pub fn prefetch(&self) {
        std::hint::black_box(self.watched.last().map(|&(at, _)| self.memory.words()[at].load(Relaxed)));
    }

    pub fn is_outdated(&self) -> bool {
        let words = self.memory.words();
        self.watched.iter().any(|&(at, value)| words[at].load(Relaxed) != value)
    }
}

fn view(memory: &SharedMemory) -> Ring<'_> {
    Ring::new(memory.words()).expect("the smallest ring has a lane")
}

impl OpenRing {
    pub fn open(AnnouncedRing { arena, slot, bytes, .. }: AnnouncedRing) -> std::io::Result<Self> {
        let memory = Rc::new(arena.map_ring(slot, bytes)?);
        Ok(Self {
            arena,
            slot,
            memory,
            lanes: FxHashMap::default(),
            known_lanes: BitSet::default(),
            lanes_opened: 0,
            dropped: 0,
            dropped_blocking_calls: 0,
            corrupt: false,
        })
    }

    /// `translate` gives our id for a thread's own, or `None` to leave its lane for the next call.
    pub fn find_lanes(&mut self, assembler: &mut Assembler, mut translate: impl FnMut(u32) -> Option<u32>) {
        let ring = view(&self.memory);
        let opened = ring.lanes_opened();
        if opened == self.lanes_opened || self.corrupt {
            return;
        }
        let mut has_left_lanes = false;
        for index in ring.open_lanes_except(self.known_lanes.words()).collect::<Vec<_>>() {
            let Some(reader) = LaneReader::open(&ring, index) else { continue };
            let Some(tid) = translate(reader.owner().tid) else {
                has_left_lanes = true;
                continue;
            };
            reader.set_outer_tid(&ring, tid);
            self.known_lanes.insert(index);
            let lanes = self.lanes.entry(tid).or_insert_with(|| Vec::with_capacity(1));
            lanes.push(Lane { reader, id: assembler.open_lane(tid), index });
        }
        if !has_left_lanes {
            self.lanes_opened = opened;
        }
    }

    /// A process that dies just after a lane is published never counts it. Look again regardless.
    pub fn forget_lane_count(&mut self) {
        self.lanes_opened = !view(&self.memory).lanes_opened();
    }

    /// Gives each lane one turn, or with `everything` reads all that was published when its turn came.
    pub fn read(&mut self, assembler: &mut Assembler, context: &mut ReadContext, everything: bool) -> ReadProgress {
        let (ring, mut progress) = (view(&self.memory), ReadProgress::default());
        if self.corrupt {
            return progress;
        }
        let budget = if everything { usize::MAX } else { TURN_WORDS };
        for (tid, lane) in self.lanes.iter_mut().flat_map(|(&tid, lanes)| lanes.iter_mut().map(move |it| (tid, it))) {
            let Some(words) = lane.read(&ring, budget, assembler, context) else {
                self.corrupt = true;
                continue;
            };
            progress += ReadProgress { words, has_more: words >= budget };
            if words >= budget {
                let has_no_filter =
                    || Dir::of(Pid::from_raw(tid as i32)).status().is_ok_and(|it| !it.has_own_seccomp_filter());
                lane.reader.answer_sleeper(&ring, has_no_filter);
            }
        }
        self.count_losses(assembler.losses());
        progress
    }

    /// Adds what writers have dropped since the last call. A count that has gone down means that the ring is corrupt.
    fn count_losses(&mut self, losses: &mut LossCounters) {
        let ring = view(&self.memory);
        let Some(events) = ring.dropped().and_then(|total| total.checked_sub(self.dropped)).filter(|_| !self.corrupt)
        else {
            (self.corrupt, losses.corrupt) = (true, true);
            return;
        };
        self.dropped += events;
        losses.dropped = losses.dropped.saturating_add(events);
        let total_calls = ring.dropped_extras();
        let calls = total_calls.saturating_sub(std::mem::replace(&mut self.dropped_blocking_calls, total_calls));
        losses.dropped_blocking_calls = losses.dropped_blocking_calls.saturating_add(calls);
    }

    pub fn watch_writes(&self) -> WriteWatch {
        WriteWatch { memory: self.memory.clone(), watched: view(&self.memory).watched_words().collect() }
    }

    pub fn tids(&self) -> impl Iterator<Item = u32> {
        self.lanes.keys().copied()
    }

    /// Frees the lanes of a thread that ended at `time`. A newer thread may have its id by now.
    pub fn retire(&mut self, tid: u32, time: Time, assembler: &mut Assembler, context: &mut ReadContext) {
        let is_older =
            |lane: &Lane| context.calibration.convert(TimeSource::Ticks, lane.reader.owner().born) <= Some(time);
        let (ended, newer): (Vec<_>, Vec<_>) = self.lanes.remove(&tid).into_iter().flatten().partition(is_older);
        if !newer.is_empty() {
            self.lanes.insert(tid, newer);
        }
        let ring = view(&self.memory);
        for mut lane in ended {
            if self.corrupt || lane.read(&ring, usize::MAX, assembler, context).is_none() {
                (self.corrupt, assembler.losses().corrupt) = (true, true);
            }
            assembler.close_lane(lane.id, time);
            self.known_lanes.remove(lane.index);
            lane.reader.retire(&ring);
        }
    }

    /// Ends the ranges that are still pushed. The slot is reused only if nobody can write to it any more.
    pub fn close(self, time: Time, assembler: &mut Assembler, is_unmapped: bool) {
        for lane in self.lanes.values().flatten() {
            assembler.close_lane(lane.id, time);
        }
        if is_unmapped {
            self.arena.free(self.slot);
        }
    }
}

impl Lane {
    /// Returns the words read, or `None` if the lane is corrupt.
    fn read(
        &mut self,
        ring: &Ring,
        budget: usize,
        assembler: &mut Assembler,
        context: &mut ReadContext,
    ) -> Option<usize> {
        let ReadContext { calibration, scratch } = context;
        let mut is_valid = true;
        let feed = |records: &mut Records| {
            if is_valid {
                is_valid = assembler.feed_all(self.id, records, calibration).is_ok();
            }
        };
        let words = self.reader.read(ring, budget, scratch, feed).ok()?;
        if !is_valid {
            return None;
        }
        assembler.set_in_flight(self.id, InFlight(self.reader.status(ring)), calibration);
        Some(words)
    }
}
