//! The events of one live process, on their way from its rings to the journal.

use std::collections::VecDeque;

use forkline_formats::assemble::{Assembler, CudaTracing, Statement};
use forkline_formats::process::Tally;
use forkline_formats::python::ThreadStack;
use forkline_formats::{Change, Kind, ProcessId, Time, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::journal::Journal;
use super::ring::{Haul, OpenRing, Snapshot, Workbench};

const REMEMBERED_THREADS: usize = 1024;

/// Our ids for the threads of a process that is in a PID namespace of its own.
#[derive(Default)]
pub struct ThreadIds {
    pub by_inner: FxHashMap<u32, u32>,
    /// Unknown ids that have had their one round of grace for the tracer's news to arrive.
    awaited: FxHashSet<u32>,
    /// The inner id and ours. A thread's CUDA calls arrive after its end.
    recently_ended: VecDeque<(u32, u32)>,
}

impl ThreadIds {
    pub fn translate(&self, inner: u32) -> u32 {
        let ended = || self.recently_ended.iter().find(|(its, _)| *its == inner).map(|(_, ours)| ours);
        self.by_inner.get(&inner).or_else(ended).copied().unwrap_or(inner)
    }

    pub fn end(&mut self, tid: u32) {
        self.by_inner.extract_if(|_, ours| *ours == tid).for_each(|pair| self.recently_ended.push_front(pair));
        self.recently_ended.truncate(REMEMBERED_THREADS);
    }

    fn translate_or_await(&mut self, inner: u32) -> Option<u32> {
        let can_tell = self.by_inner.is_empty() || self.by_inner.contains_key(&inner);
        (self.awaited.remove(&inner) || can_tell || !self.awaited.insert(inner)).then(|| self.translate(inner))
    }
}

pub struct Timeline {
    id: ProcessId,
    assembler: Assembler,
    pub rings: Vec<OpenRing>,
    reported: Tally,
}

impl Timeline {
    /// `shift` is added to each time, to give the recording's.
    pub fn new(id: ProcessId, pid: u32, shift: i64) -> Self {
        let mut timeline =
            Self { id, assembler: Assembler::new(id, pid), rings: Vec::new(), reported: Tally::default() };
        timeline.begin_recording(shift);
        timeline
    }

    pub fn begin_recording(&mut self, shift: i64) {
        self.assembler.begin_recording(shift);
        self.reported = Tally::default();
    }

    pub fn end_recording(&mut self, time: Time) {
        self.assembler.end_recording(time);
    }

    pub fn cuda_tracing(&self) -> CudaTracing {
        self.assembler.cuda_tracing()
    }

    pub fn tally(&mut self) -> &mut Tally {
        self.assembler.tally()
    }

    pub fn visit(&mut self, ids: &mut ThreadIds, bench: &mut Workbench) -> Haul {
        let mut haul = Haul::default();
        for ring in &mut self.rings {
            ring.find_lanes(&mut self.assembler, |inner| ids.translate_or_await(inner));
            haul += ring.read(&mut self.assembler, bench, false);
        }
        if !haul.left_some && ids.awaited.is_empty() {
            self.assembler.caught_up();
        }
        haul
    }

    /// Also returns the rings as they were before the visit, if it shows that they held nothing unread.
    pub fn visit_expecting_quiet(
        &mut self,
        ids: &mut ThreadIds,
        bench: &mut Workbench,
    ) -> (Haul, Option<Vec<Snapshot>>) {
        let before = self.rings.iter().map(OpenRing::snapshot).collect();
        let haul = self.visit(ids, bench);
        (haul, (haul.words == 0 && ids.awaited.is_empty()).then_some(before))
    }

    /// Reads everything that has been published.
    pub fn catch_up(&mut self, ids: &ThreadIds, bench: &mut Workbench) {
        for ring in &mut self.rings {
            ring.forget_lane_count();
            ring.find_lanes(&mut self.assembler, |inner| Some(ids.translate(inner)));
            ring.read(&mut self.assembler, bench, true);
        }
    }

    pub fn end_thread(&mut self, tid: u32, time: Time, ids: &ThreadIds, bench: &mut Workbench) {
        let is_known = |inner| ids.by_inner.is_empty() || ids.by_inner.contains_key(&inner);
        for ring in &mut self.rings {
            ring.find_lanes(&mut self.assembler, |inner| is_known(inner).then(|| ids.translate(inner)));
            ring.retire(tid, time, &mut self.assembler, bench);
        }
        self.assembler.end_python_thread(tid, time);
    }

    /// The program is over, or the recording is. Call [`Self::catch_up`] first.
    pub fn close_rings(&mut self, time: Time, are_unmapped: bool) {
        self.rings.drain(..).for_each(|ring| ring.close(time, &mut self.assembler, are_unmapped));
        self.assembler.end_program(time);
    }

    pub fn sample(&mut self, kind: Kind, time: Time, value: Value) {
        self.assembler.sample(kind, time, value);
    }

    pub fn python_sample(&mut self, time: Time, stacks: &[ThreadStack]) {
        self.assembler.python_sample(time, stacks);
    }

    pub fn settle_cuda(&mut self, ids: &ThreadIds) {
        self.assembler.settle_cuda(|inner| ids.translate(inner));
    }

    pub fn take_statements(&mut self) -> Vec<Statement> {
        self.assembler.take_statements()
    }

    pub fn hand_over_full_chunks(&mut self, journal: &mut Journal) {
        journal.add_chunks(self.assembler.take_chunks());
    }

    pub fn flush(&mut self, journal: &mut Journal, starts_segment: bool) {
        if starts_segment {
            self.assembler.restate();
        }
        self.assembler.flush();
        self.hand_over_full_chunks(journal);
        let tally = *self.assembler.tally();
        if std::mem::replace(&mut self.reported, tally) != tally {
            journal.change(self.id, Change::Tally(tally));
        }
        let noted = journal.tree().get(self.id).and_then(|process| process.cuda.as_deref());
        if let Some(cuda) = self.assembler.cuda().filter(|&cuda| Some(cuda) != noted) {
            journal.change(self.id, Change::Cuda(Box::new(cuda.clone())));
        }
    }

    pub fn events(&self) -> u64 {
        self.assembler.events()
    }
}
