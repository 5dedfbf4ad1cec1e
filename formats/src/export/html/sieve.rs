//! Keeps the weightiest of any number of events.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::json::{List, shown};
use crate::export::naming::{OWN_CATEGORY, STALL_NAME};
use crate::{Event, Kind, Label, Process, ProcessId, Time};

/// What the page knows of a label.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Look {
    kind: &'static str,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    domain: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

impl Look {
    pub fn of(process: &Process, label: &Label) -> Rc<Self> {
        let (kind, domain, name) = match label.kind {
            Kind::Stall => ("stall", OWN_CATEGORY, STALL_NAME),
            Kind::StartEnd => ("start/end", &*label.domain, &*label.name),
            Kind::Mark => ("mark", &*label.domain, &*label.name),
            _ => ("push/pop", &*label.domain, &*label.name),
        };
        let category = (label.category != 0).then(|| {
            process.category_name(&label.domain, label.category).map_or_else(|| label.category.to_string(), shown)
        });
        Rc::new(Self { kind, name: shown(name), domain: shown(domain), category, color: label.color })
    }
}

pub(super) struct Kept {
    weight: u64,
    look: Rc<Look>,
    pub process: ProcessId,
    /// Its fields are cut to the length that the page shows.
    pub event: Event,
}

impl Kept {
    pub fn new(weight: u64, look: Rc<Look>, process: ProcessId, event: &Event) -> Self {
        let fields = event.fields.as_deref().map(|fields| shown(fields).into());
        Self { weight, look, process, event: Event { fields, ..event.clone() } }
    }

    /// `[label, process, tid, start, duration, depth]`, and then an object if there is more to tell.
    fn element(&self, label: u32) -> Vec<Json> {
        let event = &self.event;
        let place = [label.into(), self.process.0.into(), event.tid.into(), event.start, event.duration()];
        // As text, since JavaScript's numbers cannot hold every 64-bit integer.
        let number = |value: crate::Value| match value.to_json() {
            Json::Null => value.as_f64().to_string(),
            finite => finite.to_string(),
        };
        let ender = event.range.map(|(_, tid)| tid).filter(|&tid| tid != 0 && tid != event.tid);
        let more = [
            ("payload", event.value.map(|value| number(value).into())),
            ("fields", event.fields.as_deref().map(Json::from)),
            ("endedBy", ender.map(Json::from)),
            ("unfinished", event.unfinished.then_some(true.into())),
        ];
        let more: Map<_, _> = more.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let more = (!more.is_empty()).then_some(Json::Object(more));
        place.into_iter().chain([event.depth.into()]).map(Json::from).chain(more).collect()
    }
}

impl Ord for Kept {
    fn cmp(&self, other: &Self) -> Ordering {
        self.weight.cmp(&other.weight)
    }
}

impl PartialOrd for Kept {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        self.weight == other.weight
    }
}

impl Eq for Kept {}

#[derive(Clone, Copy)]
pub(super) struct Room {
    pub events: usize,
    pub event_bytes: usize,
    pub label_bytes: usize,
}

pub(super) struct Sieve {
    room: Room,
    lightest_first: BinaryHeap<Reverse<Kept>>,
    pub offered: u64,
}

pub(super) struct Sifted {
    /// An object with `labels` and `events`.
    pub json: String,
    /// The weightiest first.
    pub kept: Vec<Kept>,
}

impl Sieve {
    pub fn new(room: Room) -> Self {
        Self { room, lightest_first: BinaryHeap::new(), offered: 0 }
    }

    /// Calls `keep` only if the event is kept for now.
    pub fn offer(&mut self, weight: u64, keep: impl FnOnce() -> Kept) -> Offer {
        self.offered += 1;
        if self.lightest_first.len() < self.room.events {
            self.lightest_first.push(Reverse(keep()));
            return Offer::Taken;
        }
        match self.lightest_first.peek_mut().filter(|lightest| lightest.0.weight < weight) {
            Some(mut lightest) => {
                let displaced = std::mem::replace(&mut lightest.0, keep());
                Offer::Displaced(displaced.process, displaced.event.start)
            }
            None => Offer::Refused,
        }
    }

    /// Tells `leave_out` of each event for which the page has no room after all.
    pub fn finish(self, mut leave_out: impl FnMut(ProcessId, Time)) -> Sifted {
        let mut kept: Vec<_> = self.lightest_first.into_sorted_vec().into_iter().map(|it| it.0).collect();
        let (mut labels, mut events) = (List::new(self.room.label_bytes), List::new(self.room.event_bytes));
        let mut numbers = FxHashMap::default();
        let mut push = |it: &Kept| {
            let label = (*numbers.entry(it.look.clone()).or_insert_with(|| labels.push(&*it.look)))?;
            events.push(&it.element(label))
        };
        let fitting = kept.iter().take_while(|it| push(it).is_some()).count();
        kept.drain(fitting..).for_each(|it| leave_out(it.process, it.event.start));
        Sifted { json: format!(r#"{{"labels":{},"events":{}}}"#, labels.finish(), events.finish()), kept }
    }
}

pub(super) enum Offer {
    Taken,
    /// Taken in place of the event of this process that began at this time.
    Displaced(ProcessId, Time),
    Refused,
}
