//! Chrome's trace event format, with one event on each line.

mod cuda;
mod process;
mod timeline;
mod trace;

use std::io::Write;

use rustc_hash::FxHashMap;

use self::timeline::Timeline;
use self::trace::{FIRST_INVENTED_ID, Trace};
use super::cuda::{Arrows, Lanes};
use super::error::Error;
use crate::analysis::{Selection, sample_events};
use crate::file::Recording;
use crate::model::Kind;

/// This many processes with one pid get a multiple of `FIRST_INVENTED_ID` added to it, and later ones go by their id.
/// A pid must fit in 31 bits, and a thousand containers may each have a pid 2.
const MAX_HOLDERS: u64 = 256;

/// Writes the selection as one JSON trace. `out` needs no buffering.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut trace = Trace::begin(out)?;
    let (mut pid_holders, mut arrows) = (FxHashMap::default(), Arrows::default());
    for process in selection.processes(recording) {
        // The format knows a process only by its pid, so later holders of one get another.
        let earlier_holders = *pid_holders.entry(process.pid()).and_modify(|count| *count += 1).or_insert(0);
        trace.pid = match earlier_holders {
            ..MAX_HOLDERS => u64::from(process.pid()) + earlier_holders * FIRST_INVENTED_ID,
            _ => MAX_HOLDERS * FIRST_INVENTED_ID + u64::from(process.id.0),
        };
        process::describe(&mut trace, recording, process)?;
        arrows.enter(recording, selection, process)?;
        let (mut timeline, mut lanes) = (Timeline::new(process), Lanes::default());
        recording.read_window(process, selection.window(), |batch| {
            timeline.write(&mut trace, batch)?;
            arrows.arrange(batch, |labels, slices| cuda::write(&mut trace, &mut lanes, process, labels, slices))?;
            progress(batch.counted_events());
            Ok::<_, Error>(())
        })?;
        sample_events::read(recording, process, selection.window(), &[Kind::PythonFrame], |batch| {
            timeline.write(&mut trace, batch)
        })?;
    }
    Ok(trace.finish()?)
}
