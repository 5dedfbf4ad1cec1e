//! Joins the sources, none of which the recorder knows by name, to the process table, the timelines and the stacks.

use std::collections::VecDeque;

use forkline_formats::model::Sample;
use forkline_formats::{Change, Kind, Process, ProcessId, Time, Tree, Value};
use forkline_tracer::{Dying, Snapshot};

use super::processes::ProcessTable;
use super::stacks::Stacks;
use super::timelines::Timelines;
use super::writer::Writer;
use crate::sources::{Sink, Source};

pub struct SourceList {
    sources: Vec<Box<dyn Source>>,
    is_sampling: bool,
    pub stacks: Stacks,
    ended: Ended,
}

/// The processes that have left the table, and of which a source may have more to say.
#[derive(Default)]
struct Ended {
    tree: Tree,
    order: VecDeque<ProcessId>,
    changes: Vec<(ProcessId, Change)>,
}

impl SourceList {
    pub fn new(sources: Vec<Box<dyn Source>>, shift: i64) -> Self {
        Self { sources, is_sampling: false, stacks: Stacks::new(shift), ended: Ended::default() }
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

    pub fn start_recording(&mut self, shift: i64) {
        self.stacks = Stacks::new(shift);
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

    pub fn notify_caught_up(&mut self) {
        for source in &mut self.sources {
            source.on_caught_up();
        }
    }

    /// The first source that wants the dying thread has it. If none does, it goes on.
    pub fn offer_dying(&mut self, id: ProcessId, dying: Dying) {
        let mut dying = Some(dying);
        for source in &mut self.sources {
            source.on_dying(id, &mut dying);
        }
    }

    pub fn remove(&mut self, id: ProcessId, exit: Option<Time>, table: &mut ProcessTable, timelines: &mut Timelines) {
        self.for_each(table, timelines, |source, sink| source.on_end(id, exit, sink));
    }

    pub fn poll(&mut self, table: &mut ProcessTable, timelines: &mut Timelines) {
        self.for_each(table, timelines, |source, sink| source.poll(sink));
    }

    pub fn poll_stacks(&mut self, until: Time, table: &mut ProcessTable, timelines: &mut Timelines) {
        self.for_each(table, timelines, |source, sink| source.poll_stacks(until, sink));
    }

    pub fn take_last_look(&mut self, table: &mut ProcessTable, timelines: &mut Timelines) {
        self.for_each(table, timelines, |source, sink| source.take_last_look(sink));
    }

    pub fn settle(&mut self, table: &mut ProcessTable, timelines: &mut Timelines) {
        self.for_each(table, timelines, |source, sink| source.settle(sink));
    }

    fn for_each(
        &mut self,
        table: &mut ProcessTable,
        timelines: &mut Timelines,
        call: impl Fn(&mut dyn Source, &mut dyn Sink),
    ) {
        let mut sink = RecorderSink { table, timelines, stacks: &mut self.stacks, ended: &mut self.ended };
        for source in &mut self.sources {
            call(&mut **source, &mut sink);
        }
    }

    /// Keeps a process that has left the table until [`Self::retire`].
    pub fn keep_ended(&mut self, process: Box<Process>) {
        self.ended.order.push_back(process.id);
        self.ended.tree.insert(process);
    }

    /// Those that are kept, for the start of a segment that may have their last samples.
    pub fn restate_ended(&self) -> impl Iterator<Item = Process> {
        self.ended.tree.iter().map(|process| Process { threads: Vec::new(), ..process.clone() })
    }

    /// Gives the writer the ended processes that no source has more of, or else `all` of them.
    pub fn retire(&mut self, all: bool, writer: &mut Writer) {
        for (id, change) in self.ended.changes.drain(..) {
            writer.note_change(id, change);
        }
        while let Some(&id) = self.ended.order.front()
            && (all || !self.sources.iter().any(|source| source.has_more_of(id)))
        {
            self.ended.order.pop_front();
            self.stacks.remove(id, writer);
            if let Some(process) = self.ended.tree.remove(id) {
                writer.retire(&process);
            }
        }
    }
}

struct RecorderSink<'a> {
    table: &'a mut ProcessTable,
    timelines: &'a mut Timelines,
    stacks: &'a mut Stacks,
    ended: &'a mut Ended,
}

impl Sink for RecorderSink<'_> {
    fn process(&self, id: ProcessId) -> Option<&Process> {
        self.table.tree().get(id).or_else(|| self.ended.tree.get(id))
    }

    fn change(&mut self, id: ProcessId, change: Change) {
        if self.table.get(id).is_some() {
            self.table.change(id, change);
        } else if self.ended.tree.get(id).is_some() {
            self.ended.changes.push((id, change.clone()));
            self.ended.tree.apply(id, change);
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

    fn gpu_metric(&mut self, id: ProcessId, device: String, name: &'static str, time: Time, value: u64) {
        if let Some(process) = self.table.get(id) {
            self.timelines.get_or_create(process).sample_gpu_metric(device, name, time, value);
        }
    }

    fn sample(&mut self, id: ProcessId, sample: &Sample) {
        if let Some(process) = self.table.tree().get(id).or_else(|| self.ended.tree.get(id)) {
            self.stacks.add(process, sample);
        }
    }
}
