//! Why events from outside a window, or from before an attach, are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::text::{counted, duration};
use crate::model::{Attachment, Hooks, NeverStarted, Origin, Process, Scope, Session};

pub(super) fn check_capture(found: &mut Findings, session: &Session, process: &Process) {
    if let Some(awaited) = &process.never_started {
        found.add(Code::CaptureNeverStarted, true, never_started(awaited));
    }
    if let Some(attachment) = &process.attachment {
        check_attachment(found, attachment, process);
    }
    if session.scope == Scope::Windows && process.cuda.is_some() {
        let message = "its CUDA activity follows a window within a few milliseconds, unless it has the trigger \
                       itself. Work at the very start may be missing, and some from just after the end may be \
                       there.";
        found.add(Code::OutsideCapture, false, message);
    }
}

/// Names the limits on the capture that could explain why a hooked process has no events, if there were any.
pub(super) fn explain_silence(session: &Session, process: &Process) -> Option<String> {
    let filter = session.nvtx_filter.as_ref().filter(|_| process.snapshot.called_nvtx != Some(false));
    let limits = [
        filter.map(|filter| format!("in a domain that `{filter}` lets through")),
        (session.scope == Scope::Windows).then(|| "in a capture window".to_owned()),
        (session.scope == Scope::Session).then(|| "between `start` and `stop`".to_owned()),
        session.keep_ns.map(|keep| format!("in the last {}, which is what --keep left", duration(keep))),
    ];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(", ");
    (!limits.is_empty()).then(|| format!("it was hooked, and emitted nothing {limits}."))
}

fn check_attachment(found: &mut Findings, Attachment { hooked_at, rearmed }: &Attachment, process: &Process) {
    let first_program = process.images.first().map(|image| &image.program.hooks);
    let Some(hooked_at) = hooked_at else {
        let has_moved_on = process.images.len() > 1 || process.end.is_some();
        let message = if has_moved_on {
            "the program that it was running ended before it could be given the hooks, so its events are missing."
        } else {
            "it never came to a point where the hooks could be loaded safely, so its events are missing. \
             It was stopped, was stuck in a write, or stayed inside libc, its allocator or its loader. \
             Continue it, or use `forkline launch`."
        };
        if first_program == Some(&Hooks::Injected) {
            found.add(Code::AttachedLate, !has_moved_on, message);
        }
        return;
    };
    let how = if process.birth.origin == Origin::Attached { "running already" } else { "forked during the attach" };
    let mut message = format!(
        "it was {how}, and has the hooks from {}. Ranges and calls that began earlier are missing. \
         `forkline launch` can record it from the start.",
        duration(*hooked_at)
    );
    if process.losses.stray_pops > 0 {
        message += &format!(" {} ended such a range.", counted(process.losses.stray_pops, "pop"));
    }
    found.add(Code::AttachedLate, false, message);
    let (python, others): (Vec<_>, Vec<_>) =
        rearmed.iter().map(String::as_str).partition(|path| path.contains("/nvtx/_lib/"));
    if !python.is_empty() {
        let message = "Python's nvtx package had found no tool, so it stays off in each domain that it had used. \
                       Start the job with `forkline launch` to record those.";
        found.add(Code::AttachedLate, true, message);
    }
    if !others.is_empty() {
        let names: Vec<_> = others.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let message = format!(
            "NVTX in {} had found no tool, and was armed again. Strings and domains that it had registered have no \
             names, and its schemas and counters are unknown.",
            names.join(", ")
        );
        found.add(Code::AttachedLate, false, message);
    }
}

fn never_started(awaited: &NeverStarted) -> String {
    let after = |delay| if delay == 0 { String::new() } else { format!(" after the --delay of {}", duration(delay)) };
    match awaited {
        NeverStarted::Delay(delay) => format!(
            "the recording ended within its --delay of {}, so it has no events. Shorten that; a bare number is \
             seconds.",
            duration(*delay)
        ),
        NeverStarted::NvtxRange { wanted, seen, delay } if seen.is_empty() => format!(
            "no NVTX range '{wanted}' began{}, and nor did any other, so there are no events. \
             Record without --capture-range, and see what `explain` says then.",
            after(*delay)
        ),
        NeverStarted::NvtxRange { wanted, seen, delay } => format!(
            "no NVTX range '{wanted}' began{}, so there are no events; the names seen: '{}'. \
             Give --nvtx-capture one of those.",
            after(*delay),
            seen.join("', '")
        ),
        NeverStarted::CudaProfilerStart => "no process with CUPTI called cudaProfilerStart, so there are no events. \
                                            In PyTorch that is torch.cuda.profiler.start()."
            .to_owned(),
    }
}
