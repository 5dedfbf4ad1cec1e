//! The samples of one program's suspended asyncio tasks.

use std::sync::Arc;

use forkline_formats::Time;
use forkline_formats::model::{Frame, Measure, Sample, ThreadState};
use rustc_hash::FxHashMap;

use super::messages::{Item, Outbox, Part};
use crate::sources::python::{Interpreter, Task};
use crate::sys::clock::Clock;

/// Tasks change only while their program runs, and are read this long after it is seen to.
const MIN_PAUSE: Time = 5_000_000;
/// The pause is at least this many times as long as the last read took.
const PAUSE_FACTOR: u64 = 50;

#[derive(Default)]
pub struct TaskSeries {
    /// Whether a thread has been seen in an event loop. Many programs import asyncio and never use it.
    pub is_wanted: bool,
    due: Option<Time>,
    pause: Time,
    /// By a task's id: its number in the recording, and its last sample.
    suspended: FxHashMap<u64, (u32, Vec<Arc<Frame>>)>,
    count: u32,
}

impl TaskSeries {
    pub fn is_due(&self) -> bool {
        self.due.is_some()
    }

    pub fn note_activity(&mut self, now: Time) {
        if self.is_wanted {
            self.due.get_or_insert(now + self.pause.max(MIN_PAUSE));
        }
    }

    pub fn sample_if_due(&mut self, interpreter: &mut Interpreter, clock: &Clock, out: &mut Outbox) {
        if self.due.is_none_or(|due| clock.now() < due) {
            return;
        }
        let now = clock.now();
        // A read fails if a list changes under it. The program has then run, so another follows.
        let tasks = interpreter.tasks();
        (self.due, self.pause) = (None, (clock.now() - now) * PAUSE_FACTOR);
        let Ok(tasks) = tasks else { return };
        let mut earlier = std::mem::take(&mut self.suspended);
        for Task { id, frames, .. } in tasks {
            let sample = match (earlier.remove(&id), frames) {
                (known, None) => known,
                (Some(known), Some(frames)) if known.1 == frames => Some(known),
                (known, Some(frames)) => {
                    let number = known.map_or_else(|| self.next_number(), |(number, _)| number);
                    push(out, number, now, Measure::Wall(ThreadState::Sleeping), &frames);
                    Some((number, frames))
                }
            };
            self.suspended.extend(sample.map(|sample| (id, sample)));
        }
        for (number, _) in earlier.into_values() {
            push(out, number, now, Measure::End, &[]);
        }
    }

    fn next_number(&mut self) -> u32 {
        self.count = self.count.wrapping_add(1);
        Sample::FIRST_TASK | self.count
    }

    pub fn end(&mut self, time: Time, out: &mut Outbox) {
        for (_, (number, _)) in self.suspended.drain() {
            push(out, number, time, Measure::End, &[]);
        }
    }
}

fn push(out: &mut Outbox, tid: u32, time: Time, measure: Measure, frames: &[Arc<Frame>]) {
    let stack = frames.iter().cloned().map(Part::Named).collect();
    out.push(Item::Sample { tid, time, measure, stack, blocked: None });
}
