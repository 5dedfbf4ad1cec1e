//! Passes reports on to the recording, less what the sampler saw before it had heard of an exec or an end.

use forkline_formats::model::{CrashStack, Language, Measure, Sample, Stack};
use forkline_formats::{Change, MAX_TIME};

use super::messages::{Item, Note, Report};
use crate::sources::source::Sink;

pub fn report(Report { id, program_start, item }: Report<Stack>, sink: &mut dyn Sink) {
    let Some(process) = sink.process(id) else { return };
    let next_program = process.images.iter().map(|image| image.time).find(|&time| time > program_start);
    let change = match item {
        Item::Sample { tid, time, measure, stack, blocked } => {
            let end = next_program.or(process.end.map(|end| end.time)).unwrap_or(MAX_TIME);
            // The search is slow among thousands of threads, and only an end that was noticed late needs it.
            let thread = (measure == Measure::End && time < end && tid < Sample::FIRST_TASK)
                .then(|| process.thread(tid))
                .flatten();
            let end = thread.and_then(|thread| thread.end).map_or(end, |of_thread| of_thread.min(end));
            if time >= end && matches!(measure, Measure::Wall(_)) {
                return;
            }
            let is_first_in_python =
                !process.has_python_samples && stack.iter().any(|frame| frame.language == Language::Python);
            sink.sample(id, &Sample { tid, time: time.min(end), measure, stack, blocked });
            is_first_in_python.then_some(Change::PythonSampled)
        }
        Item::Crash { tid, stack } => {
            let frames = stack.iter().map(|frame| (**frame).clone()).collect();
            Some(Change::CrashStack(Box::new(CrashStack { tid, frames })))
        }
        Item::Note(Note::ThreadName { tid, name }) => {
            let is_new = process.thread(tid).is_none_or(|thread| thread.python_name.as_ref() != Some(&name));
            (is_new && next_program.is_none()).then_some(Change::ThreadPythonName { tid, name })
        }
        Item::Note(Note::WorkerName(name)) => {
            (process.worker_name.as_ref() != Some(&name) && next_program.is_none()).then_some(Change::WorkerName(name))
        }
        Item::Note(Note::PythonGap(gap)) => (gap != process.python_gap).then_some(Change::PythonGap(gap)),
        Item::Note(Note::Gil(gil)) => (!process.gils.contains(&gil)).then_some(Change::Gil(gil)),
        Item::Note(Note::Totals(totals)) => Some(Change::Sampling(totals)),
        Item::Note(Note::Done) => None,
    };
    if let Some(change) = change {
        sink.change(id, change);
    }
}
