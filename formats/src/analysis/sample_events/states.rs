//! Merges a thread's wall samples into stretches of one state.

use std::collections::BTreeMap;

use super::output::Output;
use crate::model::{Event, Kind, SampleSpan, ThreadState};

#[derive(Default)]
pub(super) struct StateMerger {
    /// Each thread's latest stretch, which its next sample may extend.
    open: BTreeMap<u32, (ThreadState, Event)>,
}

impl StateMerger {
    pub fn add<E>(&mut self, state: ThreadState, span: &SampleSpan, output: &mut Output<E>) -> Result<(), E> {
        let (tid, end, unfinished) = (span.tid, span.end, span.is_cut);
        let mut event = Event { tid, start: span.start, end, unfinished, ..Event::default() };
        match self.open.remove(&tid) {
            Some((same, previous)) if same == state && previous.end == span.start => event.start = previous.start,
            Some((other, previous)) => write(other, previous, output)?,
            None => {}
        }
        if span.is_last {
            return write(state, event, output);
        }
        self.open.insert(tid, (state, event));
        Ok(())
    }

    pub fn end_all<E>(self, output: &mut Output<E>) -> Result<(), E> {
        self.open.into_values().try_for_each(|(state, event)| write(state, event, output))
    }
}

fn write<E>(state: ThreadState, event: Event, output: &mut Output<E>) -> Result<(), E> {
    output.add(Kind::ThreadState, state as usize, state.name(), event)
}
