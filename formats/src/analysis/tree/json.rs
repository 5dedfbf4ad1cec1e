//! The tree for scripts: a flat list with each process after its parent, so that no depth is too much for a parser.

use std::io::{self, BufWriter, Write};

use serde_json::json;

use super::Options;
use super::filter::{Kept, has_failed};
use super::outline;
use crate::file::Recording;
use crate::model::{FailedExec, Process, Run, Status, text};

/// Writes every process that the options keep, with nothing folded.
pub fn write_json(recording: &Recording, options: &Options, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write!(out, "{{\"processes\":[")?;
    for (index, line) in outline::full(&Kept::new(recording, options)).into_iter().enumerate() {
        let json = describe(recording, line.entry[0], line.depth).to_string();
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, text::printable_json(&json))?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}

fn describe(recording: &Recording, process: &Process, depth: usize) -> serde_json::Value {
    let status = process.end.map(|end| end.status);
    let program = |run: &Run| {
        json!({
            "name": run.name,
            "argv": run.image.program.argv,
            "start_ns": run.start,
            "duration_ns": run.wall_ns(),
            "cpu_ns": run.cpu_ns,
        })
    };
    let failed_exec = |failure: &FailedExec| {
        json!({
            "time_ns": failure.time,
            "path": failure.path,
            "errno": failure.errno,
            "cause": failure.cause,
            "count": failure.count(),
            "reason": failure.reason(),
        })
    };
    json!({
        "id": process.id,
        "parent_id": recording.tree().parent(process).map(|parent| parent.id),
        "depth": depth,
        "host": recording.host_of(process),
        "pid": process.pid(),
        "ppid": process.birth.ppid,
        "label": recording.label_without_host(process),
        "argv": Vec::from_iter(process.argv()),
        "cwd": process.images.last().map_or(&process.birth.cwd, |image| &image.cwd),
        "start_ns": process.birth.time,
        "duration_ns": recording.end_of(process) - process.birth.time,
        "cpu_ns": process.snapshot.cpu_ns,
        "status": process.outcome(),
        "exit_code": if let Some(Status::Exited(code)) = status { Some(code) } else { None },
        "signal": if let Some(Status::Signaled(signal)) = status { Some(signal) } else { None },
        "failed": has_failed(recording, process),
        "events": process.events,
        "lost": process.losses.lost(),
        "programs": Vec::from_iter(recording.runs_of(process).iter().map(program)),
        "failed_execs": Vec::from_iter(process.failed_execs.iter().map(failed_exec)),
    })
}
