//! Samples of CPU, memory and NVTX counters. Where there are too many, each stretch of time keeps its peak.

use rustc_hash::FxHashMap;

use super::bins::Bins;
use super::json::{Records, display_text};
use crate::export::naming;
use crate::model::{Event, Kind, Label, ProcessId, Row, Time, text};

const SERIES_BYTES: usize = 600_000;
const SAMPLE_BYTES: usize = 1_500_000;
pub(super) const BYTES: usize = SERIES_BYTES + SAMPLE_BYTES;
/// Several samples for each series that fits.
const MAX_SAMPLES: usize = 75_000;

pub(super) struct Counters {
    series: Records,
    numbers: FxHashMap<(ProcessId, Kind, String), u32>,
    samples: Bins<(Time, f64)>,
    /// Samples whose series found no room.
    left_out: u64,
}

impl Counters {
    pub fn new() -> Self {
        let samples = Bins::new(1, MAX_SAMPLES, |a: (Time, f64), b| (a.0.min(b.0), a.1.max(b.1)));
        Self {
            series: Records::new(&["process", "kind", "name"], SERIES_BYTES),
            numbers: FxHashMap::default(),
            samples,
            left_out: 0,
        }
    }

    /// `series` remembers the label's series from one call to the next.
    pub fn add(&mut self, process: ProcessId, label: &Label, series: &mut Option<u32>, event: &Event) {
        if let Some(value) = event.value {
            *series = series.or_else(|| self.series(process, label.kind, &naming::counter(label)));
            self.sample(*series, event.start, value.as_f64());
        }
        for (path, value) in naming::field_samples(event, || display_text(&naming::counter(label))) {
            let series = self.series(process, label.kind, &path);
            self.sample(series, event.start, value);
        }
    }

    fn series(&mut self, process: ProcessId, kind: Kind, name: &str) -> Option<u32> {
        let key = (process, kind, display_text(name));
        if let Some(&known) = self.numbers.get(&key) {
            return Some(known);
        }
        let number = self.series.push(&match kind.info().row {
            Row::Usage => (process, kind.info().label, ""),
            _ => (process, "counter", &*key.2),
        })?;
        self.numbers.insert(key, number);
        Some(number)
    }

    fn sample(&mut self, series: Option<u32>, time: Time, value: f64) {
        match series {
            Some(series) if value.is_finite() => self.samples.add(series, time, (time, value)),
            Some(_) => {}
            None => self.left_out += 1,
        }
    }

    /// An object with `series` and `samples`.
    pub fn finish(mut self, omissions: &mut Vec<String>) -> String {
        let samples =
            self.samples.json_within(&["series", "start", "value"], SAMPLE_BYTES, |series, _, (time, value)| {
                (series, time, value)
            });
        if self.samples.has_merged && self.samples.width() > 1 {
            omissions.push(format!("Counters show their peak in each {}.", text::duration(self.samples.width())));
        }
        if self.left_out > 0 {
            omissions.push(format!("It leaves out some counters, with {}.", text::counted(self.left_out, "sample")));
        }
        format!(r#"{{"series":{},"samples":{samples}}}"#, self.series.finish())
    }
}
