//! The processes' events: the longest ranges, an even sample of the marks, and a count over time of the rest.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::bins::Bins;
use super::counters::{self, Counters};
use super::json::{List, shown};
use super::sieve::{Kept, Look, Offer, Room, Sieve};
use crate::text::{counted, duration, grouped};
use crate::{Batch, Kind, Process, ProcessId, Recording, Selection};

const RANGES: Room = Room { events: 150_000, event_bytes: 5_500_000, label_bytes: 2_000_000 };
const MARKS: Room = Room { events: 20_000, event_bytes: 700_000, label_bytes: 300_000 };
const REST_BYTES: usize = 1_000_000;
const THREAD_BYTES: usize = 400_000;
pub(super) const BYTES: usize = (RANGES.event_bytes + RANGES.label_bytes)
    + (MARKS.event_bytes + MARKS.label_bytes)
    + (REST_BYTES + THREAD_BYTES + counters::BYTES);

const MAX_REST_BINS: usize = 50_000;
/// About as many as a screen has pixels.
const REST_BINS_ACROSS: u64 = 2000;

pub(super) struct Timelines<'a> {
    recording: &'a Recording,
    selection: &'a Selection,
    ranges: Sieve,
    marks: Sieve,
    counters: Counters,
    /// How many ranges and marks each process began that the page leaves out.
    rest: Bins<u64>,
}

impl<'a> Timelines<'a> {
    pub fn new(recording: &'a Recording, selection: &'a Selection) -> Self {
        let window = selection.window();
        let span = recording.end().min(*window.end()).saturating_sub(*window.start());
        let rest = Bins::new(span / REST_BINS_ACROSS, MAX_REST_BINS, |a, b| a + b);
        let (ranges, marks) = (Sieve::new(RANGES), Sieve::new(MARKS));
        Self { recording, selection, ranges, marks, counters: Counters::new(), rest }
    }

    pub fn read(&mut self, process: &Process, progress: &mut dyn FnMut(u64)) -> io::Result<()> {
        self.recording.read_window(process, self.selection.window(), |batch| {
            self.add(process, batch);
            progress(crate::export::counted_events(batch));
            Ok(())
        })
    }

    fn add(&mut self, process: &Process, batch: &Batch) {
        let (mut looks, mut series) = (vec![None; batch.labels.len()], vec![None; batch.labels.len()]);
        for event in &batch.events {
            let (label, at) = (batch.label(event), event.label as usize);
            let (sieve, weight) = match label.kind {
                Kind::PushPop | Kind::StartEnd | Kind::Stall => (&mut self.ranges, event.duration()),
                Kind::Mark => (&mut self.marks, FxBuildHasher.hash_one(event.start)),
                Kind::Counter | Kind::CpuUsage | Kind::Rss => {
                    self.counters.add(process.id, label, &mut series[at], event);
                    continue;
                }
                _ => continue,
            };
            let mut look = || looks[at].get_or_insert_with(|| Look::of(process, label)).clone();
            match sieve.offer(weight, || Kept::new(weight, look(), process.id, event)) {
                Offer::Taken => {}
                Offer::Displaced(other, start) => self.rest.add(other.0, start, 1),
                Offer::Refused => self.rest.add(process.id.0, event.start, 1),
            }
        }
    }

    /// The parts of the page's data, by name.
    pub fn finish(mut self, omissions: &mut Vec<String>) -> Vec<(&'static str, String)> {
        let (all_ranges, all_marks) = (self.ranges.offered, self.marks.offered);
        let mut sift = |sieve: Sieve| sieve.finish(|process, start| self.rest.add(process.0, start, 1));
        let (ranges, marks) = (sift(self.ranges), sift(self.marks));
        if let Some(shortest) = ranges.kept.last().filter(|_| (ranges.kept.len() as u64) < all_ranges) {
            let (kept, all) = (grouped(ranges.kept.len() as u64), counted(all_ranges, "range"));
            let least = duration(shortest.event.duration());
            omissions.push(format!("It shows the longest {kept} of {all}, down to {least}."));
        }
        if (marks.kept.len() as u64) < all_marks {
            omissions.push(format!("It shows {} of {}.", grouped(marks.kept.len() as u64), counted(all_marks, "mark")));
        }
        let threads = ranges.kept.iter().chain(&marks.kept).map(|it| (it.process, it.event.tid)).collect();
        let bins = self.rest.json_within(REST_BYTES, |process, start, count| (process, start, count));
        vec![
            ("ranges", ranges.json),
            ("marks", marks.json),
            ("rest", format!(r#"{{"width":{},"bins":{bins}}}"#, self.rest.width())),
            ("counters", self.counters.finish(omissions)),
            ("threads", thread_names(self.recording, threads)),
        ]
    }
}

/// `[process, tid, name]`. A thread for whose name there is no room goes by its id.
fn thread_names(recording: &Recording, mut wanted: FxHashSet<(ProcessId, u32)>) -> String {
    let mut names = List::new(THREAD_BYTES);
    for process in recording.tree().iter() {
        for thread in process.threads.iter().rev().filter(|thread| wanted.remove(&(process.id, thread.tid))) {
            names.push(&(process.id, thread.tid, shown(thread.name())));
        }
    }
    names.finish()
}
