//! A process's events, apart from CUDA's, as slices, instants and counter samples.

use std::io::{self, Write};

use prost::Message;

use super::args;
use super::proto::{Details, EventType};
use super::stream::Stream;
use super::tracks::{TrackName, Tracks};
use crate::export::naming::{self, DEFAULT_DOMAIN};
use crate::model::{Batch, Event, Label, Process, Shape, Time};

/// How the events of one label are shown.
enum Style {
    /// `row` names a track beside the thread's own.
    OnThread {
        row: Option<TrackName>,
        details: Vec<u8>,
    },
    InLanes {
        lanes: TrackName,
        details: Vec<u8>,
    },
    Counter {
        name: String,
        track: TrackName,
    },
    Skipped,
}

pub(super) fn write(
    stream: &mut Stream<impl Write>,
    tracks: &mut Tracks,
    process: &Process,
    batch: &Batch,
) -> io::Result<()> {
    stream.trim_names()?;
    let mut styles: Vec<Option<Style>> = batch.labels.iter().map(|_| None).collect();
    let mut scratch = Vec::new();
    for event in &batch.events {
        let label = batch.label(event);
        let (track, shared) = match styles[event.label as usize].get_or_insert_with(|| style(stream, process, label)) {
            Style::OnThread { row, details } => {
                let thread = tracks.thread(stream, event.tid, event.start)?;
                match row {
                    Some(row) => (tracks.beside_thread(stream, thread, row)?, details),
                    None => (thread, details),
                }
            }
            Style::InLanes { lanes, details } => (tracks.lane(stream, lanes, event)?, details),
            Style::Counter { name, track } => {
                write_samples(stream, tracks, name, track, event)?;
                continue;
            }
            Style::Skipped => continue,
        };
        let details = with_own_args(shared, event, &mut scratch);
        if label.kind.shape() == Shape::Instant {
            stream.event(event.start, EventType::Instant, track, details)?;
        } else {
            // The trace processor sorts by time, and times alone settle the nesting.
            stream.event(event.start, EventType::SliceBegin, track, details)?;
            stream.event(event.end, EventType::SliceEnd, track, &[])?;
        }
    }
    Ok(())
}

fn style(stream: &mut Stream<impl Write>, process: &Process, label: &Label) -> Style {
    let mut details = || {
        let mut details = stream.named(&naming::category(label), naming::name(label));
        // An event that forkline names has no NVTX attributes.
        if label.kind.info().fixed_name.is_none() {
            details.debug_annotations = args::of_label(process, label);
        }
        details.encode_to_vec()
    };
    match label.kind.shape() {
        Shape::Range | Shape::Instant | Shape::Sample => {
            Style::OnThread { row: naming::row_beside_thread(label).as_deref().map(TrackName::new), details: details() }
        }
        Shape::AsyncRange => {
            let domain = if label.domain.is_empty() { DEFAULT_DOMAIN } else { &label.domain };
            let info = label.kind.info();
            let lanes =
                TrackName::new(&info.row.name().map_or_else(|| format!("{domain} {}", info.label), str::to_owned));
            Style::InLanes { lanes, details: details() }
        }
        Shape::Counter => {
            let name = naming::counter(label);
            Style::Counter { track: TrackName::new(&name), name }
        }
        Shape::GpuCall | Shape::GpuOperation | Shape::GpuWait | Shape::Metadata => Style::Skipped,
    }
}

fn with_own_args<'a>(shared: &'a [u8], event: &Event, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let debug_annotations = args::of_event(event);
    if debug_annotations.is_empty() {
        return shared;
    }
    shared.clone_into(scratch);
    Details { debug_annotations, ..Details::default() }.encode_raw(scratch);
    scratch
}

fn write_samples(
    stream: &mut Stream<impl Write>,
    tracks: &mut Tracks,
    name: &str,
    track: &TrackName,
    event: &Event,
) -> io::Result<()> {
    if let Some(value) = event.value {
        write_sample(stream, tracks, track, event.start, value.as_f64())?;
    }
    for (path, value) in naming::field_samples(event, || name.to_owned()) {
        write_sample(stream, tracks, &TrackName::new(&path), event.start, value)?;
    }
    Ok(())
}

fn write_sample(
    stream: &mut Stream<impl Write>,
    tracks: &mut Tracks,
    name: &TrackName,
    time: Time,
    value: f64,
) -> io::Result<()> {
    let track = tracks.counter(stream, name)?;
    let sample = Details { double_counter_value: Some(value), ..Details::default() };
    stream.event(time, EventType::Counter, track, &sample.encode_to_vec())
}
