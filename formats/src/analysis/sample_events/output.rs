//! Collects the events that samples give into batches.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::model::{Batch, Event, Kind, Label, Time};

const FULL_EVENTS: usize = 1 << 14;
const FULL_NAME_BYTES: usize = 1 << 20;

pub(super) struct Output<'a, E> {
    window: RangeInclusive<Time>,
    batch: Batch,
    /// The index of each of the batch's labels, by its kind and the number of its name.
    labels: FxHashMap<(Kind, usize), u32>,
    name_bytes: usize,
    visit: &'a mut dyn FnMut(&Batch) -> Result<(), E>,
}

impl<'a, E> Output<'a, E> {
    pub fn new(window: RangeInclusive<Time>, visit: &'a mut dyn FnMut(&Batch) -> Result<(), E>) -> Self {
        Self { window, batch: Batch::default(), labels: FxHashMap::default(), name_bytes: 0, visit }
    }

    /// Gives the event its label. Within a kind, each name has one `number`.
    pub fn add(&mut self, kind: Kind, number: usize, name: &str, event: Event) -> Result<(), E> {
        if event.start > *self.window.end() || event.end < *self.window.start() {
            return Ok(());
        }
        let label = *self.labels.entry((kind, number)).or_insert_with(|| {
            self.name_bytes += name.len();
            self.batch.labels.push(Label::plain(kind, name.to_owned()));
            self.batch.labels.len() as u32 - 1
        });
        self.batch.events.push(Event { label, ..event });
        if self.batch.events.len() >= FULL_EVENTS || self.name_bytes >= FULL_NAME_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), E> {
        if self.batch.events.is_empty() {
            return Ok(());
        }
        self.labels.clear();
        self.name_bytes = 0;
        (self.visit)(&std::mem::take(&mut self.batch))
    }
}
