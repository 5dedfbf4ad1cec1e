//! A process's events, apart from CUDA's, as slices, instants and counter samples.

use std::io::{self, Write};

use prost::Message;

use super::args;
use super::proto::{Details, EventType};
use super::stream::Stream;
use super::tracks::{TrackName, Tracks};
use crate::export::naming::{self, DEFAULT_DOMAIN, OWN_CATEGORY, STALL_NAME};
use crate::{Batch, Event, Kind, Label, Process, Time};

/// How the events of one label are shown.
enum Style {
    /// `domain` names a track beside the thread's own.
    OnThread {
        domain: Option<TrackName>,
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
            Style::OnThread { domain, details } => {
                let thread = tracks.thread(stream, event.tid, event.start)?;
                (domain.as_ref().map_or(Ok(thread), |domain| tracks.beside_thread(stream, thread, domain))?, details)
            }
            Style::InLanes { lanes, details } => (tracks.lane(stream, lanes, event)?, details),
            Style::Counter { name, track } => {
                write_samples(stream, tracks, name, track, event)?;
                continue;
            }
            Style::Skipped => continue,
        };
        let details = with_own_args(shared, event, &mut scratch);
        if label.kind == Kind::Mark {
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
    let domain = Some(label.domain.as_str()).filter(|domain| !domain.is_empty());
    let mut details = || {
        let category = naming::category(label);
        Details { debug_annotations: args::of_label(process, label), ..stream.named(category, &label.name) }
            .encode_to_vec()
    };
    match label.kind {
        Kind::PushPop
        | Kind::Mark
        | Kind::BlockingCall
        | Kind::HookedCall
        | Kind::GlCall
        | Kind::GlFrame
        | Kind::GlGroup
        | Kind::GlGpuFrame
        | Kind::GlGpuGroup
        | Kind::PythonFrame => {
            Style::OnThread { domain: naming::row(label).as_deref().map(TrackName::new), details: details() }
        }
        Kind::StartEnd => {
            let lanes = TrackName::new(&format!("{} start/end", domain.unwrap_or(DEFAULT_DOMAIN)));
            Style::InLanes { lanes, details: details() }
        }
        Kind::Stall => {
            Style::OnThread { domain: None, details: stream.named(OWN_CATEGORY, STALL_NAME).encode_to_vec() }
        }
        Kind::Counter | Kind::CpuUsage | Kind::Rss => {
            let name = naming::counter(label);
            Style::Counter { track: TrackName::new(&name), name }
        }
        Kind::DomainCreate | Kind::DomainDestroy => Style::Skipped,
        Kind::CudaRuntime | Kind::CudaDriver | Kind::Kernel | Kind::Memcpy | Kind::Memset | Kind::CudaSync => {
            Style::Skipped
        }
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
    naming::field_samples(event, || name.to_owned())
        .try_for_each(|(path, value)| write_sample(stream, tracks, &TrackName::new(&path), event.start, value))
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
