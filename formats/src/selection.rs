//! The part of a recording that a report or an export is about.

use std::ops::RangeInclusive;

use crate::{MAX_TIME, Process, Recording, Time};

/// The default is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Empty for all. A reused pid selects every process that had it.
    pub pids: Vec<u32>,
    pub from: Option<Time>,
    pub to: Option<Time>,
}

impl Selection {
    /// For [`Recording::read_window`].
    pub fn window(&self) -> RangeInclusive<Time> {
        self.from.unwrap_or(0)..=self.to.unwrap_or(MAX_TIME)
    }

    pub fn overlaps(&self, start: Time, end: Time) -> bool {
        start <= *self.window().end() && end >= *self.window().start()
    }

    /// Whether it has one of the pids, and was alive at some time in the window.
    pub fn includes(&self, recording: &Recording, process: &Process) -> bool {
        (self.pids.is_empty() || self.pids.contains(&process.pid()))
            && self.overlaps(process.birth.time, recording.end_of(process))
    }

    /// Parents come before their children.
    pub fn processes<'a>(&self, recording: &'a Recording) -> impl Iterator<Item = &'a Process> {
        recording.tree().iter().filter(move |process| self.includes(recording, process))
    }

    /// What an export's progress adds up to. With a window, it stops short of this.
    pub fn max_events(&self, recording: &Recording) -> u64 {
        self.processes(recording).map(|process| process.events).sum()
    }
}
