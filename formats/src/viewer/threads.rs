//! The threads that the page has events, samples, waits or causes for.

use std::io;

use rustc_hash::FxHashSet;

use super::json::{Records, display_text};
use crate::analysis::idle_helpers;
use crate::file::Recording;
use crate::model::{Process, ProcessId};

pub(super) const BYTES: usize = 400_000;

/// A thread for whose record there is no room goes by its id.
pub(super) fn describe(
    recording: &Recording,
    processes: &[&Process],
    mut wanted: FxHashSet<(ProcessId, u32)>,
) -> io::Result<String> {
    let mut records = Records::new(&["process", "tid", "name", "isIdle"], BYTES);
    for process in processes {
        let idle = idle_helpers::threads(recording, process)?;
        // Only the latest holder of a tid names it.
        for thread in process.threads.iter().rev() {
            if wanted.remove(&(process.id, thread.tid)) {
                let name = display_text(process.thread_name(thread));
                records.push(&(process.id, thread.tid, name, idle.contains(&thread.tid)));
            }
        }
    }
    Ok(records.finish())
}
