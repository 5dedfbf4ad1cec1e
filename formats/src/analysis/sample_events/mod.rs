//! Turns a process's samples into the events that a timeline draws: stack frames, and the states of threads.

mod frames;
mod output;
mod states;

use std::io;
use std::ops::RangeInclusive;

use self::frames::FrameMerger;
use self::output::Output;
use self::states::StateMerger;
use crate::file::Recording;
use crate::model::{Batch, Kind, Language, Measure, Process, StackTable, Time};

/// Hands `visit` the events of `kinds` that overlap `window`, a bounded batch at a time. They keep their own start and
/// end. The kinds that samples give are [`Kind::PythonFrame`], [`Kind::NativeFrame`] and [`Kind::ThreadState`].
pub(crate) fn read<E: From<io::Error>>(
    recording: &Recording,
    process: &Process,
    window: RangeInclusive<Time>,
    kinds: &[Kind],
    mut visit: impl FnMut(&Batch) -> Result<(), E>,
) -> Result<(), E> {
    let mut output = Output::new(window, &mut visit);
    let mut python = FrameMerger::new(Language::Python);
    let mut native = FrameMerger::new(Language::Native);
    let mut states = StateMerger::default();
    recording.read_samples(process, &mut StackTable::default(), |table, span| {
        match span.measure {
            Measure::Wall(state) => {
                if kinds.contains(&Kind::PythonFrame) {
                    python.add(table, &span, &mut output)?;
                }
                if kinds.contains(&Kind::ThreadState) {
                    states.add(state, &span, &mut output)?;
                }
            }
            Measure::Cpu(_) if kinds.contains(&Kind::NativeFrame) && table.was_sampled(span.stack) => {
                native.add(table, &span, &mut output)?;
            }
            Measure::Cpu(_) | Measure::End => {}
        }
        Ok::<_, E>(())
    })?;
    python.end_all(&mut output)?;
    native.end_all(&mut output)?;
    states.end_all(&mut output)?;
    output.flush()
}
