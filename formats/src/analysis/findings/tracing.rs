//! Whether forkline was a process's tracer, and how the process ended.

use super::code::Code;
use super::finding::Findings;
use super::{daemon_clients, killed};
use crate::file::Progress;
use crate::model::{End, Origin, Process, Release, Scope, Session, Status};

fn is_forked_by_forkline(process: &Process) -> bool {
    process.images.first().is_some_and(|image| image.inherited && daemon_clients::is_forkline(&image.program))
}

pub(super) fn check_tracing(found: &mut Findings, session: &Session, process: &Process) {
    const UNTRACED: &str = "Its events are still recorded, but not those of a later program that has a cleared \
                            environment, a sandbox or musl. A short-lived descendant without events is not listed.";
    match (&session.ptrace_denied, process.released) {
        (Some(why), _) if process.birth.origin == Origin::Root => {
            found.add(Code::NoPtrace, true, format!("it ran untraced: {why}. {UNTRACED}"));
        }
        (Some(_), _) => {
            found.add(Code::NoPtrace, false, "it ran untraced, like its root. Its start and end are approximate.")
        }
        (_, Some(Release::OtherTracer)) if is_forked_by_forkline(process) => {
            let message = "the forkline that started it took it over. Its events are in that one's recording.";
            found.add(Code::OtherTracer, false, message);
        }
        (_, Some(Release::OtherTracer)) => {
            found.add(Code::OtherTracer, true, format!("another tracer asked for it, so forkline let go. {UNTRACED}"));
        }
        (_, Some(Release::LeakSanitizer)) => {
            let why = "it has LeakSanitizer, which must trace it at exit, so forkline let go at its exec.";
            found.add(
                Code::OtherTracer,
                true,
                format!("{why} {UNTRACED} ASAN_OPTIONS=detect_leaks=0 keeps it traced."),
            );
        }
        (_, Some(Release::Requested)) => {
            found.add(Code::Released, false, format!("`forkline release` let go of it. {UNTRACED}"));
        }
        (_, Some(Release::Setuid)) => {
            let message = "it is setuid, and would have lost its privilege under a tracer, so forkline let go of it. \
                           Nothing is recorded from it or from what it starts. Put forkline inside: \
                           `sudo forkline profile ...`.";
            found.add(Code::Setuid, true, message);
        }
        (None, None) if process.birth.origin == Origin::Found => {
            found.add(
                Code::OtherTracer,
                false,
                "it started outside forkline's trace. Its start and end are approximate.",
            );
        }
        (None, None) => {}
    }
}

pub(super) fn check_end(found: &mut Findings, session: &Session, progress: Progress, process: &Process) {
    match process.end {
        Some(End { status: Status::Signaled(signal), .. }) => {
            let has_other_tracer = process.released == Some(Release::OtherTracer) || is_forked_by_forkline(process);
            killed::check_killed(found, process, signal, has_other_tracer);
        }
        None if progress == Progress::Live => {
            let message = "it is running, and the recording is still being written. Ask again later for the rest.";
            found.add(Code::StillRunning, false, message);
        }
        None if progress == Progress::CutShort => {
            let message = "it was running where the file stops short, so its later events are missing. \
                           forkline was killed or could not write, or the file was copied or merged too early.";
            found.add(Code::StillRunning, true, message);
        }
        None if session.scope != Scope::Whole => {
            found.add(Code::StillRunning, false, "it ran on after the capture had ended.");
        }
        None => {
            let message = "it was still running when the recording ended, so its later events are missing. \
                           forkline waits for it under `--wait all`, the default, unless Ctrl-C or a signal ends that.";
            found.add(Code::StillRunning, true, message);
        }
        Some(_) => {}
    }
}
