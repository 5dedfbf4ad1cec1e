//! Shares the room for events among their families. What one does not need goes to the others.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::events::{PageEvent, PageLabel};
use super::family::Family;
use super::gpu::Work;
use super::json::{List, Records};
use super::top_events::TopEvents;
use crate::model::text::{duration, grouped};

/// The events get what the page's other parts leave, which is at least this much.
pub(super) const LEAST_BYTES: usize = 2_000_000;
/// They take no more than this, however much is left.
const MAX_BYTES: usize = 8_200_000;
/// Room for the event that crosses the limit, with its label, and for the punctuation around each family.
const SPARE_BYTES: usize = 32_000;
/// Once a family's labels take this much, further names are kept short.
const LONG_NAME_BYTES: usize = 1_000_000;

/// A list with no element twice.
struct Distinct<T> {
    list: List,
    numbers: FxHashMap<T, Option<u32>>,
}

impl<T: Eq + Hash + Serialize> Distinct<T> {
    fn new() -> Self {
        Self { list: List::new(MAX_BYTES), numbers: FxHashMap::default() }
    }

    fn number(&mut self, element: T) -> Option<u32> {
        *self.numbers.entry(element).or_insert_with_key(|element| self.list.push(element))
    }
}

/// One family's events, the highest priority first.
pub(super) struct PackedFamily {
    pub family: Family,
    offered: u64,
    candidates: Vec<PageEvent>,
    packed: usize,
    is_closed: bool,
    labels: Distinct<Rc<PageLabel>>,
    works: Distinct<Work>,
    events: Records,
}

impl PackedFamily {
    fn new((family, top): (Family, TopEvents)) -> Self {
        let (labels, works, events) = (Distinct::new(), Distinct::new(), Records::new(PageEvent::FIELDS, MAX_BYTES));
        let (offered, candidates) = (top.offered, top.finish());
        Self { family, offered, candidates, packed: 0, is_closed: false, labels, works, events }
    }

    fn bytes(&self) -> usize {
        self.labels.list.bytes() + self.works.list.bytes() + self.events.bytes()
    }

    fn pack_next(&mut self) -> Option<()> {
        let next = self.candidates.get(self.packed)?;
        let is_whole = self.labels.list.bytes() < LONG_NAME_BYTES || self.labels.numbers.contains_key(&next.label);
        let label = self.labels.number(if is_whole { next.label.clone() } else { next.label.with_short_name() })?;
        let work = match next.event.detail.gpu_work() {
            Some(work) => Some(self.works.number(Work::of(work))?),
            None => None,
        };
        self.events.push(&next.record(label, work))?;
        self.packed += 1;
        Some(())
    }

    pub fn kept(&self) -> &[PageEvent] {
        &self.candidates[..self.packed]
    }

    /// The candidates that the page has no room for.
    pub fn unpacked(&self) -> &[PageEvent] {
        &self.candidates[self.packed..]
    }

    /// A notice of what the page leaves out of this family, if anything.
    pub fn omission(&self) -> Option<String> {
        let part = format!("{} of {} {}", grouped(self.packed as u64), grouped(self.offered), self.family.plural());
        ((self.packed as u64) < self.offered).then(|| match self.kept().last() {
            Some(last) if self.family != Family::Marks => {
                format!("It shows the longest {part}, down to {}.", duration(last.event.duration()))
            }
            _ => format!("It shows {part}."),
        })
    }

    /// The family as a member of a JSON object.
    pub fn into_json(self) -> String {
        let (labels, works, events) = (self.labels.list.finish(), self.works.list.finish(), self.events.finish());
        format!(r#""{}":{{"labels":{labels},"works":{works},"events":{events}}}"#, self.family.plural())
    }
}

/// The family that has had the least for its portion goes next.
pub(super) fn pack(top_events: impl IntoIterator<Item = (Family, TopEvents)>, room: usize) -> Vec<PackedFamily> {
    let mut packs: Vec<_> = top_events.into_iter().map(PackedFamily::new).collect();
    while packs.iter().map(PackedFamily::bytes).sum::<usize>() < room.min(MAX_BYTES) - SPARE_BYTES {
        let open = packs.iter_mut().filter(|pack| !pack.is_closed);
        let Some(next) = open.min_by_key(|pack| pack.bytes() / pack.family.portion()) else { break };
        next.is_closed = next.pack_next().is_none();
    }
    packs
}
