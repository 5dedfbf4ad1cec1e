//! Which CUDA calls of one process launched work on a GPU, and how much.
//!
//! A call and its work come in either order, and most calls launch nothing. With this count from a first pass, a second
//! can join the two and remember only what is in flight. It takes about 2 bytes for each call.

use rustc_hash::FxHashMap;

use crate::model::{Batch, Event, Kind};

/// Correlation ids are consecutive, so pages fill up.
const PAGE_IDS: u32 = 64;
const RUNTIME_CALL: u8 = 1 << 7;
const DRIVER_CALL: u8 = 1 << 6;
const OPERATIONS: u8 = DRIVER_CALL - 1;

#[derive(Default)]
pub(crate) struct Launches {
    /// A byte for each correlation id: the kinds of call that have it, and how many operations do.
    pages: FxHashMap<u32, Box<[u8; PAGE_IDS as usize]>>,
    /// The operations that a byte has no room for, as in a large graph.
    excess: FxHashMap<u32, u64>,
}

impl Launches {
    pub fn count(&mut self, batch: &Batch) {
        for event in &batch.events {
            match batch.label(event).kind {
                Kind::CudaRuntime => *self.entry(event) |= RUNTIME_CALL,
                Kind::CudaDriver => *self.entry(event) |= DRIVER_CALL,
                kind if kind.is_gpu_operation() => match self.entry(event) {
                    entry if *entry & OPERATIONS < OPERATIONS => *entry += 1,
                    _ => *self.excess.entry(event.detail.correlation()).or_default() += 1,
                },
                _ => {}
            }
        }
    }

    /// If `event` is a launch, returns how many operations it has, once. Of a runtime call and a driver call inside it,
    /// the launch is the runtime call.
    pub fn claim(&mut self, kind: Kind, event: &Event) -> Option<u64> {
        let entry = self.get(event);
        let launcher = if entry & RUNTIME_CALL != 0 { Kind::CudaRuntime } else { Kind::CudaDriver };
        if kind != launcher || entry & OPERATIONS == 0 {
            return None;
        }
        *self.entry(event) = 0;
        Some(u64::from(entry & OPERATIONS) + self.excess.remove(&event.detail.correlation()).unwrap_or(0))
    }

    /// Whether `operation` has a launch that has not been claimed yet.
    pub fn is_awaited_by(&self, operation: &Event) -> bool {
        self.get(operation) & (RUNTIME_CALL | DRIVER_CALL) != 0
    }

    fn get(&self, event: &Event) -> u8 {
        let correlation = event.detail.correlation();
        self.pages.get(&(correlation / PAGE_IDS)).map_or(0, |page| page[(correlation % PAGE_IDS) as usize])
    }

    fn entry(&mut self, event: &Event) -> &mut u8 {
        let correlation = event.detail.correlation();
        let page = self.pages.entry(correlation / PAGE_IDS).or_insert_with(|| Box::new([0; PAGE_IDS as usize]));
        &mut page[(correlation % PAGE_IDS) as usize]
    }
}
