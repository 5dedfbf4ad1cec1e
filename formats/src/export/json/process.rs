//! The trace events that describe a process itself: its names, its lifetime and its execs.

use std::io::{self, Write};

use serde_json::json;

use super::trace::{MAX_NAME_CHARS, Trace, members};
use crate::file::Recording;
use crate::model::{OWN_CATEGORY, Process, text};

pub(super) fn describe(trace: &mut Trace<impl Write>, recording: &Recording, process: &Process) -> io::Result<()> {
    let (label, birth, end) = (recording.label_of(process), process.birth.time, recording.end_of(process));
    trace.name("process_name", trace.pid, &label)?;
    for thread in &process.threads {
        trace.name("thread_name", thread.tid.into(), process.thread_name(thread))?;
    }
    let row = trace.invent_thread("process")?;
    let args = json!({
        "pid": process.pid(),
        "ppid": process.birth.ppid,
        "status": process.outcome(),
        "events": process.events,
        "lost": process.losses.lost(),
    });
    trace.event(
        "X",
        row,
        birth,
        Some(end - birth),
        &members(&text::shorten(&label, MAX_NAME_CHARS), OWN_CATEGORY),
        Some(&args),
    )?;
    for image in process.execs() {
        let (name, program) = (format!("exec {}", image.program.invoked_name()), &image.program);
        let args = json!({ "argv": program.argv, "executable": program.executable, "cwd": image.cwd });
        trace.event("i", row, image.time, None, &(members(&name, OWN_CATEGORY) + r#","s":"t""#), Some(&args))?;
    }
    Ok(())
}
