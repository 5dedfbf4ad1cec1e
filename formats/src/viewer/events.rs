//! What the page is told of an event and of its label.

use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::json::shown;
use super::kinds::{Family, Style};
use crate::export::naming::{OWN_CATEGORY, STALL_NAME};
use crate::{Event, Kind, Label, Process, ProcessId, text};

const SHORT_NAME_CHARS: usize = 80;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Look {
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

impl Look {
    pub fn of(process: &Process, label: &Label, Style { family, kind, color }: Style) -> Rc<Self> {
        let (domain, name) = match label.kind {
            Kind::Stall => (OWN_CATEGORY, STALL_NAME),
            _ => (&*label.domain, &*label.name),
        };
        let category = (label.category != 0).then(|| {
            process.category_name(&label.domain, label.category).map_or_else(|| label.category.to_string(), shown)
        });
        let row = if let Family::Beside(row) = family { Some(row) } else { None };
        Rc::new(Self { kind, name: shown(name), row, domain: shown(domain), category, color: color.or(label.color) })
    }

    pub fn with_short_name(&self) -> Rc<Self> {
        Rc::new(Self { name: text::shorten(&self.name, SHORT_NAME_CHARS).into_owned(), ..self.clone() })
    }
}

pub(super) struct Kept {
    pub look: Rc<Look>,
    pub process: ProcessId,
    /// Its fields are cut to the length that the page shows.
    pub event: Event,
}

impl Kept {
    pub fn new(look: Rc<Look>, process: ProcessId, event: &Event) -> Self {
        let fields = event.fields.as_deref().map(|fields| shown(fields).into());
        Self { look, process, event: Event { fields, ..event.clone() } }
    }

    /// `[label, process, tid, start, duration, depth, correlation, work]`, less those of the last two that it lacks,
    /// and then an object if there is more to tell.
    pub fn element(&self, label: u32, work: Option<u32>) -> Vec<Json> {
        let event = &self.event;
        let place = [label.into(), self.process.0.into(), event.tid.into(), event.start, event.duration()];
        let correlation = (event.correlation != 0 || work.is_some()).then_some(event.correlation);
        let rest = [Some(event.depth), correlation, work].into_iter().flatten().map(u64::from);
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
        place.into_iter().chain(rest).map(Json::from).chain(more).collect()
    }
}
