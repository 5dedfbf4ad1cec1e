//! Merges samples of Python stacks into frames, each from the first sample that has it to the first that does not.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Assembler;
use super::labels::Interned;
use super::open::Open;
use super::output::Output;
use crate::python::ThreadStack;
use crate::{Kind, Label, Time, Value};

/// A table past this size starts afresh: a program may generate functions without end.
const MAX_LABELS: usize = 8192;

#[derive(Default)]
pub(super) struct Frames {
    threads: BTreeMap<u32, Thread>,
    labels: FxHashMap<String, Rc<Interned>>,
}

#[derive(Default)]
struct Thread {
    /// Outermost first, each with what `running_ns` was at its start.
    open: Vec<(Open, u64)>,
    last_time: Time,
    is_running: bool,
    running_ns: u64,
}

impl Thread {
    /// A sample's state holds until the next.
    fn advance(&mut self, time: Time) {
        let elapsed = time.saturating_sub(self.last_time);
        self.running_ns += if self.is_running { elapsed } else { 0 };
        self.last_time += elapsed;
    }

    /// Each start and end has a nanosecond of its own, so that times alone settle the nesting.
    fn next_time(&mut self) -> Time {
        self.advance(self.last_time + 1);
        self.last_time
    }

    fn close_down_to(&mut self, depth: usize, output: &mut Output) {
        for (mut open, running_before) in self.open.split_off(depth).into_iter().rev() {
            let end = self.next_time();
            open.attachments = Value::U64(self.running_ns - running_before).into();
            output.range(&open, end, None);
        }
    }
}

impl Frames {
    fn take(&mut self, time: Time, stack: &ThreadStack, output: &mut Output) {
        let thread = self.threads.entry(stack.tid).or_default();
        thread.advance(time);
        let is_same = |((open, _), name): &(&(Open, u64), &String)| open.label.label.name == **name;
        let kept = thread.open.iter().zip(&stack.frames).take_while(is_same).count();
        thread.close_down_to(kept, output);
        thread.is_running = stack.is_running;
        if self.labels.len() > MAX_LABELS {
            self.labels.clear();
        }
        for (name, depth) in stack.frames.iter().zip(0..).skip(kept) {
            let new = || Interned::single(Label::plain(Kind::PythonFrame, name.clone()));
            let label = self.labels.entry(name.clone()).or_insert_with(new).clone();
            let open = Open { label, tid: stack.tid, start: thread.next_time(), depth, attachments: <_>::default() };
            thread.open.push((open, thread.running_ns));
        }
    }

    /// Returns whether there were any such threads.
    pub fn end_threads(&mut self, time: Time, has_ended: impl Fn(u32) -> bool, output: &mut Output) -> bool {
        let before = self.threads.len();
        self.threads.retain(|&tid, thread| {
            let has_ended = has_ended(tid);
            if has_ended {
                thread.advance(time);
                thread.close_down_to(0, output);
            }
            !has_ended
        });
        self.threads.len() < before
    }

    pub fn has_open(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Each thread's outermost first, with their running time so far.
    pub fn list_open(&mut self) -> impl Iterator<Item = &Open> {
        self.threads.values_mut().flat_map(|thread| {
            let running_ns = thread.running_ns;
            thread.open.iter_mut().map(move |(open, running_before)| {
                open.attachments = Value::U64(running_ns - *running_before).into();
                &*open
            })
        })
    }
}

impl Assembler {
    /// `stacks` has every thread that is in Python at `time`.
    pub fn python_sample(&mut self, time: Time, stacks: &[ThreadStack]) {
        let present = rustc_hash::FxHashSet::from_iter(stacks.iter().map(|stack| stack.tid));
        self.dirty |= self.python.end_threads(time, |tid| !present.contains(&tid), &mut self.output);
        stacks.iter().for_each(|stack| self.python.take(time, stack, &mut self.output));
        self.dirty |= !stacks.is_empty();
    }

    pub fn end_python_thread(&mut self, tid: u32, time: Time) {
        self.dirty |= self.python.end_threads(time, |other| other == tid, &mut self.output);
    }
}
