//! Why a process's events are missing, from the evidence in a recording. docs/missing-events.md has an entry for each.

mod calls;
mod capture;
mod clocks;
mod code;
mod cuda;
mod python;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::code::Code;
use crate::capture::Scope;
use crate::process::{End, Hooks, Origin, Program, Release, Status, Tally, VariableChange};
use crate::text::{self, counted};
use crate::{Process, Session};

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

    /// The rest, which many processes have in common.
    pub fn advice(&self) -> &str {
        self.message.split_once(". ").map_or("", |(_, rest)| rest)
    }
}

/// The gravest first.
pub fn findings(session: &Session, process: &Process) -> Vec<Finding> {
    let mut found = Findings::default();
    found.about_capture(session, process);
    // After an attach, a pop may well end a range that was pushed before it.
    let stray_pops = if session.scope == Scope::Attach { 0 } else { process.tally.stray_pops };
    found.about_losses(&Tally { stray_pops, ..process.tally }, process.end);
    found.about_clocks(&process.tally);
    found.about_tracing(session, process);
    for (index, image) in process.images.iter().enumerate().filter(|(_, image)| !image.inherited) {
        let previous = process.images[..index].last().map_or("its parent", |image| image.program.name());
        found.about_exec(previous, &image.program, index == 0 && process.birth.origin == Origin::Attached);
    }
    if let Some(program) = process.program() {
        found.about_last_program(session, process, program);
    }
    process.cuda.iter().for_each(|cuda| found.about_cuda(cuda, process.end.is_some()));
    found.about_calls(process);
    process.python_gap.iter().for_each(|gap| found.about_python(gap));
    found.about_end(session, process);
    let mut seen = BTreeSet::new();
    found.0.retain(|finding| seen.insert((finding.code, finding.message.clone())));
    found.0.sort_by_key(|finding| finding.code);
    found.0
}

fn is_forked_by_forkline(process: &Process) -> bool {
    process.images.first().is_some_and(|image| image.inherited && crate::handoff::is_forkline(&image.program))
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
                "because it could not get a ring or read the clock. Look for a seccomp filter that forbids `mremap` or \
                 `madvise`, seccomp's strict mode, or a tight `ulimit -v` or `-f`.",
            ),
            (tally.over_limit, "because a million ranges were open at once. Look for a push without a pop."),
            (
                tally.unsupported,
                "because they were submitted in a deferred or unregistered form. Emit them as they happen.",
            ),
            (tally.dropped_by_cupti, "because CUPTI had no room for them. Look for a process that is short of memory."),
            (
                tally.untimed,
                "because CUPTI gave no time for them. That is GPU work that was unfinished when the program ended \
                 or another profiler started. Synchronise first.",
            ),
        ] {
            if count > 0 {
                self.add(Code::EventsDropped, true, format!("lost {} {cause}", counted(count, "event")));
            }
        }
        if tally.cut > 0 {
            let events = counted(tally.cut, "event");
            let message = format!(
                "shortened the name or payload of {events}. A name may have 128 KiB, or less under a small --buffer-size."
            );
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
                format!("it left {ranges} open. Each ends with its thread or program, and is marked unfinished.");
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
        const UNTRACED: &str = "Its events are still recorded, but not those of a later program that has a cleared \
                                environment, a sandbox or musl. A short-lived descendant without events is not listed.";
        match (&session.ptrace_denied, process.released) {
            (Some(why), _) if process.birth.origin == Origin::Root => {
                self.add(Code::NoPtrace, true, format!("it ran untraced: {why}. {UNTRACED}"));
            }
            (Some(_), _) => {
                self.add(Code::NoPtrace, false, "it ran untraced, like its root. Its start and end are approximate.")
            }
            (_, Some(Release::OtherTracer)) if is_forked_by_forkline(process) => {
                let message = "the forkline that started it took it over. Its events are in that one's recording.";
                self.add(Code::OtherTracer, false, message);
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
                    "it started outside forkline's trace. Its start and end are approximate.",
                );
            }
            (None, None) => {}
        }
    }

    fn about_exec(&mut self, previous: &str, program: &Program, was_running: bool) {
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

    fn about_last_program(&mut self, session: &Session, process: &Process, program: &Program) {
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

    fn about_end(&mut self, session: &Session, process: &Process) {
        const SIGKILL: i32 = 9;
        const SIGSYS: i32 = 31;
        const SIGPIPE_OR_SIGTERM: [i32; 2] = [13, 15];
        match process.end {
            Some(End { status: Status::Signaled(signal), .. }) => {
                // Pipelines, worker pools and the children of other tracers end that way on a good day.
                let has_other_tracer = process.released == Some(Release::OtherTracer) || is_forked_by_forkline(process);
                let is_routine = SIGPIPE_OR_SIGTERM.contains(&signal) || (signal == SIGKILL && has_other_tracer);
                let name = text::signal_name(signal);
                let lacks_tail = self.0.iter().any(|finding| finding.code == Code::CudaTailLost);
                let everything = if lacks_tail { "Everything else" } else { "Everything" };
                let mut message = format!("it was killed by {name}. {everything} that it had emitted is recorded.");
                if signal == SIGKILL && !is_routine {
                    message += " If nobody sent that, look for the out-of-memory killer in `dmesg`.";
                }
                if signal == SIGSYS && process.events == 0 && process.checkup.called_nvtx == Some(true) {
                    message += " If it lives without forkline, a seccomp filter kept it from getting a ring: \
                                allow `mremap` and `madvise`, or use --no-hook.";
                }
                self.add(Code::Killed, !is_routine, message);
            }
            None if session.scope != Scope::Whole => {
                self.add(Code::StillRunning, false, "it ran on after the capture had ended.");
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
