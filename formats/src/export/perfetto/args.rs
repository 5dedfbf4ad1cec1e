//! What Perfetto lists as a slice's arguments.

use serde_json::Value as Json;

use super::proto::{DebugAnnotation, Scalar};
use crate::model::{Event, Label, Process, Value};

pub(super) fn arg(name: &str, value: Scalar) -> DebugAnnotation {
    DebugAnnotation { name: name.to_owned(), value: Some(value), ..DebugAnnotation::default() }
}

pub(super) fn text(name: &str, value: impl Into<String>) -> DebugAnnotation {
    arg(name, Scalar::Text(value.into()))
}

pub(super) fn count(name: &str, value: impl Into<u64>) -> DebugAnnotation {
    arg(name, Scalar::Uint(value.into()))
}

pub(super) fn of_label(process: &Process, label: &Label) -> Vec<DebugAnnotation> {
    let category = (label.category != 0).then(|| count("category", label.category));
    let category_name = process.category_name(&label.domain, label.category).map(|name| text("category_name", name));
    let color = label.color.map(|argb| text("color", format!("#{argb:08x}")));
    [category, category_name, color].into_iter().flatten().collect()
}

pub(super) fn of_event(event: &Event) -> Vec<DebugAnnotation> {
    let mut args = Vec::new();
    if let Some((_, end_tid)) = event.range {
        // A start/end range is on a track of the process, which does not say which thread began it.
        args.push(count("start_tid", event.tid));
        if end_tid != 0 {
            args.push(count("end_tid", end_tid));
        }
    }
    args.extend(event.value.map(|value| arg("value", scalar(value))));
    args.extend(fields(event).and_then(|fields| from_json("fields".to_owned(), fields)));
    if event.unfinished {
        args.push(arg("unfinished", Scalar::Bool(true)));
    }
    args
}

fn fields(event: &Event) -> Option<Json> {
    serde_json::from_str(event.fields.as_deref()?).ok()
}

fn scalar(value: Value) -> Scalar {
    match value {
        Value::U64(number) => Scalar::Uint(number),
        Value::U32(number) => Scalar::Uint(number.into()),
        Value::I64(number) => Scalar::Int(number),
        Value::I32(number) => Scalar::Int(number.into()),
        Value::F64(_) | Value::F32(_) => Scalar::Double(value.as_f64()),
    }
}

/// Returns `None` for what holds no value at all. The parser has bounded the nesting.
fn from_json(name: String, json: Json) -> Option<DebugAnnotation> {
    let mut arg = DebugAnnotation { name, ..DebugAnnotation::default() };
    match json {
        // JSON has no NaN or infinity. Leaving one out would shift the rest of an array.
        Json::Null => arg.value = Some(Scalar::Text("null".to_owned())),
        Json::Bool(value) => arg.value = Some(Scalar::Bool(value)),
        Json::String(value) => arg.value = Some(Scalar::Text(value)),
        Json::Number(number) => {
            let integer = number.as_i64().map(Scalar::Int).or(number.as_u64().map(Scalar::Uint));
            arg.value = integer.or(number.as_f64().map(Scalar::Double));
        }
        Json::Array(elements) => {
            arg.array_values = elements.into_iter().filter_map(|element| from_json(String::new(), element)).collect();
        }
        Json::Object(members) => {
            arg.dict_entries = members.into_iter().filter_map(|(name, member)| from_json(name, member)).collect();
        }
    }
    (arg.value.is_some() || !arg.array_values.is_empty() || !arg.dict_entries.is_empty()).then_some(arg)
}
