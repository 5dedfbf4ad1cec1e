//! Tries each capability for real, by recording a small tree and looking at what arrived.

pub mod cuda;
pub mod probe;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use forkline_formats::analysis::findings::{Code, findings};
use forkline_formats::model::text;
use forkline_formats::{Kind, Process, Recording};
use serde::Serialize;

use crate::cli::Doctor;
use crate::sources::cpu::PerfAccess;

/// The stamps and the clock are matched to within tens of nanoseconds, unless the machine stalls in the act.
const CLOCK_TOLERANCE_NS: u64 = 50_000;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    /// What to do about a failure.
    fix: Option<String>,
}

impl Check {
    fn passed(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, ok: true, detail: detail.into(), fix: None }
    }

    fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, ok: false, detail: detail.into(), fix: Some(fix.into()) }
    }
}

pub fn run(Doctor { cupti, json }: &Doctor) -> Result<ExitCode> {
    let trial = Trial::run(&[], &[])?;
    let mut checks = vec![trial.ptrace(), trial.injection(), trial.shared_memory(), trial.clock()?, native_stacks()];
    checks.extend(cuda::checks(cupti.as_deref())?);
    let (ok, mut out) = (checks.iter().all(|check| check.ok), io::stdout().lock());
    if *json {
        writeln!(out, "{:#}", serde_json::json!({ "ok": ok, "checks": checks }))?;
    } else {
        for Check { name, ok, detail, fix } in &checks {
            writeln!(out, "{:<4}  {name:<13}  {}", if *ok { "ok" } else { "FAIL" }, text::printable(detail))?;
            if let Some(fix) = fix {
                writeln!(out, "{:21}fix: {}", "", text::printable(fix))?;
            }
        }
    }
    Ok(ExitCode::from(u8::from(!ok)))
}

/// Most machines deny perf events, and forkline works without them, so that is no failure.
fn native_stacks() -> Check {
    let detail = match PerfAccess::check() {
        PerfAccess::WithKernel => "from perf events, with time in system calls".to_owned(),
        PerfAccess::UserOnly => "from perf events; time in the kernel has no stack".to_owned(),
        PerfAccess::Denied(why) => format!(
            "only of blocked threads, since perf events are denied: {why}. \
             --sample=process-tree gets the rest by briefly interrupting running threads"
        ),
    };
    Check::passed("native-stacks", detail)
}

struct Trial {
    recording: Recording,
    /// What the probe printed.
    printed: String,
    /// What `profile` said.
    messages: String,
}

impl Trial {
    fn run(options: &[&OsStr], probe_options: &[&str]) -> Result<Self> {
        let places = [std::env::temp_dir(), "/dev/shm".into(), ".".into()];
        let folder = places.iter().find_map(|place| tempfile::tempdir_in(place).ok());
        let folder = folder.context("found no folder for a trial recording; set TMPDIR to a writable one")?;
        let forkline = std::env::current_exe().context("cannot find forkline's own executable; mount /proc")?;
        let mut profile = Command::new(&forkline);
        profile.args(["profile", "-o", "trial"]).args(options).arg(&forkline).arg("probe").args(probe_options);
        profile.current_dir(folder.path());
        let output = profile.stdin(Stdio::null()).output().context("cannot start a child")?;
        let messages = String::from_utf8_lossy(&output.stderr).replace("forkline: ", "");
        ensure!(output.status.success(), "a trial recording failed ({}): {}", output.status, messages.trim());
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        Ok(Self { recording: Recording::open(&folder.path().join("trial.forkline"))?, printed, messages })
    }

    /// For each probe that got its hooks, the monotonic times around its marks.
    fn windows(&self) -> Vec<(u64, u64)> {
        let window = |line: &str| line.split_once(' ').and_then(|(from, to)| from.parse().ok().zip(to.parse().ok()));
        self.printed.lines().filter_map(window).collect()
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.recording.tree().iter()
    }

    fn ptrace(&self) -> Check {
        const NAME: &str = "ptrace";
        if let Some(denial) = &self.recording.session().ptrace_denied {
            let (cause, fix) = denial.split_once("; ").unwrap_or((denial, ""));
            return Check::failed(NAME, cause, fix);
        }
        let yama = forkline_tracer::proc::yama_scope().is_some_and(|scope| scope != 0);
        let note = if yama { "; with Yama on, a debugger needs sudo after `forkline release`" } else { "" };
        match self.processes().filter(|process| process.execs().count() == 1 && process.end.is_some()).count() {
            2 => Check::passed(NAME, format!("followed a fork, an exec and an exit{note}")),
            seen => Check::failed(
                NAME,
                format!("followed {seen} of 2 processes"),
                "use a kernel with all of ptrace, not an emulator",
            ),
        }
    }

    fn injection(&self) -> Check {
        const NAME: &str = "injection";
        let all_findings = self.processes().flat_map(|process| findings(self.recording.session(), process));
        let finding =
            all_findings.filter(|finding| finding.code != Code::NoPtrace).find(|finding| finding.needs_attention);
        match self.windows().len() {
            2 => Check::passed(NAME, "hooked a program, and a child with an empty environment"),
            1 if self.recording.session().ptrace_denied.is_some() => {
                Check::failed(NAME, "hooked a program, but not a child with an empty environment", "allow ptrace")
            }
            _ => {
                let said = self.messages.lines().find(|line| line.contains("hooks")).map(str::to_owned);
                let why = said.or(finding.map(|finding| finding.message)).unwrap_or("the hooks did not load".into());
                Check::failed(
                    NAME,
                    why,
                    "mount /proc, raise `ulimit -f`, and let files in /run and in memory be mapped as code",
                )
            }
        }
    }

    fn shared_memory(&self) -> Check {
        const NAME: &str = "shared-memory";
        let emitted = self.windows().len() as u64 * probe::MARKS;
        let arrived: u64 = self.processes().map(|process| process.events).sum();
        let detail = format!("{} of {} arrived", text::grouped(arrived), text::counted(emitted, "event"));
        match emitted {
            0 => Check::failed(NAME, "not tried, since nothing was hooked", "fix injection first"),
            _ if arrived == emitted => Check::passed(NAME, detail),
            _ => Check::failed(
                NAME,
                detail,
                "use Linux 4.18 or later, allow writable shared mappings, and raise `ulimit -v` and `-f`",
            ),
        }
    }

    fn clock(&self) -> io::Result<Check> {
        const NAME: &str = "clock";
        let session = self.recording.session();
        let windows = self.windows();
        // The furthest that a mark lies from the nearest window.
        let mut worst = None;
        for process in self.processes() {
            self.recording.read_timeline(process, |batch| {
                let marks = batch.events.iter().filter(|event| batch.label(event).kind == Kind::Mark);
                for time in marks.map(|event| session.start_monotonic_ns + event.start) {
                    let outside = |&(from, to): &(u64, u64)| from.saturating_sub(time).max(time.saturating_sub(to));
                    worst = worst.max(windows.iter().map(outside).min());
                }
                Ok::<_, io::Error>(())
            })?;
        }
        Ok(match worst {
            None => Check::failed(NAME, "not tried, since no event arrived", "fix the failures above first"),
            Some(..=CLOCK_TOLERANCE_NS) => {
                Check::passed(NAME, format!("{} stamps agree with the monotonic clock", session.clock))
            }
            Some(error) => Check::failed(
                NAME,
                format!("{} stamps are off by {}", session.clock, text::duration(error)),
                "set FORKLINE_CLOCK=monotonic",
            ),
        })
    }
}
