//! The critical path by thread, in bounded memory: a path of very many steps has neighbours of one kind joined.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::analysis::path::{Activity, Step, Waiter};
use crate::analysis::waits::{Ending, ThreadId, ThreadWait, Threads};
use crate::model::{ObjectKind, ProcessId, Time, WaitObject};

const MAX_SEGMENTS: usize = 400_000;
const MAX_CHAINS: usize = 100_000;
const MAX_NAMED_OBJECTS: usize = 10_000;
/// How many of a thread's latest segments a step may be joined to.
const JOINED: usize = 6;
/// A parent's run just before a child's start, or just after its end, is spent on that child if it is no longer.
const MAX_SPAWN_NS: u64 = 5_000_000;

/// The position of a chain's innermost waiter among [`Segments::chains`], or `None` for nobody.
pub(super) type ChainId = Option<u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Running,
    Waking,
    /// With the position of its object among [`Segments::objects`].
    Waiting(Ending, u32),
}

pub(super) struct Segment {
    pub during: Range<Time>,
    /// How much of that is on the path.
    pub ns: u64,
    /// When its wait began, or else itself.
    pub since: Time,
    /// How many waits end in it.
    pub waits: u32,
    pub class: Class,
    pub chain: ChainId,
    /// The child that it was spent on.
    pub child: Option<ProcessId>,
    pub is_start_up: bool,
}

/// One waiter of a chain.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ChainKey {
    pub outer: ChainId,
    pub thread: ThreadId,
    pub kind: ObjectKind,
    pub is_inferred: bool,
}

#[derive(Default)]
pub(super) struct Segments {
    /// What lies outside this is start-up or exit.
    steady: Option<Range<Time>>,
    /// The latest first.
    pub by_thread: BTreeMap<ThreadId, Vec<Segment>>,
    /// Each waiter with the longest of its waits.
    pub chains: IndexMap<ChainKey, ThreadWait, FxBuildHasher>,
    pub objects: IndexSet<Arc<WaitObject>, FxBuildHasher>,
    len: usize,
    /// Segments that are no further apart than this are joined.
    gap_ns: u64,
    /// How many there were after the last time that the gap grew.
    len_after_joining: usize,
}

impl Segments {
    pub fn new(steady: Option<Range<Time>>) -> Self {
        Self { steady, ..Self::default() }
    }

    /// Steps come the latest first.
    pub fn add(&mut self, step: Step) {
        let Range { start, end } = step.during;
        let Some(steady) = &self.steady else { return self.add_in_phase(step, false) };
        let [from, to] = [steady.start, steady.end].map(|edge| edge.clamp(start, end));
        for (during, is_start_up) in [(to..end, true), (from..to, false), (start..from, true)] {
            if !during.is_empty() {
                self.add_in_phase(Step { during, ..step }, is_start_up);
            }
        }
    }

    fn add_in_phase(&mut self, Step { thread, during, activity, child, waiters, .. }: Step, is_start_up: bool) {
        let (class, since, waits) = match activity {
            Activity::Running => (Class::Running, during.start, 0),
            Activity::Waking => (Class::Waking, during.start, 1),
            Activity::Waiting(wait, ending) => {
                (Class::Waiting(ending, self.object(&wait.object)), wait.start, u32::from(wait.end <= during.end))
            }
        };
        let (ns, chain) = (during.end - during.start, self.chain(waiters));
        let child = child.filter(|_| ns <= MAX_SPAWN_NS).map(|child| child.id);
        let segment = Segment { during, ns, since, waits, class, chain, child, is_start_up };
        self.len += usize::from(push_or_join(self.by_thread.entry(thread).or_default(), segment, self.gap_ns));
        if self.len > MAX_SEGMENTS.max(2 * self.len_after_joining) {
            self.widen_gap();
        }
    }

    fn widen_gap(&mut self) {
        (self.gap_ns, self.len) = (self.gap_ns.saturating_mul(4).max(100_000), 0);
        for segments in self.by_thread.values_mut() {
            for segment in std::mem::take(segments) {
                self.len += usize::from(push_or_join(segments, segment, self.gap_ns));
            }
        }
        self.len_after_joining = self.len;
    }

    fn object(&mut self, object: &WaitObject) -> u32 {
        let name = if self.objects.len() < MAX_NAMED_OBJECTS { object.name.clone() } else { String::new() };
        let object = WaitObject { id: 0, name, ..*object };
        self.objects.get_index_of(&object).unwrap_or_else(|| self.objects.insert_full(object.into()).0) as u32
    }

    fn chain(&mut self, waiters: &[Waiter]) -> ChainId {
        let mut outer = None;
        for &Waiter { thread, ref wait, is_inferred, .. } in waiters {
            let key = ChainKey { outer, thread, kind: wait.object.kind, is_inferred };
            // Whether the innermost waits for the GIL decides the kind of the cause, so it is never left out.
            let is_full = self.chains.len() >= MAX_CHAINS && !self.chains.contains_key(&key);
            let entry = self.chains.entry(if is_full { ChainKey { outer: None, ..key } } else { key });
            outer = Some(entry.index() as u32);
            let longest = entry.or_insert_with(|| wait.clone());
            if wait.duration() > longest.duration() {
                *longest = wait.clone();
            }
        }
        outer
    }

    /// Each process's stretches of the path, with gaps of up to `gap_ns` closed.
    pub fn by_process(&self, threads: &Threads, gap_ns: u64) -> Vec<(ProcessId, Range<Time>)> {
        let all = self.by_thread.iter().flat_map(|(&thread, segments)| {
            segments.iter().map(move |segment| (threads.process(thread).id, segment.during.clone()))
        });
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(id, during)| (*id, during.start));
        all.dedup_by(|(id, later), (earlier_id, earlier)| {
            let is_near = id == earlier_id && later.start <= earlier.end + gap_ns;
            if is_near {
                earlier.end = earlier.end.max(later.end);
            }
            is_near
        });
        all
    }

    /// The waiters of a chain, the innermost first.
    pub fn waiters(&self, chain: ChainId) -> impl Iterator<Item = (&ChainKey, &ThreadWait)> {
        let get = |chain: ChainId| self.chains.get_index(chain? as usize);
        std::iter::successors(get(chain), move |(key, _)| get(key.outer))
    }
}

/// Returns whether it has made the list longer.
fn push_or_join(later: &mut Vec<Segment>, segment: Segment, gap_ns: u64) -> bool {
    let is_alike = |other: &&mut Segment| {
        let is_same_wait = other.since == segment.since || !matches!(segment.class, Class::Waiting(..)) || gap_ns > 0;
        (other.class, other.chain, other.child) == (segment.class, segment.chain, segment.child)
            && other.is_start_up == segment.is_start_up
            && other.during.start.saturating_sub(segment.during.end) <= gap_ns
            && is_same_wait
    };
    let Some(joined) = later.iter_mut().rev().take(JOINED).find(is_alike) else {
        later.push(segment);
        return true;
    };
    joined.during.start = joined.during.start.min(segment.during.start);
    (joined.since, joined.ns) = (joined.since.min(segment.since), joined.ns + segment.ns);
    joined.waits = joined.waits.saturating_add(segment.waits);
    false
}
