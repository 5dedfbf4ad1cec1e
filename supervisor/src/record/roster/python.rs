//! Puts Python samples on the timelines.

use forkline_formats::python::PythonGap;
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::Pid;

use super::Roster;
use crate::record::python::Sample;

impl Roster {
    /// A frame lasts no longer than the window that it was seen in.
    pub(super) fn set_python_sampling(&mut self, is_on: bool) {
        let Some(python) = &self.python else { return };
        python.set_running(is_on);
        let now = self.clock.now();
        self.take_python_samples(now);
        for id in self.everyone() {
            self.work_on(id, |timeline, _, _| timeline.python_sample(now, &[]));
        }
    }

    /// The process has a new program as of `time`.
    pub(super) fn follow_python(&mut self, id: ProcessId, time: Time, forked_from: Option<ProcessId>) {
        if let Some(python) = self.python.as_ref().filter(|_| !self.unwatchable.contains_key(&id)) {
            python.follow(id, Pid::from_raw(self.live[&id].pid as i32), time, forked_from);
        }
    }

    /// Later samples wait, since they may be of threads and programs that the roster has yet to hear of.
    pub(super) fn take_python_samples(&mut self, until: Time) {
        while let Some(sample) = self.python.as_mut().and_then(|python| python.next_until(until)) {
            self.take_python_sample(sample);
        }
    }

    fn take_python_sample(&mut self, Sample { id, program_start, time, mut stacks, gap }: Sample) {
        let Some(process) = self.journal.tree().get(id).filter(|_| self.is_sampling) else { return };
        if process.images.last().is_some_and(|image| image.time != program_start) {
            return;
        }
        stacks.retain(|stack| process.thread(stack.tid).is_none_or(|thread| thread.end.is_none()));
        let mut changes = Vec::new();
        for stack in &mut stacks {
            let known = process.thread(stack.tid).and_then(|thread| thread.python_name.as_ref());
            let name = stack.name.take().filter(|name| Some(name) != known);
            changes.extend(name.map(|name| Change::ThreadPythonName { tid: stack.tid, name }));
        }
        let has_frames = process.has_python_samples;
        changes.extend((!has_frames && !stacks.is_empty()).then_some(Change::PythonSampled));
        match (&process.python_gap, gap) {
            // A program that embeds Python may start it late. Then nothing was missed.
            (Some(PythonGap::NoInterpreter(_)), None) if !stacks.is_empty() => changes.push(Change::PythonGap(None)),
            (None, Some(PythonGap::NoInterpreter(why))) if has_frames => {
                changes.push(Change::PythonGap(Some(PythonGap::Unreadable(why))));
            }
            (None, Some(gap)) => changes.push(Change::PythonGap(Some(gap))),
            _ => {}
        }
        changes.into_iter().for_each(|change| self.journal.change(id, change));
        if has_frames || !stacks.is_empty() {
            self.timeline(id).python_sample(time, &stacks);
        }
    }

    /// An idle process has no new samples, but a new segment needs its open frames.
    pub(super) fn restate_python_frames(&mut self) {
        let sampled = self.journal.tree().iter().filter(|process| process.has_python_samples);
        self.unflushed.extend(sampled.map(|process| process.id));
    }
}
