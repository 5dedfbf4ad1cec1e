//! What the page is told of an event and of its label.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::family::Family;
use super::json::{display_text, to_script_json};
use crate::model::{Event, Kind, Label, Process, ProcessId, ThreadState, Value, text};

const SHORT_NAME_CHARS: usize = 80;

/// An object with the shape of each kind, by the name that a [`PageLabel`] has for the kind.
pub(super) fn shapes() -> String {
    to_script_json(&BTreeMap::from_iter(Kind::ALL.iter().map(|kind| (kind.info().label, kind.shape()))))
}

/// A label as the page's scripts get it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct PageLabel {
    kind: &'static str,
    name: String,
    /// The name of its row beside the thread's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<&'static str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    domain: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

impl PageLabel {
    pub fn of(process: &Process, label: &Label, family: Family) -> Rc<Self> {
        let info = label.kind.info();
        let (domain, name) = match info.fixed_name {
            Some(name) => (info.category.unwrap_or_default(), name),
            None => (&*label.domain, &*label.name),
        };
        let category = (label.category != 0).then(|| {
            process
                .category_name(&label.domain, label.category)
                .map_or_else(|| label.category.to_string(), display_text)
        });
        let row = if let Family::Beside(row) | Family::Sampled(row) = family { Some(row) } else { None };
        let (name, domain, color) = (display_text(name), display_text(domain), info.color.or(label.color));
        let color = if label.kind == Kind::ThreadState { Some(state_color(&label.name)) } else { color };
        Rc::new(Self { kind: info.label, name, row, domain, category, color })
    }

    pub fn with_short_name(&self) -> Rc<Self> {
        Rc::new(Self { name: text::shorten(&self.name, SHORT_NAME_CHARS).into_owned(), ..self.clone() })
    }
}

/// RGB. A thread that sleeps or is stopped is grey, so that the other states stand out.
fn state_color(name: &str) -> u32 {
    let colors = [
        (ThreadState::OnCpu, 0x44bb44),
        (ThreadState::Queued, 0xffaa22),
        (ThreadState::GilWait, 0xbb44ff),
        (ThreadState::Uninterruptible, 0xff4444),
    ];
    colors.into_iter().find(|(state, _)| state.name() == name).map_or(0x888888, |(_, color)| color)
}

/// An event that may go on the page.
pub(super) struct PageEvent {
    pub label: Rc<PageLabel>,
    pub process: ProcessId,
    /// The event, with its fields cut to the length that the page shows.
    pub event: Event,
}

impl PageEvent {
    pub fn new(label: Rc<PageLabel>, process: ProcessId, event: &Event) -> Self {
        let fields = event.fields.as_deref().map(|fields| display_text(fields).into());
        Self { label, process, event: Event { fields, ..event.clone() } }
    }

    /// `[label, process, tid, start, duration, depth, correlation, work]`, less those of the last two that it lacks,
    /// and then an object if there is more to tell.
    pub fn element(&self, label: u32, work: Option<u32>) -> Vec<Json> {
        let event = &self.event;
        let place = [label.into(), self.process.0.into(), event.tid.into(), event.start, event.duration()];
        let correlation = Some(event.detail.correlation()).filter(|&id| id != 0 || work.is_some());
        let rest = [Some(event.depth), correlation, work].into_iter().flatten().map(u64::from);
        // A value is given as text, since JavaScript's numbers cannot hold every 64-bit integer.
        let number = |value: Value| match value.to_json() {
            Json::Null => value.as_f64().to_string(),
            finite => finite.to_string(),
        };
        let end_tid = event.range.map(|(_, tid)| tid).filter(|&tid| tid != 0 && tid != event.tid);
        let more = [
            ("payload", event.value.map(|value| number(value).into())),
            ("fields", event.fields.as_deref().map(Json::from)),
            ("endedBy", end_tid.map(Json::from)),
            ("unfinished", event.unfinished.then_some(true.into())),
        ];
        let more: Map<_, _> = more.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let more = (!more.is_empty()).then_some(Json::Object(more));
        place.into_iter().chain(rest).map(Json::from).chain(more).collect()
    }
}
