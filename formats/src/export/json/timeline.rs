//! A process's events, apart from CUDA's, as trace events.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json, json};

use super::trace::{Trace, members};
use crate::export::naming;
use crate::model::{Batch, Event, Label, Process, Shape, Value};

pub(super) struct Timeline<'a> {
    process: &'a Process,
    /// The threads invented as rows beside real ones, by the real thread's id and the row's name.
    rows: FxHashMap<(u32, String), u64>,
}

/// What all events of a label share.
struct Shared {
    /// Encoded members of the trace event.
    members: String,
    args: Map<String, Json>,
    /// The last thread seen, and the row that its events go to.
    row: Option<(u32, u64)>,
}

impl<'a> Timeline<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self { process, rows: FxHashMap::default() }
    }

    pub fn write(&mut self, trace: &mut Trace<impl Write>, batch: &Batch) -> io::Result<()> {
        let mut all_shared: Vec<_> = batch.labels.iter().map(|label| shared(self.process, label)).collect();
        for event in &batch.events {
            let (label, shared) = (batch.label(event), &mut all_shared[event.label as usize]);
            let (args, tid) = (args(&shared.args, event), event.tid.into());
            match label.kind.shape() {
                Shape::Range | Shape::Sample => {
                    let row = self.row(trace, event.tid, label, shared)?;
                    trace.event("X", row, event.start, Some(event.duration()), &shared.members, args.as_ref())?;
                }
                Shape::AsyncRange => {
                    let members = format!(r#"{},"id2":{{"local":"{:#x}"}}"#, shared.members, trace.new_id());
                    trace.event("b", tid, event.start, None, &members, args.as_ref())?;
                    trace.event("e", tid, event.end, None, &members, None)?;
                }
                Shape::Instant => trace.event("i", tid, event.start, None, &shared.members, args.as_ref())?,
                Shape::Counter => {
                    if let Some(value) = event.value.map(Value::as_f64).filter(|value| value.is_finite()) {
                        trace.event("C", tid, event.start, None, &shared.members, Some(&json!({ "value": value })))?;
                    }
                    for (path, value) in naming::field_samples(event, || naming::counter(label)) {
                        let members = members(&path, &naming::category(label));
                        trace.event("C", tid, event.start, None, &members, Some(&json!({ "value": value })))?;
                    }
                }
                Shape::GpuCall | Shape::GpuOperation | Shape::GpuWait | Shape::Metadata => {}
            }
        }
        Ok(())
    }

    /// The real or invented thread that the label's events from the thread `tid` go to.
    fn row(&mut self, trace: &mut Trace<impl Write>, tid: u32, label: &Label, shared: &mut Shared) -> io::Result<u64> {
        let Some(name) = naming::row_beside_thread(label) else { return Ok(tid.into()) };
        if let Some((last_tid, row)) = shared.row
            && last_tid == tid
        {
            return Ok(row);
        }
        let key = (tid, name.into_owned());
        let row = match self.rows.get(&key) {
            Some(&row) => row,
            None => trace.invent_beside(self.process, tid, &key.1)?,
        };
        self.rows.insert(key, row);
        shared.row = Some((tid, row));
        Ok(row)
    }
}

fn shared(process: &Process, label: &Label) -> Shared {
    let category = naming::category(label);
    let members = match label.kind.shape() {
        Shape::Counter => members(&naming::counter(label), &category),
        Shape::Instant => members(naming::name(label), &category) + r#","s":"t""#,
        _ => members(naming::name(label), &category),
    };
    let args = [
        (label.category != 0).then(|| ("category", json!(label.category))),
        process.category_name(&label.domain, label.category).map(|name| ("category_name", json!(name))),
        label.color.map(|argb| ("color", json!(format!("#{argb:08x}")))),
    ];
    Shared {
        members,
        args: args.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect(),
        row: None,
    }
}

fn args(shared: &Map<String, Json>, event: &Event) -> Option<Json> {
    let own = [
        event.value.map(|value| ("value", value.to_json())),
        event.fields.as_deref().and_then(|fields| serde_json::from_str(fields).ok()).map(|fields| ("fields", fields)),
        event.unfinished.then_some(("unfinished", json!(true))),
    ];
    let mut args = shared.clone();
    args.extend(own.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)));
    (!args.is_empty()).then_some(Json::Object(args))
}
