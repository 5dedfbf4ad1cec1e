//! The signal by which `forkline dump` asks a supervisor to read its job.
//!
//! It is [`release`](super::release)'s signal, queued with a ticket in the upper half of the value and 0 for the pid.
//! So every forkline keeps it from the job.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, SyncSender};

use crate::logging::OrLog;

/// Further requests are dropped, and their senders read the job themselves.
const MAX_WAITING: usize = 8;

static REQUESTS: OnceLock<SyncSender<u32>> = OnceLock::new();

/// The tickets of the requests that come from now on. Only a process's first call gets any.
pub fn requests() -> Receiver<u32> {
    let (sender, receiver) = mpsc::sync_channel(MAX_WAITING);
    REQUESTS.get_or_init(|| sender);
    receiver
}

pub fn value_for(ticket: u32) -> u64 {
    u64::from(ticket) << 32
}

/// If the value is that of such a request, passes it on and returns true. It never waits.
pub(super) fn handle(value: u64) -> bool {
    let is_request = value as u32 == 0;
    if let Some(requests) = REQUESTS.get().filter(|_| is_request) {
        requests.try_send((value >> 32) as u32).or_log("take a request for a dump");
    }
    is_request
}
