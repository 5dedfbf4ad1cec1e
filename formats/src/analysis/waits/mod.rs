//! Who waited for whom: each wait of each thread, and the link to whoever ended it.

mod calls;
mod holders;
mod infer;
mod link;
mod log;
mod sampled;
mod threads;
mod wait;

use std::io;

pub(crate) use self::infer::candidates;
pub(crate) use self::link::{Ending, Link};
pub(crate) use self::log::{SAMPLE_DELAY_NS, WaitLog};
pub(crate) use self::threads::{Life, ThreadId, Threads};
pub(crate) use self::wait::{Evidence, ThreadWait};
use super::Selection;

/// Hands `visit` each wait of the selected processes that overlaps the selected window, in no useful order.
pub(crate) fn for_each<E: From<io::Error>>(
    threads: &Threads,
    selection: &Selection,
    mut visit: impl FnMut(ThreadId, &ThreadWait, Ending) -> Result<(), E>,
) -> Result<(), E> {
    let (from, to) = selection.window().into_inner();
    let mut log = WaitLog::open(threads, from..=to)?;
    // Each turn takes the waits that end after `earliest`, and that no turn before it has taken.
    let (mut latest, mut is_first) = (to.min(threads.part().end), true);
    loop {
        let frontier = log.seek(latest)?;
        let earliest = if frontier <= from { from.saturating_sub(1) } else { frontier.midpoint(latest) };
        for thread in log.waiting_threads() {
            if !selection.includes(threads.recording, threads.process(thread)) {
                continue;
            }
            let waits = log.all_before(thread, latest + 1).take_while(|wait| wait.end > earliest);
            for wait in waits.filter(|wait| is_first || wait.end <= latest) {
                visit(thread, &wait, log.ending(thread, &wait))?;
            }
        }
        if frontier <= from {
            return Ok(());
        }
        (latest, is_first) = (earliest, false);
    }
}
