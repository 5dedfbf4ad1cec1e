//! A process's GPU operations, in bounded memory.

use crate::model::{MAX_TIME, Time};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    /// An index into its process's devices.
    pub device: u32,
    pub stream: u32,
    /// The thread that launched it, or 0.
    pub tid: u32,
    /// When it was in its stream's queue.
    pub launched: Time,
    pub start: Time,
    pub end: Time,
    pub backlog: Backlog,
}

/// The work that a stream had had without a break, up to one of its operations.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backlog {
    /// When the first of it was launched.
    pub since: Time,
    /// The thread that launched that, or 0.
    pub tid: u32,
}

pub(super) struct Builder {
    all: Vec<Operation>,
    max_len: usize,
    /// A stream's operations that end within one period of this length are kept as one.
    period_ns: u64,
}

impl Builder {
    pub fn new(max_len: usize) -> Self {
        Self { all: Vec::new(), max_len, period_ns: 10_000 }
    }

    pub fn add(&mut self, operation: Operation) {
        self.all.push(operation);
        if self.all.len() < self.max_len {
            return;
        }
        self.sort_by_stream();
        loop {
            self.all.dedup_by(|later, earlier| join(earlier, later, self.period_ns));
            if self.all.len() <= self.max_len / 2 || self.period_ns > MAX_TIME {
                break;
            }
            self.period_ns *= 2;
        }
        // Only a great many streams are left at that length.
        self.all.truncate(self.max_len / 2);
    }

    fn sort_by_stream(&mut self) {
        self.all.sort_unstable_by_key(|it| (it.device, it.stream, it.start));
    }

    /// In order of end.
    pub fn finish(mut self) -> Vec<Operation> {
        self.sort_by_stream();
        for stream in self.all.chunk_by_mut(|a, b| (a.device, a.stream) == (b.device, b.stream)) {
            let mut backlog = Backlog::default();
            let mut busy_until = None;
            for operation in stream {
                if busy_until < Some(operation.launched) {
                    backlog = Backlog { since: operation.launched, tid: operation.tid };
                }
                operation.backlog = backlog;
                busy_until = busy_until.max(Some(operation.end));
            }
        }
        self.all.sort_unstable_by_key(|it| it.end);
        self.all
    }
}

/// Moves `earlier` up against `later`, which keeps the totals of busy and idle time.
fn join(earlier: &mut Operation, later: &Operation, period_ns: u64) -> bool {
    let key = |it: &Operation| (it.device, it.stream, it.end / period_ns);
    if key(earlier) != key(later) {
        return false;
    }
    let gap_ns = later.start.saturating_sub(earlier.end);
    (earlier.launched, earlier.start) = (earlier.launched + gap_ns, earlier.start + gap_ns);
    earlier.end = earlier.end.max(later.end);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_the_busy_time_and_whether_work_was_queued() {
        for (is_queued, backlog_ns) in [(false, 0..1_000_000), (true, 99_000_000..101_000_000)] {
            let mut builder = Builder::new(1000);
            for start in (1..=10_000).map(|nth| nth * 10_000) {
                let launched = if is_queued { start.max(1_000_000) - 1_000_000 } else { start };
                builder.add(Operation {
                    device: 0,
                    stream: 7,
                    tid: 1,
                    launched,
                    start,
                    end: start + 3000,
                    backlog: Backlog::default(),
                });
            }
            let all = builder.finish();
            let last = all[all.len() - 1];
            assert!(all.len() < 1000 && backlog_ns.contains(&(last.end - last.backlog.since)), "{last:?}");
            assert_eq!(all.iter().map(|it| it.end - it.start).sum::<u64>(), 10_000 * 3000);
        }
    }
}
