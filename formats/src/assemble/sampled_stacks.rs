//! Merges samples of stacks into frames, each from the first sample that has it to the first that does not.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::labels::InternedLabel;
use super::open::{BoxedExtras, OpenEvent};
use super::output::Output;
use crate::model::{Kind, Label, ThreadStack, Time, Value};

/// A table past this size starts afresh: a program may generate functions without end.
const MAX_LABELS: usize = 8192;

#[derive(Default)]
pub(super) struct SampledStacks {
    /// By the kind of their frames and their tid, so that samplers of different languages keep out of each other's way.
    threads: BTreeMap<(Kind, u32), SampledThread>,
    labels: FxHashMap<(Kind, String), Rc<InternedLabel>>,
}

#[derive(Default)]
struct SampledThread {
    /// The open frames, outermost first, each with what `running_ns` was at its start.
    open: Vec<(OpenEvent, u64)>,
    last_time: Time,
    is_running: bool,
    running_ns: u64,
}

impl SampledThread {
    /// Counts the time up to `time` as running or not. A sample's state holds until the next sample.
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
            open.extras = Value::U64(self.running_ns - running_before).into();
            output.range(&open, end, None);
        }
    }
}

impl SampledStacks {
    /// Returns whether the sample began, extended or ended anything.
    pub fn add_sample(&mut self, kind: Kind, time: Time, stacks: &[ThreadStack], output: &mut Output) -> bool {
        let present = FxHashSet::from_iter(stacks.iter().map(|stack| stack.tid));
        let has_left = |its_kind, tid| its_kind == kind && !present.contains(&tid);
        let has_ended_any = self.end_threads(time, has_left, output);
        for stack in stacks {
            self.add_stack(kind, time, stack, output);
        }
        has_ended_any || !stacks.is_empty()
    }

    fn add_stack(&mut self, kind: Kind, time: Time, stack: &ThreadStack, output: &mut Output) {
        let thread = self.threads.entry((kind, stack.tid)).or_default();
        thread.advance(time);
        let is_same = |((open, _), name): &(&(OpenEvent, u64), &String)| open.label.label.name == **name;
        let kept = thread.open.iter().zip(&stack.frames).take_while(is_same).count();
        thread.close_down_to(kept, output);
        thread.is_running = stack.is_running;
        if self.labels.len() > MAX_LABELS {
            self.labels.clear();
        }
        for (name, depth) in stack.frames.iter().zip(0..).skip(kept) {
            let new = || InternedLabel::new(Label::plain(kind, name.clone()));
            let label = self.labels.entry((kind, name.clone())).or_insert_with(new).clone();
            let open =
                OpenEvent { label, tid: stack.tid, start: thread.next_time(), depth, extras: BoxedExtras::default() };
            thread.open.push((open, thread.running_ns));
        }
    }

    /// Ends the frames of the threads that `has_ended` picks by kind and tid. Returns whether there were any such
    /// threads.
    pub fn end_threads(&mut self, time: Time, has_ended: impl Fn(Kind, u32) -> bool, output: &mut Output) -> bool {
        let before = self.threads.len();
        self.threads.retain(|&(kind, tid), thread| {
            let has_ended = has_ended(kind, tid);
            if has_ended {
                thread.advance(time);
                thread.close_down_to(0, output);
            }
            !has_ended
        });
        self.threads.len() < before
    }

    pub fn has_open(&self) -> bool {
        self.threads.values().any(|thread| !thread.open.is_empty())
    }

    /// The open frames, each thread's outermost first, with their running time so far.
    pub fn list_open(&mut self) -> impl Iterator<Item = &OpenEvent> {
        self.threads.values_mut().flat_map(|thread| {
            let running_ns = thread.running_ns;
            thread.open.iter_mut().map(move |(open, running_before)| {
                open.extras = Value::U64(running_ns - *running_before).into();
                &*open
            })
        })
    }
}
