//! The waits that samples found. They are all that is known of a wait that no hook saw, or that never ended.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::threads::{ThreadId, Threads};
use crate::model::{Blocked, CodeOrigin, Language, StackId, StackTable, Time};

/// When their size passes this, the shorter half are dropped.
const MAX_BYTES: usize = 48 << 20;
/// Equal values of [`Blocked`] share their memory, for this many distinct ones in a process.
const MAX_INTERNED: usize = 4096;

pub(crate) struct SampledWait {
    pub start: Time,
    pub end: Time,
    pub blocked: Arc<Blocked>,
    /// It means something only beside those of the same process.
    pub stack: StackId,
    /// Whether Python code that the user did not write made the call.
    pub is_in_library: bool,
}

pub(super) struct SampledWaits {
    /// For each thread, in order.
    by_thread: Vec<Vec<SampledWait>>,
    bytes: usize,
    /// Shorter ones are left out.
    min_ns: u64,
}

impl SampledWaits {
    pub fn read(threads: &Threads, window: &RangeInclusive<Time>) -> io::Result<Self> {
        let by_thread = Vec::from_iter((0..threads.len()).map(|_| Vec::new()));
        let mut all = Self { by_thread, bytes: 0, min_ns: 0 };
        for &process in &threads.processes {
            let mut distinct = FxHashSet::<Arc<Blocked>>::default();
            threads.recording.read_samples(process, &mut StackTable::default(), |stacks, span| {
                let is_wanted = span.ns_within(window) > 0 && span.end - span.start >= all.min_ns;
                let thread = threads.find_in(process, span.tid, span.start).filter(|_| is_wanted);
                if let Some((thread, blocked)) = thread.zip(span.blocked) {
                    let blocked = distinct.get(&blocked).cloned().unwrap_or(blocked);
                    if distinct.len() < MAX_INTERNED {
                        distinct.insert(blocked.clone());
                    }
                    let is_in_library = is_in_library(stacks, span.stack);
                    all.add(
                        thread,
                        SampledWait { start: span.start, end: span.end, blocked, stack: span.stack, is_in_library },
                    );
                }
                io::Result::Ok(())
            })?;
        }
        Ok(all)
    }

    fn add(&mut self, thread: ThreadId, wait: SampledWait) {
        let waits = &mut self.by_thread[thread.0 as usize];
        if waits.last().is_some_and(|earlier| earlier.end > wait.start) {
            return;
        }
        self.bytes += bytes_of(&wait);
        waits.push(wait);
        if self.bytes > MAX_BYTES {
            let mut durations = Vec::from_iter(self.by_thread.iter().flatten().map(|wait| wait.end - wait.start));
            let middle = durations.len() / 2;
            self.min_ns = *durations.select_nth_unstable(middle).1 + 1;
            for waits in &mut self.by_thread {
                waits.retain(|wait| wait.end - wait.start >= self.min_ns);
                waits.shrink_to_fit();
            }
            self.bytes = self.by_thread.iter().flatten().map(bytes_of).sum();
        }
    }

    pub fn of(&self, thread: ThreadId) -> &[SampledWait] {
        &self.by_thread[thread.0 as usize]
    }

    /// The thread's waits that began before `time`.
    pub fn before(&self, thread: ThreadId, time: Time) -> &[SampledWait] {
        let waits = self.of(thread);
        &waits[..waits.partition_point(|wait| wait.start < time)]
    }
}

/// About how much memory it takes, if it shares nothing.
fn bytes_of(wait: &SampledWait) -> usize {
    let objects = wait.blocked.objects.iter().map(|object| size_of_val(object) + object.name.len());
    2 * size_of::<SampledWait>() + size_of::<Blocked>() + objects.sum::<usize>()
}

fn is_in_library(stacks: &StackTable, stack: StackId) -> bool {
    let mut frames = stacks.walk(stack).map(|frame| stacks.frame(frame));
    frames.find(|frame| frame.language == Language::Python).is_some_and(|frame| frame.origin != CodeOrigin::Own)
}
