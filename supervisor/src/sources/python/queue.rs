//! Samples on their way from the sampler's thread to the drain.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use forkline_formats::Time;

/// The samples must be sent in order of time.
pub struct SampleQueue<T> {
    receiver: Receiver<(Time, T)>,
    /// Received, but later than what was asked for.
    next: Option<(Time, T)>,
}

impl<T> SampleQueue<T> {
    pub fn new(receiver: Receiver<(Time, T)>) -> Self {
        Self { receiver, next: None }
    }

    pub fn pop_until(&mut self, until: Time) -> Option<(Time, T)> {
        if self.next.is_none() {
            self.next = self.receiver.try_recv().ok();
        }
        self.next.take_if(|(time, _)| *time <= until)
    }

    /// Drops samples until the sender has gone, or has sent none for `timeout`.
    pub fn discard_rest(&self, timeout: Duration) {
        while self.receiver.recv_timeout(timeout).is_ok() {}
    }
}
