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
use super::packing::{self, PackedFamily};
use super::top_events::{Offer, TopEvents};
use crate::analysis::Selection;
use crate::file::Recording;
use crate::model::cuda::{SLOW_QUERY_NS, is_query};
use crate::model::{Batch, Process, ProcessId, Shape};

const REST_BYTES: usize = 700_000;
pub(super) const LEAST_BYTES: usize = packing::LEAST_BYTES + gpu::BYTES + counters::BYTES + REST_BYTES;

const MAX_REST_BINS: usize = 50_000;
/// About as many bins as a screen has pixels.
const BINS_ACROSS: u64 = 2000;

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
            Ok(())
        })
    }

    fn add(&mut self, process: &Process, batch: &Batch) {
        let (mut page_labels, mut series) = (vec![None; batch.labels.len()], vec![None; batch.labels.len()]);
        let is_query =
            Vec::from_iter(batch.labels.iter().map(|it| it.kind.shape() == Shape::GpuCall && is_query(&it.name)));
        for event in &batch.events {
            let (label, at) = (batch.label(event), event.label as usize);
            // These would crowd out the launches. The table of CUDA calls has them all.
            if is_query[at] && event.duration() < SLOW_QUERY_NS && event.value.is_none() {
                continue;
            }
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
                Offer::Displaced(other, start) => self.rest.add(other.0, start, 1),
                Offer::Refused => self.rest.add(process.id.0, event.start, 1),
            }
        }
    }

    /// The parts of the page's data, by name, in `room` bytes. The threads that have events are added to `tids`.
    pub fn finish(
        mut self,
        room: usize,
        tids: &mut FxHashSet<(ProcessId, u32)>,
        omissions: &mut Vec<String>,
    ) -> Vec<(&'static str, String)> {
        let counters = self.counters.finish(omissions);
        let packs = packing::pack(self.top_events, room - counters.len() - gpu::BYTES - REST_BYTES);
        omissions.extend(packs.iter().filter_map(PackedFamily::omission));
        for left_out in packs.iter().flat_map(PackedFamily::unpacked) {
            self.rest.add(left_out.process.0, left_out.event.start, 1);
        }
        let kept = || packs.iter().flat_map(PackedFamily::kept);
        tids.extend(kept().map(|kept| (kept.process, kept.event.tid)));
        // A page that has all of the work tells from that, exactly, when a GPU was busy.
        let lacks_work = packs.iter().any(|pack| pack.family == Family::GpuWork && pack.omission().is_some());
        vec![
            ("devices", gpu::device_names(self.recording, kept())),
            ("families", format!("{{{}}}", Vec::from_iter(packs.into_iter().map(PackedFamily::into_json)).join(","))),
            ("busy", if lacks_work { self.busy.finish() } else { "null".to_owned() }),
            ("rest", self.rest.totals_within(REST_BYTES)),
            ("counters", counters),
        ]
    }
}
