//! A sample as it is read back, with the stretch of time that it stands for.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::sample::Measure;
use super::stack_table::StackId;
use super::time::Time;
use super::wait::Blocked;

#[derive(Clone, Debug)]
pub(crate) struct SampleSpan {
    pub tid: u32,
    /// A CPU sample is taken to stand for the time just before it.
    pub start: Time,
    pub end: Time,
    /// Never [`Measure::End`].
    pub measure: Measure,
    pub stack: StackId,
    pub blocked: Option<Arc<Blocked>>,
    /// Whether it is a wall sample that no other follows at once.
    pub is_last: bool,
    /// Whether it ends only because the recording was cut short or is damaged there.
    pub is_cut: bool,
}

impl SampleSpan {
    /// How much of its time lies in `window`.
    pub fn ns_within(&self, window: &RangeInclusive<Time>) -> u64 {
        match self.measure {
            // Its weight may be more than the time since the recording began.
            Measure::Cpu(ns) if window.contains(&self.start) && window.contains(&self.end) => ns,
            _ => self.end.min(*window.end()).saturating_sub(self.start.max(*window.start())),
        }
    }
}
