//! Shares the room for events among their families. What one does not need goes to the others.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::events::{Kept, Look};
use super::gpu::Work;
use super::json::List;
use super::kinds::Family;
use super::sieve::Sieve;
use crate::text::{duration, grouped};

pub(super) const BYTES: usize = 8_200_000;
/// For the event that crosses the limit, with its label, and for the punctuation around each family.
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
        Self { list: List::new(BYTES), numbers: FxHashMap::default() }
    }

    fn number(&mut self, element: T) -> Option<u32> {
        *self.numbers.entry(element).or_insert_with_key(|element| self.list.push(element))
    }
}

/// One family's events, the weightiest first.
pub(super) struct Pack {
    pub family: Family,
    offered: u64,
    candidates: Vec<Kept>,
    packed: usize,
    is_closed: bool,
    labels: Distinct<Rc<Look>>,
    works: Distinct<Work>,
    events: List,
}

impl Pack {
    fn new((family, sieve): (Family, Sieve)) -> Self {
        let (labels, works, events) = (Distinct::new(), Distinct::new(), List::new(BYTES));
        let (offered, candidates) = (sieve.offered, sieve.finish());
        Self { family, offered, candidates, packed: 0, is_closed: false, labels, works, events }
    }

    fn bytes(&self) -> usize {
        self.labels.list.bytes() + self.works.list.bytes() + self.events.bytes()
    }

    fn pack_next(&mut self) -> Option<()> {
        let next = self.candidates.get(self.packed)?;
        let is_whole = self.labels.list.bytes() < LONG_NAME_BYTES || self.labels.numbers.contains_key(&next.look);
        let label = self.labels.number(if is_whole { next.look.clone() } else { next.look.with_short_name() })?;
        let work = match &next.event.gpu {
            Some(work) => Some(self.works.number(Work::of(work))?),
            None => None,
        };
        self.events.push(&next.element(label, work))?;
        self.packed += 1;
        Some(())
    }

    pub fn kept(&self) -> &[Kept] {
        &self.candidates[..self.packed]
    }

    /// Those that the sieve kept and the page has no room for.
    pub fn unpacked(&self) -> &[Kept] {
        &self.candidates[self.packed..]
    }

    /// `None` if it has them all.
    pub fn omission(&self) -> Option<String> {
        let part = format!("{} of {} {}", grouped(self.packed as u64), grouped(self.offered), self.family.plural());
        ((self.packed as u64) < self.offered).then(|| match self.kept().last() {
            Some(last) if self.family != Family::Marks => {
                format!("It shows the longest {part}, down to {}.", duration(last.event.duration()))
            }
            _ => format!("It shows {part}."),
        })
    }

    /// A member of a JSON object.
    pub fn into_json(self) -> String {
        let [labels, works, events] = [self.labels.list, self.works.list, self.events].map(List::finish);
        format!(r#""{}":{{"labels":{labels},"works":{works},"events":{events}}}"#, self.family.plural())
    }
}

/// The family that has had the least for its portion goes next.
pub(super) fn pack(sieves: impl IntoIterator<Item = (Family, Sieve)>) -> Vec<Pack> {
    let mut packs: Vec<_> = sieves.into_iter().map(Pack::new).collect();
    while packs.iter().map(Pack::bytes).sum::<usize>() < BYTES - SPARE_BYTES {
        let open = packs.iter_mut().filter(|pack| !pack.is_closed);
        let Some(next) = open.min_by_key(|pack| pack.bytes() / pack.family.portion()) else { break };
        next.is_closed = next.pack_next().is_none();
    }
    packs
}
