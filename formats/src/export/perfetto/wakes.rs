//! An arrow from the thread that ended each wait to the thread that waited.

use std::io::{self, Write};

use prost::Message;

use super::args::{count, text};
use super::proto::{Details, EventType};
use super::stream::Stream;
use super::tracks::Tracks;
use crate::analysis::Selection;
use crate::analysis::waits::{self, Ending, Threads};
use crate::file::Recording;
use crate::model::OWN_CATEGORY;

/// Shorter waits are too many to draw, and say little.
const MIN_WAIT_NS: u64 = 100_000;
/// The ids of forks' and launches' arrows are below this.
const FIRST_FLOW_ID: u64 = 1 << 62;

/// Call it once every process has its tracks.
pub(super) fn write(
    stream: &mut Stream<impl Write>,
    tracks: &Tracks,
    recording: &Recording,
    selection: &Selection,
) -> io::Result<()> {
    let (window, mut flow_id) = (selection.window(), FIRST_FLOW_ID);
    for threads in Threads::of_each_part(recording) {
        waits::for_each(&threads, selection, |waiter, wait, ending| {
            let Ending::Woken(link) = ending else { return Ok(()) };
            let [waker, waiter] = [link.thread, waiter].map(|thread| threads.life(thread));
            let is_shown = wait.duration() >= MIN_WAIT_NS && window.contains(&link.time) && window.contains(&wait.end);
            if !is_shown {
                return Ok(());
            }
            let ends = [waker, waiter].map(|life| tracks.of_any_thread(life.process, life.thread));
            let [Some(tail), Some(head)] = ends else { return Ok(()) };
            flow_id += 1;
            let how = text("link", if link.is_inferred { "inferred" } else { "seen" });
            let wake = Details {
                debug_annotations: vec![count("waiter_tid", waiter.thread.tid)],
                flow_ids: vec![flow_id],
                ..stream.named(OWN_CATEGORY, "wake")
            };
            // The trace processor takes events in order of time, and an arrow's tail must come first.
            stream.event(link.time.min(wait.end - 1), EventType::Instant, tail, &wake.encode_to_vec())?;
            let woken = Details {
                debug_annotations: vec![
                    text("waited_on", wait.object.to_string()),
                    count("waited_ns", wait.duration()),
                    how,
                ],
                terminating_flow_ids: Some(flow_id),
                ..stream.named(OWN_CATEGORY, "woken")
            };
            stream.event(wait.end, EventType::Instant, head, &woken.encode_to_vec())
        })?;
    }
    Ok(())
}
