//! The processes' events: the longest of each family, an even sample of the marks, and a count over time of the rest.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::about;
use super::bins::Bins;
use super::counters::{self, Counters};
use super::events::{PageEvent, PageLabel};
use super::family::Family;
use super::gpu::{self, Busy};
use super::json::{List, display_text};
use super::packing::{self, PackedFamily};
use super::top_events::{Offer, TopEvents};
use crate::analysis::{Selection, sample_events};
use crate::file::Recording;
use crate::model::{Batch, Kind, Process, ProcessId, Shape, Time};

const REST_BYTES: usize = 1_000_000;
const THREAD_BYTES: usize = 400_000;
pub(super) const BYTES: usize = packing::BYTES + gpu::BYTES + counters::BYTES + REST_BYTES + THREAD_BYTES;

const MAX_REST_BINS: usize = 50_000;
/// About as many bins as a screen has pixels.
const BINS_ACROSS: u64 = 2000;
/// A briefer process has too few samples to draw its states and native stacks, and a build has thousands of them.
const MIN_SAMPLED_LIFE: Time = 50_000_000;

pub(super) struct Timelines<'a> {
    recording: &'a Recording,
    selection: &'a Selection,
    top_events: BTreeMap<Family, TopEvents>,
    counters: Counters,
    busy: Busy,
    /// How many events each process began that the page leaves out.
    rest: Bins<u64>,
}

impl<'a> Timelines<'a> {
    pub fn new(recording: &'a Recording, selection: &'a Selection) -> Self {
        let window = *selection.window().start()..recording.end().min(*selection.window().end());
        let captured = about::captured(recording, selection);
        let opens_on = captured.first().zip(captured.last()).map_or(window.clone(), |(first, last)| first.0..last.1);
        let bin_width = opens_on.end.saturating_sub(opens_on.start) / BINS_ACROSS;
        let (rest, busy) = (Bins::new(bin_width, MAX_REST_BINS, |a, b| a + b), Busy::new(window, bin_width));
        Self { recording, selection, top_events: BTreeMap::new(), counters: Counters::new(), busy, rest }
    }

    pub fn read(&mut self, process: &Process, progress: &mut dyn FnMut(u64)) -> io::Result<()> {
        self.recording.read_window(process, self.selection.window(), |batch| {
            self.add(process, batch);
            progress(batch.counted_events());
            io::Result::Ok(())
        })?;
        let kinds: &[Kind] = match self.recording.end_of(process) - process.birth.time {
            ..MIN_SAMPLED_LIFE => &[Kind::PythonFrame],
            _ => &[Kind::PythonFrame, Kind::NativeFrame, Kind::ThreadState],
        };
        sample_events::read(self.recording, process, self.selection.window(), kinds, |batch| {
            self.add(process, batch);
            Ok(())
        })
    }

    fn add(&mut self, process: &Process, batch: &Batch) {
        let (mut page_labels, mut series) = (vec![None; batch.labels.len()], vec![None; batch.labels.len()]);
        for event in &batch.events {
            let (label, at) = (batch.label(event), event.label as usize);
            if label.kind.shape() == Shape::Counter {
                self.counters.add(process.id, label, &mut series[at], event);
            }
            let Some(family) = Family::of(label.kind) else { continue };
            if family == Family::GpuWork {
                self.busy.add(process.id, event);
            }
            // Of equally long events, such as marks, the hash takes an even sample.
            let priority = (event.duration(), FxBuildHasher.hash_one(event.start));
            let top = self.top_events.entry(family).or_insert_with(|| TopEvents::new(family.max_events()));
            let mut page_label =
                || page_labels[at].get_or_insert_with(|| PageLabel::of(process, label, family)).clone();
            match top.offer(priority, || PageEvent::new(page_label(), process.id, event)) {
                Offer::Taken => {}
                _ if matches!(family, Family::Sampled(_)) => {}
                Offer::Displaced(other, start) => self.rest.add(other.0, start, 1),
                Offer::Refused => self.rest.add(process.id.0, event.start, 1),
            }
        }
    }

    /// The parts of the page's data, by name.
    pub fn finish(mut self, omissions: &mut Vec<String>) -> Vec<(&'static str, String)> {
        let packs = packing::pack(self.top_events);
        omissions.extend(packs.iter().filter_map(PackedFamily::omission));
        let counted = packs.iter().filter(|pack| !matches!(pack.family, Family::Sampled(_)));
        for left_out in counted.flat_map(PackedFamily::unpacked) {
            self.rest.add(left_out.process.0, left_out.event.start, 1);
        }
        let kept = || packs.iter().flat_map(PackedFamily::kept);
        // A page that has all of the work tells from that, exactly, when a GPU was busy.
        let lacks_work = packs.iter().any(|pack| pack.family == Family::GpuWork && pack.omission().is_some());
        vec![
            ("threads", thread_names(self.recording, kept().map(|kept| (kept.process, kept.event.tid)).collect())),
            ("devices", gpu::device_names(self.recording, kept())),
            ("families", format!("{{{}}}", Vec::from_iter(packs.into_iter().map(PackedFamily::into_json)).join(","))),
            ("busy", if lacks_work { self.busy.finish() } else { "null".to_owned() }),
            ("rest", self.rest.totals_within(REST_BYTES)),
            ("counters", self.counters.finish(omissions)),
        ]
    }
}

/// `[process, tid, name]`. A thread for whose name there is no room goes by its id.
fn thread_names(recording: &Recording, mut wanted: FxHashSet<(ProcessId, u32)>) -> String {
    let mut names = List::new(THREAD_BYTES);
    for process in recording.tree().iter() {
        for thread in process.threads.iter().rev() {
            if wanted.remove(&(process.id, thread.tid)) {
                names.push(&(process.id, thread.tid, display_text(process.thread_name(thread))));
            }
        }
    }
    names.finish()
}
