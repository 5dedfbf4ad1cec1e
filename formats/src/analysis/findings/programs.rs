//! Whether each of a process's programs got the hooks, and why one that did may have no events.

use super::capture::explain_silence;
use super::code::Code;
use super::daemon_clients;
use super::finding::Findings;
use crate::model::{End, Hooks, Process, Program, Session, Status, VariableChange};

pub(super) fn check_exec(found: &mut Findings, previous: &str, program: &Program, was_running: bool) {
    let name = program.invoked_name();
    if let Hooks::Failed(why) = &program.hooks
        && was_running
    {
        let message = format!("{name} did not get the hooks: {why}. Start it with `forkline launch` instead.");
        return found.add(Code::AttachedLate, true, message);
    }
    for (change, verb) in [(VariableChange::Cleared, "cleared"), (VariableChange::Replaced, "replaced")] {
        let changed = program.changed_variables.iter().filter(|(_, how)| **how == change);
        let variables = changed.map(|(variable, _)| variable.as_str()).collect::<Vec<_>>().join(", ");
        if !variables.is_empty() {
            let message = format!(
                "{previous} {verb} {variables} at its exec of {name}. A profiler that relies on inherited \
                         variables can lose the tree here; forkline does not."
            );
            found.add(Code::VariableChanged, false, message);
        }
    }
    if !program.injection_replaced.is_empty() {
        let variables = program.injection_replaced.join(" and ");
        let message = format!(
            "{variables} named another tool, or another forkline, when {name} started. There is room for only \
             one, and forkline took its place. `--no-hook GLOB` leaves chosen programs to that tool."
        );
        found.add(Code::InjectionReplaced, true, message);
    }
    if let Some(advice) = daemon_clients::advice(program) {
        found.add(Code::HandedOff, true, format!("{name} passes its work to a daemon outside this tree. {advice}"));
    }
    if daemon_clients::is_forkline(program) {
        let message = "another forkline takes over the command that it runs. \
                       That command's events are in its own recording; one forkline is enough for a whole tree.";
        found.add(Code::HandedOff, true, message);
    }
    check_hooks(found, program);
}

fn check_hooks(found: &mut Findings, program: &Program) {
    const FOLLOWED: &str = "so its own events are not recorded. The programs that it starts are hooked.";
    let name = program.invoked_name();
    let (code, message) = match &program.hooks {
        Hooks::Static => (Code::StaticBinary, format!("{name} is statically linked, {FOLLOWED} Link it dynamically.")),
        Hooks::UnsupportedArch => {
            (Code::UnsupportedArch, format!("{name} is not a 64-bit program for this CPU, {FOLLOWED} Build it as one."))
        }
        Hooks::Unreadable => {
            let advice = "It is hooked only if it inherited NVTX_INJECTION64_PATH. `chmod +r` it.";
            (
                Code::UnreadableBinary,
                format!("{name} may be run but not read, so forkline cannot inject into it. {advice}"),
            )
        }
        Hooks::Setuid => (
            Code::Setuid,
            format!("{name} is setuid or has capabilities, so its loader refuses hooks. Run it as its owner."),
        ),
        Hooks::Failed(why) => {
            (Code::LoaderFailed, format!("{name} did not get the hooks: {why}. Run forkline inside its sandbox."))
        }
        Hooks::Excluded => (Code::NotHooked, format!("{name} matches --no-hook, {FOLLOWED}")),
        Hooks::Injected | Hooks::Off | Hooks::Inherited => return,
    };
    // Of the two findings on a setuid program, the one that says it was let go is enough.
    if !(matches!(code, Code::Setuid | Code::UnreadableBinary) && found.has(Code::Setuid)) {
        found.add(code, code != Code::NotHooked, message);
    }
}

pub(super) fn check_last_program(found: &mut Findings, session: &Session, process: &Process, program: &Program) {
    let (name, snapshot) = (program.invoked_name(), &process.snapshot);
    let is_silent = process.events == 0 && process.losses.lost() == 0 && process.cuda.is_none();
    let was_killed = matches!(process.end, Some(End { status: Status::Signaled(_), .. }));
    if process.execs().next().is_none() {
        let before = found.0.len();
        check_hooks(found, program);
        // The parent, which ran the same program, has these findings already.
        for finding in &mut found.0[before..] {
            finding.needs_attention = false;
        }
    }
    match program.hooks {
        // A program that is killed at its exec has no hooks either.
        Hooks::Off if is_silent && !was_killed => {
            let message = "it was given no hooks. Either `-t` turned them off, or it only answers for `ldd`.";
            found.add(Code::NotHooked, false, message);
        }
        // The snapshot is from when the process was released, and it may have done anything since.
        Hooks::Injected if process.released.is_some() => {}
        Hooks::Injected if snapshot.payload_loaded == Some(false) && !was_killed => {
            let message =
                format!("{name} ended before its loader had started the hooks. Check `ldd {}`.", program.executable);
            found.add(Code::LoaderFailed, true, message);
        }
        Hooks::Injected if program.nvtx_disabled && is_silent => {
            found.add(
                Code::NvtxDisabled,
                true,
                "NVTX_DISABLE was set, which turns Python's nvtx package off. Unset it.",
            );
        }
        // The finding on the attach says why the hooks never loaded.
        Hooks::Injected
            if process.images.len() == 1
                && process.attachment.as_ref().is_some_and(|attachment| attachment.hooked_at.is_none()) => {}
        Hooks::Injected if is_silent => {
            if let Some(message) = explain_silence(session, process) {
                return found.add(Code::OutsideCapture, false, message);
            }
            let evidence = if snapshot.called_nvtx == Some(true) {
                "NVTX was loaded, but it emitted nothing"
            } else {
                "it never called NVTX"
            };
            found.add(
                Code::NoAnnotations,
                false,
                format!("it was hooked, and {evidence}. To see inside, annotate it, or try `stats` or --hook."),
            );
        }
        _ => {}
    }
}
