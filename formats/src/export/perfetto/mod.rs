//! Perfetto's protobuf trace format, written one process after another.

mod args;
mod cuda;
mod life;
mod proto;
mod stream;
mod timeline;
mod tracks;

use std::io::Write;

use self::stream::Stream;
use self::tracks::Tracks;
use super::Error;
use super::cuda::Arrows;
use crate::{Process, Recording, Selection};

/// `out` needs no buffering.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let has_arrow = |child: &Process| {
        selection.window().contains(&child.birth.time)
            && selection.includes(recording, child)
            && recording.tree().parent(child).is_some_and(|parent| selection.includes(recording, parent))
    };
    let children = recording.tree().children();
    let mut stream = Stream::new(out)?;
    let (mut tracks, mut arrows) = (Tracks::default(), Arrows::default());
    for process in selection.processes(recording) {
        stream.trim_names()?;
        tracks.enter(&mut stream, process, &recording.label_of(process))?;
        life::write(&mut stream, &tracks, recording, process, has_arrow(process))?;
        for child in children.get(&Some(process.id)).into_iter().flatten().filter(|child| has_arrow(child)) {
            life::write_fork(&mut stream, &mut tracks, child)?;
        }
        arrows.enter(recording, selection, process)?;
        recording.read_window(process, selection.window(), |batch| {
            timeline::write(&mut stream, &mut tracks, process, batch)?;
            arrows.arrange(batch, |labels, slices| cuda::write(&mut stream, &mut tracks, process, labels, slices))?;
            progress(super::counted_events(batch));
            Ok::<_, Error>(())
        })?;
    }
    Ok(stream.finish()?)
}
