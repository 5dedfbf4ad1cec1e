//! A process's CUDA events as slices, with arrows from launches to their work.

use std::io::{self, Write};

use prost::Message;

use super::proto::{DebugAnnotation, Details, EventType, Scalar};
use super::stream::Stream;
use super::tracks::Tracks;
use crate::export::cuda::{self, Arg, Slice, Track};
use crate::export::naming;
use crate::model::{Label, Process};

pub(super) fn write(
    stream: &mut Stream<impl Write>,
    tracks: &mut Tracks,
    process: &Process,
    labels: &[Label],
    slices: &[Slice],
) -> io::Result<()> {
    let mut names: Vec<Option<Vec<u8>>> = vec![None; labels.len()];
    let mut details = Vec::new();
    for Slice { event, tails, head } in slices {
        let label = &labels[event.label as usize];
        let name = || stream.named(&naming::category(label), &label.name).encode_to_vec();
        details.clone_from(names[event.label as usize].get_or_insert_with(name));
        let own = Details {
            debug_annotations: cuda::args(process, event).into_iter().map(|arg| annotation(stream, arg)).collect(),
            flow_ids: tails.clone().collect(),
            terminating_flow_ids: *head,
            ..Details::default()
        };
        own.encode_raw(&mut details);
        let lane = tracks.cuda_lane(stream, process, Track::of(label.kind, event), event)?;
        stream.event(event.start, EventType::SliceBegin, lane, &details)?;
        stream.event(event.end, EventType::SliceEnd, lane, &[])?;
    }
    Ok(())
}

/// Interns the argument's name and text. Spelled out, a kernel's arguments would be most of the file.
fn annotation(stream: &mut Stream<impl Write>, (name, arg): (&str, Arg)) -> DebugAnnotation {
    let of = |value| DebugAnnotation { value: Some(value), ..DebugAnnotation::default() };
    let unnamed = match arg {
        Arg::Number(number) => of(Scalar::Uint(number)),
        Arg::Text(text) => of(Scalar::InternedText(stream.arg_text(text))),
        Arg::Dimensions(sizes) => {
            let array_values = sizes.map(|size| of(Scalar::Uint(size.into()))).into();
            DebugAnnotation { array_values, ..DebugAnnotation::default() }
        }
    };
    DebugAnnotation { name_iid: Some(stream.arg_name(name)), ..unnamed }
}
