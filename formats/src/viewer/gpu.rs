//! What the page is told of GPUs: the details of work, the devices' names, and when each process kept them busy.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;

use super::bins::Bins;
use super::events::PageEvent;
use super::json::{Records, display_text};
use crate::file::Recording;
use crate::model::cuda::{GpuWork, MEMORY_KINDS, NO_ID, WorkDetail, kind_name};
use crate::model::{Event, ProcessId, Time, text};

const BUSY_BYTES: usize = 500_000;
const DEVICE_BYTES: usize = 100_000;
pub(super) const BYTES: usize = BUSY_BYTES + DEVICE_BYTES;
const MAX_BUSY_BINS: usize = 50_000;

/// The parameters of GPU work. Nothing here is unique to one event, so that many events share one entry.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Work {
    device: Option<u32>,
    stream: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    /// Terms and their values, as people read them.
    facts: Vec<Fact>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Fact {
    term: &'static str,
    value: String,
}

impl Work {
    pub fn of(work: &GpuWork) -> Self {
        let memory_name = |number| kind_name(&MEMORY_KINDS, number);
        let (bytes, mut facts) = match work.detail {
            WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared } => {
                let [grid, block] = [grid, block].map(|[x, y, z]| format!("{x} × {y} × {z}"));
                let [fixed, dynamic] = [static_shared, dynamic_shared].map(|bytes| text::grouped(bytes.into()));
                let facts = vec![
                    ("Grid", grid),
                    ("Block", block),
                    ("Registers", format!("{registers} per thread")),
                    ("Shared memory", format!("{fixed} B static, {dynamic} B dynamic")),
                ];
                (None, facts)
            }
            WorkDetail::Memcpy { bytes, source_memory, destination_memory, .. } => {
                let [source, destination] = [source_memory, destination_memory].map(memory_name);
                (Some(bytes), vec![("Memory", format!("{source} to {destination}"))])
            }
            WorkDetail::Memset { bytes, value, memory } => {
                (Some(bytes), vec![("Memory", memory_name(memory).to_owned()), ("Value", value.to_string())])
            }
            WorkDetail::Sync { .. } => (None, Vec::new()),
        };
        if work.graph_node != 0 {
            facts.push(("Part of", "a replayed graph".to_owned()));
        }
        let [device, stream] = [work.device, work.stream].map(|number| (number != NO_ID).then_some(number));
        Self { device, stream, bytes, facts: facts.into_iter().map(|(term, value)| Fact { term, value }).collect() }
    }
}

/// A device for whose name there is no room goes by its number.
pub(super) fn device_names<'a>(recording: &Recording, kept: impl Iterator<Item = &'a PageEvent>) -> String {
    let (mut names, mut seen) = (Records::new(&["process", "number", "label", "uuid"], DEVICE_BYTES), BTreeSet::new());
    for (id, work) in kept.filter_map(|kept| Some((kept.process, kept.event.detail.gpu_work()?))) {
        if seen.insert((id, work.device))
            && let Some(device) = recording.tree().get(id).and_then(|process| process.device(work))
        {
            names.push(&(id, work.device, display_text(&device.label()), display_text(&device.uuid)));
        }
    }
    names.finish()
}

/// The time that each process's GPU work took in each stretch of time. Work that overlaps adds up.
pub(super) struct Busy {
    window: Range<Time>,
    bins: Bins<u64>,
}

impl Busy {
    pub fn new(window: Range<Time>, min_width: Time) -> Self {
        Self { window, bins: Bins::new(min_width, MAX_BUSY_BINS, u64::saturating_add) }
    }

    pub fn add(&mut self, process: ProcessId, event: &Event) {
        let (mut time, end) = (event.start.max(self.window.start), event.end.min(self.window.end));
        while time < end {
            let next = (time + 1).next_multiple_of(self.bins.width()).min(end);
            self.bins.add(process.0, time, next - time);
            time = next;
        }
    }

    /// The totals are nanoseconds.
    pub fn finish(mut self) -> String {
        self.bins.totals_within(BUSY_BYTES)
    }
}
