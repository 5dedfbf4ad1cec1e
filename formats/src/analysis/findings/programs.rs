//! Whether each of a process's programs got the hooks, and why one that did may have no events.

use super::{Code, Findings};
use crate::process::{End, Hooks, Program, Status, VariableChange};
use crate::{Process, Session};

impl Findings {
    pub(super) fn about_exec(&mut self, previous: &str, program: &Program, was_running: bool) {
        let name = program.name();
        if let Hooks::Failed(why) = &program.hooks
            && was_running
        {
            let message = format!("{name} did not get the hooks: {why}. Start it with `forkline launch` instead.");
            return self.add(Code::AttachedLate, true, message);
        }
        for (change, verb) in [(VariableChange::Cleared, "cleared"), (VariableChange::Replaced, "replaced")] {
            let changed = program.changed_variables.iter().filter(|(_, its)| **its == change);
            let variables = changed.map(|(variable, _)| variable.as_str()).collect::<Vec<_>>().join(", ");
            if !variables.is_empty() {
                let message = format!(
                    "{previous} {verb} {variables} at its exec of {name}. A profiler that relies on inherited \
                             variables can lose the tree here; forkline does not."
                );
                self.add(Code::VariableChanged, false, message);
            }
        }
        if !program.injection_replaced.is_empty() {
            let variables = program.injection_replaced.join(" and ");
            let message = format!(
                "{variables} named another tool, or another forkline, when {name} started. There is room for only \
                 one, and forkline took its place. `--no-hook GLOB` leaves chosen programs to that tool."
            );
            self.add(Code::InjectionReplaced, true, message);
        }
        if let Some(advice) = crate::handoff::advice(program) {
            self.add(Code::HandedOff, true, format!("{name} passes its work to a daemon outside this tree. {advice}"));
        }
        if crate::handoff::is_forkline(program) {
            let message = "another forkline takes over the command that it runs. \
                           That command's events are in its own recording; one forkline is enough for a whole tree.";
            self.add(Code::HandedOff, true, message);
        }
        self.about_hooks(program);
    }

    fn about_hooks(&mut self, program: &Program) {
        const FOLLOWED: &str = "so its own events are not recorded. The programs that it starts are hooked.";
        let name = program.name();
        let (code, message) = match &program.hooks {
            Hooks::Static => {
                (Code::StaticBinary, format!("{name} is statically linked, {FOLLOWED} Link it dynamically."))
            }
            Hooks::UnsupportedArch => {
                (Code::UnsupportedArch, format!("{name} is not a 64-bit x86 program, {FOLLOWED} Build it for x86-64."))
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
        if !(matches!(code, Code::Setuid | Code::UnreadableBinary) && self.0.iter().any(|it| it.code == Code::Setuid)) {
            self.add(code, code != Code::NotHooked, message);
        }
    }

    pub(super) fn about_last_program(&mut self, session: &Session, process: &Process, program: &Program) {
        let (name, checkup) = (program.name(), &process.checkup);
        let is_silent = process.events == 0 && process.tally.lost() == 0 && process.cuda.is_none();
        let was_killed = matches!(process.end, Some(End { status: Status::Signaled(_), .. }));
        if process.execs().next().is_none() {
            let before = self.0.len();
            self.about_hooks(program);
            self.0[before..].iter_mut().for_each(|finding| finding.matters = false);
        }
        match program.hooks {
            // A program that is killed at its exec has no hooks either.
            Hooks::Off if is_silent && !was_killed => {
                let message = "it was given no hooks. Either `-t` turned them off, or it only answers for `ldd`.";
                self.add(Code::NotHooked, false, message);
            }
            // It was last examined when it was let go, and may have done anything since.
            Hooks::Injected if process.released.is_some() => {}
            Hooks::Injected if checkup.payload_loaded == Some(false) && !was_killed => {
                let message = format!(
                    "{name} ended before its loader had started the hooks. Check `ldd {}`.",
                    program.executable
                );
                self.add(Code::LoaderFailed, true, message);
            }
            Hooks::Injected if program.nvtx_disabled && is_silent => {
                self.add(
                    Code::NvtxDisabled,
                    true,
                    "NVTX_DISABLE was set, which turns Python's nvtx package off. Unset it.",
                );
            }
            Hooks::Injected
                if process.images.len() == 1
                    && process.attachment.as_ref().is_some_and(|it| it.hooked_at.is_none()) => {}
            Hooks::Injected if is_silent && self.blame_capture(session, process) => {}
            Hooks::Injected if is_silent => {
                let evidence = if checkup.called_nvtx == Some(true) {
                    "NVTX was loaded, but it emitted nothing"
                } else {
                    "it never called NVTX"
                };
                self.add(
                    Code::NoAnnotations,
                    false,
                    format!(
                        "it was hooked, and {evidence}. To see inside, annotate it, or try --hook or --python-sampling."
                    ),
                );
            }
            _ => {}
        }
    }
}
