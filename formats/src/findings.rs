//! Why a process's events are missing, from the evidence in a recording. docs/missing-events.md has an entry for each.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::process::{End, Hooks, Origin, Program, Release, Status, Tally, VariableChange};
use crate::text::{self, counted};
use crate::{Process, Session};

/// The names are part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    RingCorrupt,
    EventsDropped,
    NoPtrace,
    LoaderFailed,
    NvtxDisabled,
    StaticBinary,
    UnsupportedArch,
    UnreadableBinary,
    Setuid,
    OtherTracer,
    Released,
    HandedOff,
    InjectionReplaced,
    Killed,
    StillRunning,
    UnbalancedRanges,
    EventsCut,
    RingStalled,
    VariableChanged,
    NotHooked,
    NoAnnotations,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::RingCorrupt => "ring-corrupt",
            Self::EventsDropped => "events-dropped",
            Self::NoPtrace => "no-ptrace",
            Self::LoaderFailed => "loader-failed",
            Self::NvtxDisabled => "nvtx-disabled",
            Self::StaticBinary => "static-binary",
            Self::UnsupportedArch => "unsupported-arch",
            Self::UnreadableBinary => "unreadable-binary",
            Self::Setuid => "setuid",
            Self::OtherTracer => "other-tracer",
            Self::Released => "released",
            Self::HandedOff => "handed-off",
            Self::InjectionReplaced => "injection-replaced",
            Self::Killed => "killed",
            Self::StillRunning => "still-running",
            Self::UnbalancedRanges => "unbalanced-ranges",
            Self::EventsCut => "events-cut",
            Self::RingStalled => "ring-stalled",
            Self::VariableChanged => "variable-changed",
            Self::NotHooked => "not-hooked",
            Self::NoAnnotations => "no-annotations",
        }
    }
}

impl Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    /// What is missing, the evidence, and what to do.
    pub message: String,
    /// Whether it is worth a user's attention unasked. A shell with no annotations is not.
    #[serde(skip)]
    pub matters: bool,
}

impl Finding {
    /// The first sentence, without its full stop.
    pub fn headline(&self) -> &str {
        self.message.split(". ").next().unwrap_or_default().trim_end_matches('.')
    }
}

/// The gravest first.
pub fn findings(session: &Session, process: &Process) -> Vec<Finding> {
    let mut found = Findings::default();
    found.about_losses(&process.tally, process.end);
    found.about_tracing(session, process);
    for image in process.execs() {
        found.about_exec(&image.program);
    }
    if let Some(program) = process.program() {
        found.about_last_program(process, program);
    }
    found.about_end(process);
    let mut seen = BTreeSet::new();
    found.0.retain(|finding| seen.insert((finding.code, finding.message.clone())));
    found.0.sort_by_key(|finding| finding.code);
    found.0
}

/// Waits shorter than this in all do not distort a timeline enough to mention.
const NOTABLE_STALL_NS: u64 = 10_000_000;

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, code: Code, matters: bool, message: impl Into<String>) {
        self.0.push(Finding { code, message: message.into(), matters });
    }

    fn about_losses(&mut self, tally: &Tally, end: Option<End>) {
        if tally.corrupt {
            let message = "it overwrote its ring, so its later events are lost and its last ones may be wrong. \
                           Other processes are unaffected. Look for a stray write with AddressSanitizer.";
            self.add(Code::RingCorrupt, true, message);
        }
        for (count, cause) in [
            (tally.dropped, "because its ring was full. Raise --buffer-size, or use --on-full wait."),
            (
                tally.without_ring,
                "because it could not get a ring. Its seccomp filter or its `ulimit -v` forbade that.",
            ),
            (tally.over_limit, "because a million ranges were open at once. Look for a push without a pop."),
            (
                tally.unsupported,
                "because they were submitted in a deferred or unregistered form. Emit them as they happen.",
            ),
        ] {
            if count > 0 {
                self.add(Code::EventsDropped, true, format!("lost {} {cause}", counted(count, "event")));
            }
        }
        if tally.cut > 0 {
            let events = counted(tally.cut, "event");
            let message = format!("shortened the name or payload of {events}. docs/limits.md has the sizes that fit.");
            self.add(Code::EventsCut, false, message);
        }
        if tally.stalled_ns >= NOTABLE_STALL_NS {
            let waited = text::duration(tally.stalled_ns);
            let message =
                format!("it waited {waited} for room in its ring. Raise --buffer-size, or use --on-full drop.");
            self.add(Code::RingStalled, true, message);
        }
        if tally.unfinished > 0 && end.is_some() {
            let ranges = counted(tally.unfinished, "range");
            let message =
                format!("{ranges} had not ended when its thread or program did, and ended there as unfinished.");
            let has_other_cause = tally.dropped > 0 || matches!(end, Some(End { status: Status::Signaled(_), .. }));
            self.add(
                Code::UnbalancedRanges,
                !has_other_cause,
                message + " Pair each push with a pop, and each start with an end.",
            );
        }
        if tally.stray_pops > 0 {
            let pops = counted(tally.stray_pops, "pop");
            let message =
                format!("{pops} had no range to end. A pop must be on the thread and in the domain of its push.");
            self.add(Code::UnbalancedRanges, true, message);
        }
    }

    fn about_tracing(&mut self, session: &Session, process: &Process) {
        const UNTRACED: &str = "Its events are still recorded, but a descendant that clears its environment is not \
                                hooked, and a short-lived one without events is not listed.";
        match (&session.ptrace_denied, process.released) {
            (Some(why), _) if process.birth.origin == Origin::Root => {
                self.add(Code::NoPtrace, true, format!("it ran untraced: {why}. {UNTRACED}"));
            }
            (Some(_), _) => {
                self.add(Code::NoPtrace, false, "it ran untraced, like its root, so its start and end are approximate.")
            }
            (_, Some(Release::OtherTracer)) => {
                self.add(
                    Code::OtherTracer,
                    true,
                    format!("another tracer asked for it, so forkline let go. {UNTRACED}"),
                );
            }
            (_, Some(Release::LeakSanitizer)) => {
                let why = "it has LeakSanitizer, which must trace it at exit, so forkline let go at its exec.";
                self.add(
                    Code::OtherTracer,
                    true,
                    format!("{why} {UNTRACED} ASAN_OPTIONS=detect_leaks=0 keeps it traced."),
                );
            }
            (_, Some(Release::Requested)) => {
                self.add(Code::Released, false, format!("`forkline release` let go of it. {UNTRACED}"));
            }
            (_, Some(Release::Setuid)) => {
                let message = "it is setuid, and would have lost its privilege under a tracer, so forkline let go of it. \
                               Nothing is recorded from it or from what it starts. Put forkline inside: `sudo forkline profile ...`.";
                self.add(Code::Setuid, true, message);
            }
            (None, None) if process.birth.origin == Origin::Found => {
                self.add(
                    Code::OtherTracer,
                    false,
                    "it started outside forkline's trace, so its start and end are approximate.",
                );
            }
            (None, None) => {}
        }
    }

    fn about_exec(&mut self, program: &Program) {
        let name = program.name();
        for (change, verb) in [(VariableChange::Cleared, "cleared"), (VariableChange::Replaced, "replaced")] {
            let changed = program.changed_variables.iter().filter(|(_, its)| **its == change);
            let variables = changed.map(|(variable, _)| variable.as_str()).collect::<Vec<_>>().join(", ");
            if !variables.is_empty() {
                let message =
                    format!("the exec of {name} {verb} {variables}. A tool that relies on inheriting that stops here.");
                self.add(Code::VariableChanged, false, message);
            }
        }
        if program.injection_replaced {
            let message = format!(
                "NVTX_INJECTION64_PATH named another tool when {name} started. NVTX feeds only one, and forkline took \
                 its place. `--no-hook {name}` leaves the program to that tool."
            );
            self.add(Code::InjectionReplaced, true, message);
        }
        if let Some(advice) = crate::handoff::advice(program) {
            self.add(Code::HandedOff, true, format!("{name} passes its work to a daemon outside this tree. {advice}"));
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
                (Code::UnsupportedArch, format!("{name} is not a 64-bit x86 program, {FOLLOWED}"))
            }
            Hooks::Unreadable => {
                let advice = "It is hooked only if it inherited NVTX_INJECTION64_PATH. `chmod +r` it.";
                (
                    Code::UnreadableBinary,
                    format!("{name} may be run but not read, so forkline cannot inject into it. {advice}"),
                )
            }
            Hooks::Setuid => {
                (Code::Setuid, format!("{name} is setuid or has capabilities, and its loader refuses hooks."))
            }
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

    fn about_last_program(&mut self, process: &Process, program: &Program) {
        let (name, checkup) = (program.name(), &process.checkup);
        let is_silent = process.events == 0 && process.tally.lost() == 0;
        let was_killed = matches!(process.end, Some(End { status: Status::Signaled(_), .. }));
        if process.execs().next().is_none() {
            let before = self.0.len();
            self.about_hooks(program);
            self.0[before..].iter_mut().for_each(|finding| finding.matters = false);
        }
        match program.hooks {
            Hooks::Off if is_silent => {
                self.add(Code::NotHooked, false, "hooks were off, so only its life is recorded.")
            }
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
            Hooks::Injected if is_silent => {
                let evidence = if checkup.called_nvtx == Some(true) {
                    "NVTX was loaded, but it emitted nothing"
                } else {
                    "it never called NVTX"
                };
                self.add(
                    Code::NoAnnotations,
                    false,
                    format!("it was hooked, and {evidence}. Annotate it to see inside."),
                );
            }
            _ => {}
        }
    }

    fn about_end(&mut self, process: &Process) {
        const SIGPIPE_OR_SIGTERM: [i32; 2] = [13, 15];
        match process.end {
            Some(End { status: Status::Signaled(signal), .. }) => {
                let name = text::signal_name(signal);
                let hint = if signal == 9 {
                    " If nobody sent that, look for the out-of-memory killer in `dmesg`."
                } else {
                    ""
                };
                let message = format!("it was killed by {name}. Everything that it had emitted is recorded.{hint}");
                // Pipelines and worker pools end that way on a good day.
                self.add(Code::Killed, !SIGPIPE_OR_SIGTERM.contains(&signal), message);
            }
            None => {
                let message = "it was still running when the recording ended, so its later events are missing. \
                               Let forkline wait for it with `--wait all`.";
                self.add(Code::StillRunning, true, message);
            }
            Some(_) => {}
        }
    }
}
