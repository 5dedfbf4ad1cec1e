//! Turns a program's allocations and releases into the bytes that it holds on each device.

use rustc_hash::FxHashMap;

use crate::model::Time;

/// An allocation past this many is not counted.
const MAX_ALLOCATIONS: usize = 1 << 20;

pub(super) struct Change {
    pub time: Time,
    /// An index into the process's devices.
    pub device: u32,
    pub address: u64,
    /// `None` for a release.
    pub bytes: Option<u64>,
}

#[derive(Default)]
pub(super) struct Allocations {
    /// Each thread has its own buffer, so these are in no order.
    pub pending: Vec<Change>,
    /// By address, each with its device. What was allocated before an attach is missing, and so is its release.
    live: FxHashMap<u64, (u32, u64)>,
    totals: FxHashMap<u32, u64>,
    latest: Time,
}

impl Allocations {
    /// Releases everything, as the end of the program does.
    pub fn release_all(&mut self, time: Time, mut visit: impl FnMut(Time, u32, u64)) {
        self.apply(&mut visit);
        self.live.clear();
        for (device, _) in self.totals.drain().filter(|&(_, total)| total > 0) {
            visit(time.max(self.latest), device, 0);
        }
    }

    /// Hands `visit` the time, the device and its new total after each pending change.
    pub fn apply(&mut self, mut visit: impl FnMut(Time, u32, u64)) {
        self.pending.sort_by_key(|change| change.time);
        for Change { time, device, address, bytes } in self.pending.drain(..) {
            self.latest = self.latest.max(time);
            // An allocation at a live address releases what was there.
            if let Some((device, bytes)) = self.live.remove(&address) {
                let total = self.totals.entry(device).or_default();
                *total = total.saturating_sub(bytes);
                visit(self.latest, device, *total);
            }
            if let Some(bytes) = bytes
                && self.live.len() < MAX_ALLOCATIONS
            {
                self.live.insert(address, (device, bytes));
                let total = self.totals.entry(device).or_default();
                *total = total.saturating_add(bytes);
                visit(self.latest, device, *total);
            }
        }
    }
}
