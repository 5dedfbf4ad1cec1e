//! The mean and the peak of each process's GPU memory, and of each device's readings.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::{Batch, Kind, Process, ProcessId, Time};

pub(super) const REPORT: Report = Report {
    name: "gpu_usage_sum",
    title: "GPU memory of each process, and readings of each GPU",
    tab: "GPU usage",
    if_empty: "Record with --cuda-memory-usage or --gpu-metrics-devices all.",
    details: &[],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &["Mean", "Peak", "Name", "Device", "PID", "Process"];

#[derive(Default)]
struct Series {
    /// The latest reading, which holds until the next.
    last: Option<(Time, u64)>,
    ns: u64,
    area: f64,
    peak: u64,
}

impl Series {
    fn hold_until(&mut self, time: Time, window: &RangeInclusive<Time>) {
        let Some((since, value)) = self.last else { return };
        let Some(ns) = time.min(*window.end()).checked_sub(since.max(*window.start())) else { return };
        self.ns = self.ns.saturating_add(ns);
        self.area += ns as f64 * value as f64;
        self.peak = self.peak.max(value);
    }
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let (window, mut all) = (query.selection.window(), BTreeMap::<(Option<ProcessId>, String, String), Series>::new());
    let may_have_any = |process: &&Process| process.cuda.is_some() || recording.session_of(process).has_gpu_counters;
    for process in query.selection.processes(recording).filter(may_have_any) {
        let (mut own, mut batch) = (BTreeMap::new(), Batch::default());
        for kind in [Kind::GpuMemory, Kind::GpuMetric] {
            for number in 0..recording.chunk_times(process).count() {
                if !recording.read_chunk(process, number, kind, &mut batch)? {
                    continue;
                }
                for event in batch.events.iter().filter(|event| batch.label(event).kind == kind) {
                    let label = batch.label(event);
                    let key =
                        ((kind == Kind::GpuMemory).then_some(process.id), label.domain.clone(), label.name.clone());
                    let series = own.entry(key).or_insert_with_key(|key| all.remove(key).unwrap_or_default());
                    series.hold_until(event.start, &window);
                    series.last = event.value.map(|value| (event.start, value.as_f64() as u64));
                }
            }
        }
        for (key, mut series) in own {
            series.hold_until(recording.end_of(process), &window);
            all.insert(key, Series { last: None, ..series });
        }
    }
    let row = |((id, device, name), series): ((Option<ProcessId>, String, String), Series)| {
        let cell = if name.ends_with("(bytes)") { Cell::Bytes } else { Cell::Count };
        let process = id.and_then(|id| recording.tree().get(id));
        let cells = vec![
            cell((series.area / series.ns.max(1) as f64).round() as u64),
            cell(series.peak),
            Cell::Text(name),
            Cell::Text(device),
            process.map_or(Cell::Unknown, |process| Cell::Id(process.pid())),
            Cell::Text(process.map(|process| recording.label_of(process)).unwrap_or_default()),
        ];
        Row { process: id, ..cells.into() }
    };
    Ok(all.into_iter().filter(|(_, series)| series.ns > 0).map(row).collect())
}
