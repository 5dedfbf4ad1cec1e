//! Puts CUDA events in the order in which to write them, with an arrow from each launch to each of its operations.
//!
//! A viewer chains the slices that share an id, so every arrow needs its own, and a launch must know how many it has.
//! Of two slices that start together it takes the earlier in the file for the tail, so work waits for its launch.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::Selection;
use crate::analysis::launches::Launches;
use crate::file::Recording;
use crate::model::{Batch, Event, Label, Process};

/// The id of the first arrow from a launch. Arrows from forks have lower ids.
const FIRST_ID: u64 = 1 << 33;

pub struct Slice<'a> {
    pub event: &'a Event,
    /// The ids of the arrows that start here.
    pub tails: Range<u64>,
    /// The id of the arrow that ends here.
    pub head: Option<u64>,
}

#[derive(Default)]
pub struct Arrows {
    issued: u64,
    /// The current process's launches. The maps below are about that process too, and are keyed by correlation id.
    launches: Launches,
    /// The arrows whose tails are written and whose heads are not.
    in_flight: FxHashMap<u32, Range<u64>>,
    /// The work that came before its launch, and waits for it.
    early_work: FxHashMap<u32, Vec<(Label, Event)>>,
}

impl Arrows {
    /// Makes `process` the current one. Only what is selected is counted, so every arrow has both its ends.
    pub fn enter(&mut self, recording: &Recording, selection: &Selection, process: &Process) -> io::Result<()> {
        *self = Self { issued: self.issued, ..Self::default() };
        if process.cuda.is_none() {
            return Ok(());
        }
        recording.read_window(process, selection.window(), |batch| {
            self.launches.count(batch);
            Ok(())
        })
    }

    /// Passes on the CUDA events that are ready, with the labels that they refer to.
    pub fn arrange(
        &mut self,
        batch: &Batch,
        mut write: impl FnMut(&[Label], &[Slice]) -> io::Result<()>,
    ) -> io::Result<()> {
        if !batch.labels.iter().any(|label| label.kind.is_cuda()) {
            return Ok(());
        }
        let mut events = Vec::from_iter(batch.events.iter().filter(|event| batch.label(event).kind.is_cuda()));
        events.sort_by_key(|event| event.start);
        let (work, others): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|event| batch.label(event).kind.is_gpu_operation());

        let mut released = Vec::new();
        let mut slices = Vec::with_capacity(others.len());
        for event in others {
            slices.push(self.launch(batch.label(event), event, &mut released));
        }
        write(&batch.labels, &slices)?;

        released.sort_by_key(|(_, event, _)| event.start);
        for (label, event, head) in released {
            write(&[label], &[Slice { event: &Event { label: 0, ..event }, tails: 0..0, head }])?;
        }

        slices.clear();
        for event in work {
            slices.extend(self.operation(batch.label(event), event));
        }
        write(&batch.labels, &slices)
    }

    /// The slice of a call or a synchronisation. If it is a launch, the work that waited for it goes to `released`,
    /// with the heads of its arrows.
    fn launch<'a>(
        &mut self,
        label: &Label,
        event: &'a Event,
        released: &mut Vec<(Label, Event, Option<u64>)>,
    ) -> Slice<'a> {
        let first = FIRST_ID + self.issued;
        if let Some(operations) = self.launches.claim(label.kind, event) {
            let early = self.early_work.remove(&event.detail.correlation()).unwrap_or_default();
            let to_come = operations.saturating_sub(early.len() as u64);
            for (label, work) in early {
                // Work that was stored before its launch was not moved to it, and no arrow can point back in time.
                let head = (work.start >= event.start).then(|| self.issue(1).start);
                released.push((label, work, head));
            }
            if to_come > 0 {
                let ids = self.issue(to_come);
                self.in_flight.insert(event.detail.correlation(), ids);
            }
        }
        Slice { event, tails: first..FIRST_ID + self.issued, head: None }
    }

    /// The slice of an operation, or `None` if it has to wait for its launch.
    fn operation<'a>(&mut self, label: &Label, event: &'a Event) -> Option<Slice<'a>> {
        if self.launches.is_awaited_by(event) {
            self.early_work.entry(event.detail.correlation()).or_default().push((label.clone(), event.clone()));
            return None;
        }
        let mut ids = self.in_flight.remove(&event.detail.correlation()).unwrap_or_default();
        let head = ids.next();
        if !ids.is_empty() {
            self.in_flight.insert(event.detail.correlation(), ids);
        }
        Some(Slice { event, tails: 0..0, head })
    }

    fn issue(&mut self, count: u64) -> Range<u64> {
        self.issued += count;
        FIRST_ID + self.issued - count..FIRST_ID + self.issued
    }
}
