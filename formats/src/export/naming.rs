//! The names, categories and rows that trace viewers show, shared so that the exporters agree.

use std::borrow::Cow;

use serde_json::Value as Json;

use crate::model::{Event, Kind, Label, Row};

/// The category of the default NVTX domain. It is not null, so that `category != 'forkline'` finds these events too.
pub(super) const DEFAULT_DOMAIN: &str = "nvtx";

pub(super) fn name(label: &Label) -> &str {
    label.kind.info().fixed_name.unwrap_or(&label.name)
}

/// The category of the label's kind, or else its NVTX domain.
pub(super) fn category(label: &Label) -> Cow<'_, str> {
    let is_taken = |domain| Kind::ALL.iter().any(|kind| kind.info().category == Some(domain));
    match (label.kind.info().category, label.domain.as_str()) {
        (Some(category), _) => category.into(),
        (None, "") => DEFAULT_DOMAIN.into(),
        // A domain must not pass for the category of another kind.
        (None, domain) if is_taken(domain) => format!("{DEFAULT_DOMAIN}:{domain}").into(),
        (None, domain) => domain.into(),
    }
}

/// The row beside its thread that a label's events go to, or `None` if they go to the thread's own.
pub(super) fn row_beside_thread(label: &Label) -> Option<Cow<'_, str>> {
    match (label.kind.info().row, label.gl_context()) {
        (Row::PerGlContext(row), Some(context @ 2..)) => Some(format!("{row}, context {context}").into()),
        (Row::PerGlContext(row) | Row::BesideThread(row), _) => Some(row.into()),
        _ => (!label.domain.is_empty()).then(|| label.domain.as_str().into()),
    }
}

/// The name of the series that a counter's samples belong to.
pub(crate) fn counter(label: &Label) -> String {
    match (label.kind.info().fixed_name, label.domain.as_str()) {
        (Some(name), _) => name.to_owned(),
        (None, "") => label.name.clone(),
        (None, domain) => format!("{domain}:{}", label.name),
    }
}

/// Each number in a structured sample has a series of its own, named by its path from the counter's name.
pub(crate) fn field_samples(event: &Event, counter: impl FnOnce() -> String) -> impl Iterator<Item = (String, f64)> {
    let fields = event.fields.as_deref().and_then(|fields| serde_json::from_str(fields).ok());
    let mut pending = Vec::from_iter(fields.map(|fields| (counter(), fields)));
    std::iter::from_fn(move || {
        loop {
            let (path, json) = pending.pop()?;
            match json {
                Json::Object(all) => pending.extend(all.into_iter().map(|(key, it)| (format!("{path}.{key}"), it))),
                Json::Array(all) => pending.extend((0..).zip(all).map(|(at, it)| (format!("{path}[{at}]"), it))),
                Json::Number(number) => return Some((path, number.as_f64()?)),
                _ => {}
            }
        }
    })
}
