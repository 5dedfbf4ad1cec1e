//! Perfetto's protobuf trace format, written one process after another.

mod args;
mod cuda;
mod process;
mod proto;
mod samples;
mod stream;
mod timeline;
mod tracks;
mod wakes;

use std::io::Write;

use rustc_hash::FxHashMap;

use self::stream::Stream;
use self::tracks::Tracks;
use super::cuda::Arrows;
use super::error::Error;
use crate::analysis::{Selection, sample_events};
use crate::file::Recording;
use crate::model::{Kind, Process};

/// Writes the selection as one Perfetto trace. `out` needs no buffering.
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
    let last_holders = FxHashMap::from_iter(selection.processes(recording).map(|process| (process.pid(), process.id)));
    let mut stream = Stream::new(out)?;
    let (mut tracks, mut arrows) = (Tracks::default(), Arrows::default());
    for process in selection.processes(recording) {
        stream.trim_names()?;
        tracks.enter(&mut stream, process, &recording.label_of(process))?;
        process::write(&mut stream, &tracks, recording, process, has_arrow(process))?;
        for child in children.get(&Some(process.id)).into_iter().flatten().filter(|child| has_arrow(child)) {
            process::write_fork(&mut stream, &mut tracks, child)?;
        }
        arrows.enter(recording, selection, process)?;
        recording.read_window(process, selection.window(), |batch| {
            timeline::write(&mut stream, &mut tracks, process, batch)?;
            arrows.arrange(batch, |labels, slices| cuda::write(&mut stream, &mut tracks, process, labels, slices))?;
            progress(batch.counted_events());
            Ok::<_, Error>(())
        })?;
        sample_events::read(
            recording,
            process,
            selection.window(),
            &[Kind::PythonFrame, Kind::ThreadState],
            |batch| timeline::write(&mut stream, &mut tracks, process, batch),
        )?;
        // A sample names its process only by pid, so Perfetto would give those of earlier holders to the last.
        if last_holders[&process.pid()] == process.id {
            samples::write(&mut stream, recording, process, selection.window())?;
        }
    }
    wakes::write(&mut stream, &tracks, recording, selection)?;
    Ok(stream.finish()?)
}
