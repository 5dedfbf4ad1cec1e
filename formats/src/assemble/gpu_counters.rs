//! Writes the readings of counters that belong to a GPU.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::labels::InternedLabel;
use super::open::OpenEvent;
use super::output::Output;
use crate::model::{Kind, Label, Time, Value};

/// One series: its kind, its device's label and its name.
type GpuSeries = (Kind, String, &'static str);

#[derive(Default)]
pub(super) struct GpuCounters(FxHashMap<GpuSeries, Rc<InternedLabel>>);

impl GpuCounters {
    pub fn write(&mut self, output: &mut Output, series: GpuSeries, time: Time, value: u64) {
        let label = self.0.entry(series).or_insert_with_key(|(kind, device, name)| {
            InternedLabel::new(Label { domain: device.clone(), ..Label::plain(*kind, (*name).to_owned()) })
        });
        let open = OpenEvent {
            label: label.clone(),
            tid: output.pid,
            start: time,
            depth: 0,
            extras: Value::U64(value).into(),
        };
        output.range(&open, time, None);
    }
}
