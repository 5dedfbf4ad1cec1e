//! Has the tracer interrupt running threads, where perf events are denied.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use forkline_tracer::{Pid, StackCopy, TracerHandle};

/// Past this many the tracer drops copies, and the thread's next one stands for their time too.
const QUEUED_COPIES: usize = 512;

pub struct Interrupts {
    tracer: TracerHandle,
    pub period: Duration,
    sender: SyncSender<StackCopy>,
    copies: Receiver<StackCopy>,
    tids: Vec<Pid>,
}

impl Interrupts {
    pub(super) fn new(tracer: TracerHandle, period: Duration) -> Self {
        let (sender, copies) = mpsc::sync_channel(QUEUED_COPIES);
        Self { tracer, period, sender, copies, tids: Vec::new() }
    }

    /// Tells the tracer which threads to interrupt. Even with none, it begins to guard the signals that sampling could
    /// disturb.
    pub(super) fn announce(&self) {
        self.tracer.sample(self.tids.clone(), self.period, self.sender.clone());
    }

    /// From now on, only these are interrupted.
    pub fn set_threads(&mut self, mut tids: Vec<Pid>) {
        tids.sort_unstable();
        if tids != self.tids {
            self.tids = tids;
            self.announce();
        }
    }

    pub fn take_copies(&self) -> Vec<StackCopy> {
        self.copies.try_iter().take(QUEUED_COPIES).collect()
    }
}
