//! Reads each process's rings into its assembler.

mod ring;
mod schedule;

use std::io::ErrorKind;

use forkline_formats::assemble::{Assembler, Timebase};
use forkline_formats::{ProcessId, Time};
use forkline_wire::TimeSource;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::ring::ReadProgress;
use self::ring::{OpenRing, ReadContext};
use self::schedule::{Visit, VisitSchedule};
use super::arenas::AnnouncedRing;
use super::processes::{LiveProcess, ThreadIds};
use crate::sys::clock::Clock;

pub struct RingReader {
    by_process: FxHashMap<ProcessId, ProcessRings>,
    schedule: VisitSchedule,
    context: ReadContext,
}

#[derive(Default)]
struct ProcessRings {
    rings: Vec<OpenRing>,
    /// Inner ids of unknown threads, whose lanes are left for one round so that the tracer's report can arrive.
    awaited: FxHashSet<u32>,
}

impl RingReader {
    pub fn new(clock: Clock) -> Self {
        Self { by_process: FxHashMap::default(), schedule: VisitSchedule::default(), context: ReadContext::new(clock) }
    }

    /// A ring that cannot be opened is noted among the process's losses.
    pub fn open(&mut self, process: &LiveProcess, announced: AnnouncedRing, assembler: &mut Assembler) {
        match OpenRing::open(announced) {
            Ok(ring) => {
                let rings = &mut self.by_process.entry(process.id).or_default().rings;
                // Nearly every process has just one.
                rings.reserve_exact(1);
                rings.push(ring);
                self.schedule.mark_active(process.id);
            }
            Err(error) => {
                log::debug!("cannot map the ring of process {}: {error}", process.pid);
                match error.kind() {
                    ErrorKind::InvalidData => assembler.losses().corrupt = true,
                    _ => assembler.losses().unread = true,
                }
            }
        }
    }

    /// The processes whose rings may have records. `elapsed` is how many rounds have been merged into this one.
    pub fn begin_round(&mut self, elapsed: u64) -> Vec<Visit> {
        self.schedule.begin(elapsed)
    }

    pub fn mergeable_rounds(&self) -> u64 {
        self.schedule.mergeable_rounds()
    }

    /// Gives each of the process's lanes one turn.
    pub fn visit(&mut self, visit: &Visit, process: &LiveProcess, assembler: &mut Assembler) -> ReadProgress {
        let mut progress = ReadProgress::default();
        let Some(ProcessRings { rings, awaited }) = self.by_process.get_mut(&process.id) else { return progress };
        self.context.calibration.skew = process.skew;
        let before = visit.may_go_quiet.then(|| rings.iter().map(OpenRing::watch_writes).collect());
        for ring in rings {
            ring.find_lanes(assembler, |inner| translate_or_await(&process.thread_ids, awaited, inner));
            progress += ring.read(assembler, &mut self.context, false);
        }
        if !progress.has_more && awaited.is_empty() {
            assembler.caught_up();
        }
        if progress.words > 0 {
            self.schedule.mark_active(process.id);
        } else if let Some(watches) = before.filter(|_| awaited.is_empty()) {
            self.schedule.mark_quiet(process.id, watches);
        }
        progress
    }

    /// Reads everything that the process has published.
    pub fn read_all(&mut self, process: &LiveProcess, assembler: &mut Assembler) {
        let Some(ProcessRings { rings, .. }) = self.by_process.get_mut(&process.id) else { return };
        self.context.calibration.skew = process.skew;
        for ring in rings {
            ring.forget_lane_count();
            ring.find_lanes(assembler, |inner| Some(process.thread_ids.translate(inner)));
            ring.read(assembler, &mut self.context, true);
        }
    }

    /// Reads the rest of a thread's lanes, and frees them.
    pub fn end_thread(&mut self, process: &LiveProcess, tid: u32, time: Time, assembler: &mut Assembler) {
        let Some(ProcessRings { rings, .. }) = self.by_process.get_mut(&process.id) else { return };
        self.context.calibration.skew = process.skew;
        let ids = &process.thread_ids;
        for ring in rings {
            ring.find_lanes(assembler, |inner| ids.is_known(inner).then(|| ids.translate(inner)));
            ring.retire(tid, time, assembler, &mut self.context);
        }
    }

    /// Reads the process's rings for the last time. Their slots are reused only if they `are_unmapped`.
    pub fn close(&mut self, process: &LiveProcess, time: Time, are_unmapped: bool, assembler: &mut Assembler) {
        self.read_all(process, assembler);
        for ring in self.by_process.remove(&process.id).unwrap_or_default().rings {
            ring.close(time, assembler, are_unmapped);
        }
        self.schedule.remove(process.id);
    }

    /// The threads that have a lane.
    pub fn tids(&self, id: ProcessId) -> impl Iterator<Item = u32> {
        self.by_process.get(&id).into_iter().flat_map(|process| &process.rings).flat_map(OpenRing::tids)
    }

    /// For a tick that no process's time namespace applies to.
    pub fn time_of(&mut self, tick: u64) -> Option<Time> {
        self.context.calibration.skew = 0;
        self.context.calibration.convert(TimeSource::Ticks, tick)
    }
}

/// Our id for a thread, or `None` the first time that an unknown one is asked for.
fn translate_or_await(ids: &ThreadIds, awaited: &mut FxHashSet<u32>, inner: u32) -> Option<u32> {
    if awaited.remove(&inner) || ids.is_known(inner) {
        return Some(ids.translate(inner));
    }
    awaited.insert(inner);
    None
}
