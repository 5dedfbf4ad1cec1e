//! The path's time, by what it went to.

use std::collections::BTreeMap;

use super::answer::CauseKind;
use super::segments::ChainId;
use crate::analysis::waits::ThreadId;
use crate::model::{ProcessId, StackId, Time};

/// What some of the path's time went to.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Work {
    /// `None` if the time is not explained.
    pub kind: Option<CauseKind>,
    pub thread: ThreadId,
    pub stack: StackId,
    pub chain: ChainId,
    /// The position of what it waited on among `Segments::objects`.
    pub object: Option<u32>,
    /// The child that it was spent on.
    pub child: Option<ProcessId>,
    pub is_start_up: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub ns: u64,
    pub waits: u64,
    /// From the start of its first stretch to the end of its last, if it has samples.
    pub during: Option<(Time, Time)>,
}

pub(super) type Attributed = BTreeMap<Work, Amount>;
/// Times that are spread evenly over the path, each with the work that it went to.
pub(super) type Moments = Vec<(Work, Time)>;

pub(super) fn take_out<K: Ord, V>(map: &mut BTreeMap<K, V>, is_taken: impl Fn(&K) -> bool) -> BTreeMap<K, V> {
    let (taken, kept) = std::mem::take(map).into_iter().partition(|(key, _)| is_taken(key));
    *map = kept;
    taken
}

pub(super) fn totals<K: Ord>(work: &[(Work, Amount)], key: impl Fn(&Work) -> Option<K>) -> BTreeMap<K, u64> {
    let mut totals = BTreeMap::<K, u64>::new();
    for (key, ns) in work.iter().filter_map(|(work, amount)| Some((key(work)?, amount.ns))) {
        *totals.entry(key).or_default() += ns;
    }
    totals
}

/// The key that has most of the work's time.
pub(super) fn heaviest<K: Ord>(work: &[(Work, Amount)], key: impl Fn(&Work) -> Option<K>) -> Option<K> {
    totals(work, key).into_iter().max_by_key(|&(_, ns)| ns).map(|(key, _)| key)
}
