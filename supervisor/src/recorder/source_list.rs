//! Joins the sources, none of which the recorder knows by name, to the process table and the timelines.

use forkline_formats::{Change, Kind, Process, ProcessId, Time, Value};
use forkline_tracer::Snapshot;

use super::processes::ProcessTable;
use super::timelines::Timelines;
use crate::sources::{Sink, Source};

pub struct SourceList {
    sources: Vec<Box<dyn Source>>,
    is_sampling: bool,
}

impl SourceList {
    pub fn new(sources: Vec<Box<dyn Source>>) -> Self {
        Self { sources, is_sampling: false }
    }

    pub fn is_sampling(&self) -> bool {
        self.is_sampling
    }

    pub fn set_sampling(&mut self, is_on: bool) {
        self.is_sampling = is_on;
        for source in &mut self.sources {
            source.on_window(is_on);
        }
    }

    pub fn start_recording(&mut self) {
        for source in &mut self.sources {
            source.on_recording_start();
        }
    }

    /// Passes on births and execs, but not of a process whose pid means nothing here.
    pub fn notify(&mut self, id: ProcessId, change: &Change, table: &ProcessTable) {
        let Some(pid) = table.visible_pid(id) else { return };
        for source in &mut self.sources {
            match change {
                Change::Born(birth) => source.on_birth(id, pid, birth),
                Change::Exec(image) => source.on_exec(id, pid, image.time),
                _ => {}
            }
        }
    }

    pub fn remove(&mut self, id: ProcessId, exit: Option<Time>, table: &mut ProcessTable, timelines: &mut Timelines) {
        for source in &mut self.sources {
            source.on_end(id, exit, &mut RecorderSink { table, timelines });
        }
    }

    pub fn poll(&mut self, table: &mut ProcessTable, timelines: &mut Timelines) {
        for source in &mut self.sources {
            source.poll(&mut RecorderSink { table, timelines });
        }
    }

    pub fn poll_stacks(&mut self, until: Time, table: &mut ProcessTable, timelines: &mut Timelines) {
        for source in &mut self.sources {
            source.poll_stacks(until, &mut RecorderSink { table, timelines });
        }
    }
}

struct RecorderSink<'a> {
    table: &'a mut ProcessTable,
    timelines: &'a mut Timelines,
}

impl Sink for RecorderSink<'_> {
    fn process(&self, id: ProcessId) -> Option<&Process> {
        self.table.tree().get(id)
    }

    fn change(&mut self, id: ProcessId, change: Change) {
        if self.table.get(id).is_some() {
            self.table.change(id, change);
        }
    }

    fn snapshot(&mut self, id: ProcessId, time: Time, snapshot: &Snapshot) {
        self.table.note_snapshot_if_current(id, time, snapshot);
    }

    fn counter(&mut self, id: ProcessId, kind: Kind, time: Time, value: Value) {
        if let Some(process) = self.table.get(id) {
            self.timelines.get_or_create(process).sample_counter(kind, time, value);
        }
    }
}
