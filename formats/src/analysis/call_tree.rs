//! Adds up nested events by their path from the outermost, for the outputs that need whole stacks.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::model::{Batch, Event, Kind, Shape, Time, Value};

/// Trees are walked by recursion, so what nests deeper than this is split off as a tree of its own.
const MAX_HEIGHT: u32 = 4096;

#[derive(Default)]
pub(crate) struct Forest {
    pub roots: BTreeMap<Rc<str>, Node>,
    height: u32,
}

pub(crate) struct Node {
    pub total_ns: u64,
    /// The node's own time, without its children's, in which the thread was running.
    pub running_ns: u64,
    /// The rest of the node's own time.
    pub waiting_ns: u64,
    pub children: Forest,
}

impl Forest {
    pub fn merge(&mut self, other: Self) {
        self.height = self.height.max(other.height);
        for (name, node) in other.roots {
            match self.roots.entry(name) {
                Entry::Vacant(place) => {
                    place.insert(node);
                }
                Entry::Occupied(known) => {
                    let known = known.into_mut();
                    known.total_ns = known.total_ns.saturating_add(node.total_ns);
                    known.running_ns = known.running_ns.saturating_add(node.running_ns);
                    known.waiting_ns = known.waiting_ns.saturating_add(node.waiting_ns);
                    known.children.merge(node.children);
                }
            }
        }
    }
}

/// Events of one depth whose parent, which ends after them, is yet to come.
#[derive(Default)]
struct Siblings {
    depth: u32,
    first_start: Time,
    total_ns: u64,
    running_ns: u64,
    forest: Forest,
}

impl Siblings {
    fn absorb(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.running_ns = self.running_ns.saturating_add(other.running_ns);
        self.forest.merge(other.forest);
    }
}

/// Takes one process's batches in order. Its memory grows with the number of different stacks, not of events.
pub(crate) struct Builder {
    kind: Kind,
    /// Events are cut to this window. Counted whole, a frame would take the time of its children outside the window for
    /// its own.
    window: RangeInclusive<Time>,
    /// The events that await their parents, by thread and domain, shallowest first.
    pending: FxHashMap<(u32, Rc<str>), Vec<Siblings>>,
    done: Forest,
}

impl Builder {
    /// Builds a tree from the events of `kind`, which must be a kind whose events have a depth.
    pub fn new(kind: Kind, window: RangeInclusive<Time>) -> Self {
        Self { kind, window, pending: FxHashMap::default(), done: Forest::default() }
    }

    pub fn add(&mut self, batch: &Batch) {
        let names = Vec::from_iter(batch.labels.iter().map(|label| {
            let name =
                || if label.domain.is_empty() { label.name.clone() } else { [&*label.domain, &label.name].join(":") };
            (label.kind == self.kind).then(|| (Rc::<str>::from(&*label.domain), Rc::<str>::from(name())))
        }));
        for event in &batch.events {
            if let Some((domain, name)) = names[event.label as usize].clone() {
                self.add_event(event, domain, name);
            }
        }
    }

    fn add_event(&mut self, event: &Event, domain: Rc<str>, name: Rc<str>) {
        let total_ns = event.end.min(*self.window.end()).saturating_sub(event.start.max(*self.window.start()));
        let all_running_ns = match event.value {
            Some(Value::U64(ns)) if self.kind.shape() == Shape::Sample => {
                let whole = event.duration().max(1);
                (u128::from(ns.min(whole)) * u128::from(total_ns) / u128::from(whole)) as u64
            }
            _ => total_ns,
        };
        let pending = self.pending.entry((event.tid, domain)).or_default();
        let mut children = Siblings::default();
        while let Some(deeper) = pending.pop_if(|siblings| siblings.depth > event.depth) {
            // Deeper events that began before this one had a parent that the recording lacks.
            if deeper.first_start >= event.start && deeper.forest.height < MAX_HEIGHT {
                children.absorb(deeper);
            } else {
                self.done.merge(deeper.forest);
            }
        }
        let own_ns = total_ns.saturating_sub(children.total_ns);
        let running_ns = all_running_ns.saturating_sub(children.running_ns).min(own_ns);
        let height = children.forest.height + 1;
        let node = Node { total_ns, running_ns, waiting_ns: own_ns - running_ns, children: children.forest };
        let forest = Forest { roots: [(name, node)].into(), height };
        let new =
            Siblings { depth: event.depth, first_start: event.start, total_ns, running_ns: all_running_ns, forest };
        match pending.last_mut().filter(|siblings| siblings.depth == event.depth) {
            Some(siblings) => siblings.absorb(new),
            None => pending.push(new),
        }
    }

    pub fn finish(mut self) -> Forest {
        for siblings in self.pending.into_values().flatten() {
            self.done.merge(siblings.forest);
        }
        self.done
    }
}
