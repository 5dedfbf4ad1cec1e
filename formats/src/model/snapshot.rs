//! The state of a process as forkline last examined it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What the kernel and the payload could tell about a process when it was last examined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessSnapshot {
    /// User and system time of its own threads, without its children's.
    pub cpu_ns: Option<u64>,
    /// The most resident memory that it has had.
    pub peak_rss_bytes: Option<u64>,
    /// Whether its last program loaded the payload.
    pub payload_loaded: Option<bool>,
    /// Whether its last program, or the parent that it was forked from, called NVTX.
    pub called_nvtx: Option<bool>,
    /// Whether its last program left blocking calls untimed, for want of a ring.
    pub skipped_calls: Option<bool>,
    /// The kept variables as the process itself last had them. A forked worker often sets its own rank.
    pub environment: Option<BTreeMap<String, String>>,
}

impl ProcessSnapshot {
    /// Takes the fields that `newer` has, and keeps the rest.
    pub(super) fn update(&mut self, newer: Self) {
        *self = Self {
            cpu_ns: newer.cpu_ns.or(self.cpu_ns),
            peak_rss_bytes: newer.peak_rss_bytes.max(self.peak_rss_bytes),
            payload_loaded: newer.payload_loaded.or(self.payload_loaded),
            called_nvtx: newer.called_nvtx.or(self.called_nvtx),
            skipped_calls: newer.skipped_calls.or(self.skipped_calls),
            environment: newer.environment.or(self.environment.take()),
        };
    }
}
