//! Merges samples into frames, each from the first sample that has its function to the first that does not.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::output::Output;
use crate::model::{Event, Kind, Language, Measure, SampleSpan, StackId, StackTable, Time, Value};

/// A running thread loses its CPU for moments, and spends others in the kernel. A gap of up to this length between its
/// CPU samples does not end its native frames.
const MAX_CPU_GAP: Time = 10_000_000;
/// With more threads and frames open than this, all are ended, which bounds the memory that a forged file can take.
const MAX_OPEN: usize = 1 << 20;

/// Python frames come from wall samples, and native frames from CPU samples.
pub(super) struct FrameMerger {
    language: Language,
    functions: IndexSet<String, FxBuildHasher>,
    /// For each frame in the table, its index in `functions` if it is in this language.
    function_of: Vec<Option<usize>>,
    threads: BTreeMap<u32, OpenStack>,
    open_frames: usize,
}

struct OpenStack {
    tid: u32,
    /// That of the last sample.
    stack: StackId,
    /// Outermost first.
    frames: Vec<OpenFrame>,
    /// The end of the last sample.
    end: Time,
    /// The last start or end of a frame.
    last_edge: Time,
    running_ns: u64,
    is_cut: bool,
}

struct OpenFrame {
    function: usize,
    start: Time,
    /// What its thread's `running_ns` was at its start.
    running_before: u64,
}

impl OpenStack {
    fn new(tid: u32) -> Self {
        Self { tid, stack: StackId::EMPTY, frames: Vec::new(), end: 0, last_edge: 0, running_ns: 0, is_cut: false }
    }

    /// Each start and end has a nanosecond of its own, so that times alone settle the nesting.
    fn next_edge(&mut self, time: Time) -> Time {
        self.last_edge = self.last_edge.max(time) + 1;
        self.last_edge
    }
}

impl FrameMerger {
    pub fn new(language: Language) -> Self {
        Self {
            language,
            functions: IndexSet::default(),
            function_of: Vec::new(),
            threads: BTreeMap::new(),
            open_frames: 0,
        }
    }

    pub fn add<E>(&mut self, table: &StackTable, span: &SampleSpan, output: &mut Output<E>) -> Result<(), E> {
        let (max_gap, running_ns) = match span.measure {
            Measure::Cpu(ns) => (MAX_CPU_GAP, ns),
            Measure::Wall(state) if state.is_running() => (0, span.end - span.start),
            Measure::Wall(_) | Measure::End => (0, 0),
        };
        let mut thread = self.threads.remove(&span.tid).unwrap_or_else(|| OpenStack::new(span.tid));
        if span.start > thread.end + max_gap {
            self.end_frames(&mut thread, 0, output)?;
        }
        if span.stack != thread.stack || thread.frames.is_empty() {
            let functions = self.functions_in(table, span.stack);
            let kept = thread.frames.iter().zip(&functions).take_while(|(open, new)| open.function == **new).count();
            self.end_frames(&mut thread, kept, output)?;
            for &function in &functions[kept..] {
                let start = thread.next_edge(span.start);
                thread.frames.push(OpenFrame { function, start, running_before: thread.running_ns });
                self.open_frames += 1;
            }
        }
        (thread.stack, thread.end, thread.is_cut) = (span.stack, thread.end.max(span.end), span.is_cut);
        thread.running_ns = thread.running_ns.saturating_add(running_ns);
        if span.is_last {
            return self.end_frames(&mut thread, 0, output);
        }
        self.threads.insert(span.tid, thread);
        if self.open_frames + self.threads.len() > MAX_OPEN { self.end_all(output) } else { Ok(()) }
    }

    pub fn end_all<E>(&mut self, output: &mut Output<E>) -> Result<(), E> {
        for mut thread in std::mem::take(&mut self.threads).into_values() {
            self.end_frames(&mut thread, 0, output)?;
        }
        Ok(())
    }

    /// Outermost first.
    fn functions_in(&mut self, table: &StackTable, stack: StackId) -> Vec<usize> {
        for frame in table.frames_from(self.function_of.len()) {
            let function = (frame.language == self.language).then(|| self.functions.insert_full(frame.name()).0);
            self.function_of.push(function);
        }
        let mut functions = Vec::from_iter(table.walk(stack).filter_map(|frame| self.function_of[frame.0 as usize]));
        functions.reverse();
        functions
    }

    /// Ends all but the `kept` outermost frames where the thread's last sample ended.
    fn end_frames<E>(&mut self, thread: &mut OpenStack, kept: usize, output: &mut Output<E>) -> Result<(), E> {
        let kind = if self.language == Language::Python { Kind::PythonFrame } else { Kind::NativeFrame };
        for (height, OpenFrame { function, start, running_before }) in
            thread.frames.split_off(kept).into_iter().enumerate().rev()
        {
            self.open_frames -= 1;
            let end = thread.next_edge(thread.end);
            let value = Some(Value::U64((thread.running_ns - running_before).min(end - start)));
            let (tid, depth, unfinished) = (thread.tid, (kept + height) as u32, thread.is_cut);
            let event = Event { tid, start, end, depth, unfinished, value, ..Event::default() };
            output.add(kind, function, &self.functions[function], event)?;
        }
        Ok(())
    }
}
