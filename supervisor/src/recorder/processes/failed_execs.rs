//! Puts failed execs in the process table, in the light of the program that made them, and with secrets left out.

use std::path::Path;

use forkline_formats::model::{ExecCause, FailedExec, Program};
use forkline_formats::{Change, ProcessId, Time};

use super::table::ProcessTable;

/// These run a file with no `#!` line as a shell script, and not by an exec in the same process.
const SCRIPT_RUNNERS: [&str; 13] =
    ["sh", "bash", "rbash", "dash", "ash", "busybox", "ksh", "ksh93", "mksh", "zsh", "yash", "make", "gmake"];

/// A failed exec and what is wrong, in the target's own bytes.
#[derive(Default)]
pub struct Diagnosis {
    pub errno: i32,
    pub count: u64,
    pub cause: ExecCause,
    /// The program's path, with any descriptor that it starts from spelled out.
    pub path: Vec<u8>,
    /// The file that a search led to.
    pub file: Option<Vec<u8>>,
    pub detail: Option<Vec<u8>>,
}

pub fn add(table: &mut ProcessTable, id: ProcessId, time: Time, diagnosis: Diagnosis) {
    let Some(process) = table.tree().get(id) else { return };
    let mask = |text: &[u8]| table[id].fingerprint.path(text);
    let mut failure = FailedExec {
        time: time.max(process.images.last().map_or(process.birth.time, |image| image.time)),
        path: mask(&diagnosis.path),
        errno: diagnosis.errno,
        cause: diagnosis.cause,
        file: diagnosis.file.as_deref().map(mask),
        detail: diagnosis.detail.as_deref().map(mask),
        repeats: diagnosis.count.saturating_sub(1),
        omitted: 0,
    };
    if let Some(program) = process.program() {
        if is_run_as_script(program, &failure) {
            return;
        }
        blame_script_of_env(program, &mut failure);
    }
    table.change(id, Change::ExecFailed(Box::new(failure)));
}

pub(super) fn add_omitted(table: &mut ProcessTable, id: ProcessId, time: Time, omitted: u64) {
    table.change(id, Change::ExecFailed(Box::new(FailedExec { time, omitted, ..FailedExec::default() })));
}

/// By the time of the report, a script that has run may have changed or gone.
fn is_run_as_script(program: &Program, failure: &FailedExec) -> bool {
    let executable = Path::new(&program.executable).file_name().unwrap_or_default();
    failure.errno == libc::ENOEXEC
        && matches!(failure.cause, ExecCause::NoShebang | ExecCause::Unknown)
        && SCRIPT_RUNNERS.iter().any(|name| executable == *name)
}

/// Under `#!/usr/bin/env NAME` it is env's exec that fails, and the script that needs mending.
fn blame_script_of_env(program: &Program, failure: &mut FailedExec) {
    let script =
        program.script_index.filter(|_| program.invoked_name() == "env").and_then(|index| program.argv.get(index));
    let Some(script) = script else { return };
    failure.cause = match failure.cause {
        ExecCause::CarriageReturn => ExecCause::Crlf,
        ExecCause::NotFound | ExecCause::NotOnPath => ExecCause::MissingInterpreter,
        _ => return,
    };
    failure.detail = Some(std::mem::replace(&mut failure.path, script.to_owned()));
}
