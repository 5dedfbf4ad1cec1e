//! Stretches of threads' time, in bounded memory.

use rustc_hash::FxHashMap;

use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stretch {
    pub tid: u32,
    pub start: Time,
    pub end: Time,
}

impl Stretch {
    pub fn duration(&self) -> u64 {
        self.end - self.start
    }

    /// Takes `other` in if that is of the same thread, and begins in this one or at most `gap_ns` after it.
    fn absorb(&mut self, other: Self, gap_ns: u64) -> bool {
        let is_near = self.tid == other.tid && (self.start..=self.end + gap_ns).contains(&other.start);
        if is_near {
            self.end = self.end.max(other.end);
        }
        is_near
    }
}

/// Joins calls that are close together. They come nearly in order.
pub(super) struct Builder {
    gap_ns: u64,
    /// Shorter stretches are left out. It rises whenever there are `max_len`, so that the shorter half go.
    min_ns: u64,
    max_len: usize,
    latest: FxHashMap<u32, Stretch>,
    earlier: Vec<Stretch>,
}

impl Builder {
    pub fn new(gap_ns: u64, min_ns: u64, max_len: usize) -> Self {
        Self { gap_ns, min_ns, max_len, latest: FxHashMap::default(), earlier: Vec::new() }
    }

    pub fn add(&mut self, call: Stretch) {
        let latest = self.latest.entry(call.tid).or_insert(call);
        if latest.absorb(call, self.gap_ns) {
            return;
        }
        let finished = std::mem::replace(latest, call);
        if finished.duration() >= self.min_ns {
            self.earlier.push(finished);
        }
        if self.earlier.len() >= self.max_len {
            self.min_ns = self.earlier.select_nth_unstable_by_key(self.max_len / 2, Stretch::duration).1.duration() + 1;
            self.earlier.retain(|it| it.duration() >= self.min_ns);
        }
    }

    pub fn finish(self) -> Stretches {
        let mut all = self.earlier;
        all.extend(self.latest.into_values().filter(|it| it.duration() >= self.min_ns));
        all.sort_unstable();
        all.dedup_by(|later, earlier| earlier.absorb(*later, self.gap_ns));
        Stretches(all)
    }
}

/// In order of thread and time. Those of one thread do not overlap.
pub(crate) struct Stretches(pub(super) Vec<Stretch>);

impl Stretches {
    /// The thread's stretches that began before `time`, the latest first.
    pub fn before(&self, tid: u32, time: Time) -> impl Iterator<Item = &Stretch> {
        let earlier = &self.0[..self.0.partition_point(|it| (it.tid, it.start) < (tid, time))];
        earlier.iter().rev().take_while(move |it| it.tid == tid)
    }

    pub fn contain(&self, tid: u32, time: Time) -> bool {
        self.before(tid, time).next().is_some_and(|it| it.end >= time)
    }
}
