//! Joins each of a process's GPU operations to the call that launched it.

use std::io;

use rustc_hash::FxHashMap;

use super::counts::Launches;
use crate::file::Recording;
use crate::model::{Batch, Event, Label, Process, Time};

/// A CUDA call that launched work.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub tid: u32,
    pub start: Time,
    pub end: Time,
}

/// The calls and the operations that have yet to meet. `T` is what the caller keeps of an operation.
pub(crate) struct Join<T> {
    launches: Launches,
    /// Each with the number of its operations that are still to come.
    calls: FxHashMap<u32, (Call, u64)>,
    operations: FxHashMap<u32, Vec<T>>,
}

impl<T> Join<T> {
    /// Makes the first pass, which `visit` may share.
    pub fn new(recording: &Recording, process: &Process, mut visit: impl FnMut(&Batch)) -> io::Result<Self> {
        let mut launches = Launches::default();
        recording.read_timeline(process, |batch| {
            launches.count(batch);
            visit(batch);
            io::Result::Ok(())
        })?;
        Ok(Self { launches, calls: FxHashMap::default(), operations: FxHashMap::default() })
    }

    /// Hands `visit` each operation, with its call if the recording has that.
    pub fn run(
        mut self,
        recording: &Recording,
        process: &Process,
        mut keep: impl FnMut(&Label, &Event) -> T,
        mut visit: impl FnMut(Option<Call>, T),
    ) -> io::Result<()> {
        recording.read_timeline(process, |batch| {
            for event in batch.events.iter().filter(|event| batch.label(event).kind.is_cuda()) {
                let (label, id) = (batch.label(event), event.detail.correlation());
                if let Some(count) = self.launches.claim(label.kind, event) {
                    self.calls.insert(id, (Call { tid: event.tid, start: event.start, end: event.end }, count));
                } else if !label.kind.is_gpu_operation() {
                    continue;
                } else if self.launches.is_awaited_by(event) || self.calls.contains_key(&id) {
                    self.operations.entry(id).or_default().push(keep(label, event));
                } else {
                    visit(None, keep(label, event));
                }
                self.hand_over(id, &mut visit);
            }
            Ok(())
        })
    }

    fn hand_over(&mut self, id: u32, visit: &mut impl FnMut(Option<Call>, T)) {
        let Some((call, awaited)) = self.calls.get_mut(&id) else { return };
        for operation in self.operations.remove(&id).unwrap_or_default() {
            visit(Some(*call), operation);
            *awaited = awaited.saturating_sub(1);
        }
        if *awaited == 0 {
            self.calls.remove(&id);
        }
    }
}
