//! What the page is told of an event and of its label.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value as Json;

use super::family::Family;
use super::json::{display_text, to_script_json};
use crate::model::{Event, Kind, Label, Process, ProcessId, Value, text};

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
        let row = if let Family::Beside(row) = family { Some(row) } else { None };
        let (name, domain, color) = (display_text(name), display_text(domain), info.color.or(label.color));
        Rc::new(Self { kind: info.label, name, row, domain, category, color })
    }

    pub fn with_short_name(&self) -> Rc<Self> {
        Rc::new(Self { name: text::shorten(&self.name, SHORT_NAME_CHARS).into_owned(), ..self.clone() })
    }
}

/// An event that may go on the page.
pub(super) struct PageEvent {
    pub label: Rc<PageLabel>,
    pub process: ProcessId,
    /// The event, with its fields cut to the length that the page shows.
    pub event: Event,
}

impl PageEvent {
    pub const FIELDS: &[&str] = &[
        "label",
        "process",
        "tid",
        "start",
        "duration",
        "depth",
        "correlation",
        "work",
        "value",
        "fields",
        "endedBy",
        "isUnfinished",
    ];

    pub fn new(label: Rc<PageLabel>, process: ProcessId, event: &Event) -> Self {
        let fields = event.fields.as_deref().map(|fields| display_text(fields).into());
        Self { label, process, event: Event { fields, ..event.clone() } }
    }

    /// The values of [`Self::FIELDS`], up to the last that it has.
    pub fn record(&self, label: u32, work: Option<u32>) -> Vec<Json> {
        let event = &self.event;
        // A value is given as text, since JavaScript's numbers cannot hold every 64-bit integer.
        let number = |value: Value| match value.to_json() {
            Json::Null => value.as_f64().to_string(),
            finite => finite.to_string(),
        };
        let place =
            [label.into(), self.process.0.into(), event.tid.into(), event.start, event.duration(), event.depth.into()];
        let mut values = Vec::from(place.map(Json::from));
        values.extend([
            Json::from(Some(event.detail.correlation()).filter(|&id| id != 0)),
            work.into(),
            event.value.map(number).into(),
            event.fields.as_deref().into(),
            event.range.map(|(_, tid)| tid).filter(|&tid| tid != 0 && tid != event.tid).into(),
            event.unfinished.then_some(true).into(),
        ]);
        while values.pop_if(|value| value.is_null()).is_some() {}
        values
    }
}
