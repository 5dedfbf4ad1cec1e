//! Each live process's assembler, which turns records and samples into chunks for the writer.

use forkline_formats::assemble::{Assembler, CudaTracing};
use forkline_formats::model::LossCounters;
use forkline_formats::{Change, ProcessId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::processes::{LiveProcess, ProcessTable};
use super::writer::Writer;

pub struct Timelines {
    /// A timeline is made at the process's first ring or sample.
    by_process: FxHashMap<ProcessId, Box<Timeline>>,
    /// The timelines that may have changed since the last flush.
    unflushed: FxHashSet<ProcessId>,
    /// What is added to our times, to give the recording's.
    shift: i64,
}

struct Timeline {
    assembler: Assembler,
    reported_losses: LossCounters,
}

impl Timelines {
    pub fn new(shift: i64) -> Self {
        Self { by_process: FxHashMap::default(), unflushed: FxHashSet::default(), shift }
    }

    /// The caller may feed the assembler, so the next flush includes it.
    pub fn get_mut(&mut self, id: ProcessId) -> Option<&mut Assembler> {
        let timeline = self.by_process.get_mut(&id)?;
        self.unflushed.insert(id);
        Some(&mut timeline.assembler)
    }

    pub fn get_or_create(&mut self, process: &LiveProcess) -> &mut Assembler {
        self.unflushed.insert(process.id);
        let timeline = self.by_process.entry(process.id).or_insert_with(|| {
            let mut assembler = Assembler::new(process.id, process.pid);
            assembler.begin_recording(self.shift);
            Box::new(Timeline { assembler, reported_losses: LossCounters::default() })
        });
        &mut timeline.assembler
    }

    pub fn has_cuda(&self, tracing: CudaTracing) -> bool {
        self.by_process.values().any(|timeline| timeline.assembler.cuda_tracing() == tracing)
    }

    /// Forgets the events and losses of any earlier recording.
    pub fn begin_recording(&mut self, shift: i64) {
        self.shift = shift;
        for timeline in self.by_process.values_mut() {
            timeline.assembler.begin_recording(shift);
            timeline.reported_losses = LossCounters::default();
        }
    }

    /// Has the next flush list every open range, as a new segment needs.
    pub fn restate(&mut self) {
        for (&id, timeline) in &mut self.by_process {
            timeline.assembler.restate();
            self.unflushed.insert(id);
        }
    }

    /// Gives the writer every event so far, and the table any new losses.
    pub fn flush(&mut self, processes: &mut ProcessTable, writer: &mut Writer) {
        for id in std::mem::take(&mut self.unflushed) {
            if let Some(timeline) = self.by_process.get_mut(&id) {
                timeline.flush(id, processes, writer);
            }
        }
    }

    /// Flushes the process's timeline for the last time. Returns how many events it has had.
    pub fn remove(&mut self, id: ProcessId, processes: &mut ProcessTable, writer: &mut Writer) -> u64 {
        let Some(mut timeline) = self.by_process.remove(&id) else { return 0 };
        timeline.flush(id, processes, writer);
        timeline.assembler.events()
    }
}

impl Timeline {
    fn flush(&mut self, id: ProcessId, processes: &mut ProcessTable, writer: &mut Writer) {
        self.assembler.flush();
        writer.add_chunks(self.assembler.take_chunks());
        let losses = *self.assembler.losses();
        if std::mem::replace(&mut self.reported_losses, losses) != losses {
            processes.change(id, Change::Losses(losses));
        }
        let noted = processes.tree().get(id).and_then(|process| process.cuda.as_deref());
        if let Some(cuda) = self.assembler.cuda().filter(|&cuda| Some(cuda) != noted) {
            processes.change(id, Change::Cuda(Box::new(cuda.clone())));
        }
    }
}
