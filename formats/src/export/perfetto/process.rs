//! The slices that tell of a process itself: its lifetime, its execs and its forks.

use std::io::{self, Write};

use prost::Message;

use super::args::{arg, count, text};
use super::proto::{DebugAnnotation, Details, EventType, Scalar};
use super::stream::Stream;
use super::tracks::Tracks;
use crate::file::Recording;
use crate::model::text::{command_line, shorten};
use crate::model::{Image, OWN_CATEGORY, Process, Status};

const MAX_NAME_CHARS: usize = 200;

/// `has_arrow` says whether [`write_fork`] was called for this process.
pub(super) fn write(
    stream: &mut Stream<impl Write>,
    tracks: &Tracks,
    recording: &Recording,
    process: &Process,
    has_arrow: bool,
) -> io::Result<()> {
    let (birth, end) = (process.birth.time, recording.end_of(process));
    let lifetime = Details {
        debug_annotations: process_args(recording, process),
        terminating_flow_ids: has_arrow.then(|| flow_id(process)),
        ..stream.named(OWN_CATEGORY, &shorten(&recording.label_of(process), MAX_NAME_CHARS))
    };
    stream.event(birth, EventType::SliceBegin, tracks.process, &lifetime.encode_to_vec())?;
    let (mut execs, mut time) = (process.execs().peekable(), birth);
    while let Some(image) = execs.next() {
        let name = format!("exec {}", shorten(image.program.invoked_name(), MAX_NAME_CHARS));
        let exec = Details { debug_annotations: image_args(image), ..stream.named(OWN_CATEGORY, &name) };
        time = image.time.clamp(time, end);
        stream.event(time, EventType::SliceBegin, tracks.process, &exec.encode_to_vec())?;
        time = execs.peek().map_or(end, |next| next.time.clamp(time, end));
        stream.event(time, EventType::SliceEnd, tracks.process, &[])?;
    }
    stream.event(end, EventType::SliceEnd, tracks.process, &[])
}

/// An instant on the parent's thread, where the arrow to `child` begins.
pub(super) fn write_fork(stream: &mut Stream<impl Write>, parent: &mut Tracks, child: &Process) -> io::Result<()> {
    let track = match child.birth.parent_tid {
        0 => parent.process,
        tid => parent.thread(stream, tid, child.birth.time)?,
    };
    let fork = Details {
        debug_annotations: vec![count("child_pid", child.pid())],
        flow_ids: vec![flow_id(child)],
        ..stream.named(OWN_CATEGORY, "fork")
    };
    stream.event(child.birth.time, EventType::Instant, track, &fork.encode_to_vec())
}

fn flow_id(child: &Process) -> u64 {
    u64::from(child.id.0) + 1
}

fn process_args(recording: &Recording, process: &Process) -> Vec<DebugAnnotation> {
    let status = process.end.map(|end| end.status);
    let mut args = vec![
        count("id", process.id.0),
        count("host", process.birth.host),
        count("ppid", process.birth.ppid),
        text("status", process.outcome()),
        count("events", process.events),
        count("lost", process.losses.lost()),
    ];
    match status {
        Some(Status::Exited(code)) => args.push(arg("exit_code", Scalar::Int(code.into()))),
        Some(Status::Signaled(signal)) => args.push(arg("signal", Scalar::Int(signal.into()))),
        Some(Status::Unknown) | None => {}
    }
    args.extend(recording.shown_host(process).map(|name| text("hostname", name)));
    args.extend(process.images.last().into_iter().flat_map(image_args));
    args
}

fn image_args(image: &Image) -> Vec<DebugAnnotation> {
    vec![
        text("command", command_line(image.program.argv.iter())),
        text("executable", &image.program.executable),
        text("cwd", &image.cwd),
    ]
}
