//! A process's CUDA events, on invented threads, with arrows from launches to their work.

use std::io::{self, Write};

use serde_json::Value as Json;

use super::trace::{Trace, members};
use crate::export::cuda::{self, Arg, Lanes, Slice, Track};
use crate::export::naming;
use crate::model::{Label, Process};

const ARROW: &str = r#""name":"launch","cat":"cuda""#;

pub(super) fn write(
    trace: &mut Trace<impl Write>,
    lanes: &mut Lanes<Track>,
    process: &Process,
    labels: &[Label],
    slices: &[Slice],
) -> io::Result<()> {
    let mut all_members = vec![None; labels.len()];
    for Slice { event, tails, head } in slices {
        let label = &labels[event.label as usize];
        let track = Track::of(label.kind, event);
        let row = lanes.place(track, event, || match track.tid() {
            Some(tid) => trace.invent_beside(process, tid, &track.name(process)),
            None => trace.invent_thread(&track.name(process)),
        })?;
        let members =
            all_members[event.label as usize].get_or_insert_with(|| members(&label.name, &naming::category(label)));
        let args = cuda::args(process, event).into_iter().map(|(name, arg)| (name, to_json(arg))).collect();
        trace.event("X", row, event.start, Some(event.duration()), members, Some(&args))?;
        for id in tails.clone() {
            trace.event("s", row, event.start, None, &format!(r#"{ARROW},"id":{id}"#), None)?;
        }
        if let Some(id) = head {
            trace.event("f", row, event.start, None, &format!(r#"{ARROW},"id":{id},"bp":"e""#), None)?;
        }
    }
    Ok(())
}

fn to_json(arg: Arg) -> Json {
    match arg {
        Arg::Number(number) => number.into(),
        Arg::Dimensions(sizes) => sizes.as_slice().into(),
        Arg::Text(text) => text.into(),
    }
}
