//! Each sampled process's encoder, which turns its samples into chunks for the writer.

use forkline_formats::assemble::SampleEncoder;
use forkline_formats::model::Sample;
use forkline_formats::{Process, ProcessId, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::writer::Writer;

pub struct Stacks {
    encoders: FxHashMap<ProcessId, Box<SampleEncoder>>,
    unflushed: FxHashSet<ProcessId>,
    /// What is added to our times, to give the recording's.
    shift: i64,
}

impl Stacks {
    pub fn new(shift: i64) -> Self {
        Self { encoders: FxHashMap::default(), unflushed: FxHashSet::default(), shift }
    }

    pub fn add(&mut self, process: &Process, sample: &Sample) {
        let new = || Box::new(SampleEncoder::new(process.id, process.pid(), self.shift));
        self.encoders.entry(process.id).or_insert_with(new).add(sample);
        self.unflushed.insert(process.id);
    }

    /// Has the next flush repeat what still holds, as a new segment needs.
    pub fn restate(&mut self, now: Time) {
        for (&id, encoder) in &mut self.encoders {
            encoder.restate(now);
            self.unflushed.insert(id);
        }
    }

    pub fn flush(&mut self, writer: &mut Writer) {
        for id in self.unflushed.drain() {
            if let Some(encoder) = self.encoders.get_mut(&id) {
                writer.add_chunks(encoder.flush());
            }
        }
    }

    /// Flushes the process's samples for the last time.
    pub fn remove(&mut self, id: ProcessId, writer: &mut Writer) {
        if let Some(mut encoder) = self.encoders.remove(&id) {
            writer.add_chunks(encoder.flush());
        }
    }
}
