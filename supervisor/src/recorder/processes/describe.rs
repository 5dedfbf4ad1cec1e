//! What the tracer saw, in the recording's terms and with secrets left out.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use forkline_formats::model::{
    Hooks, ProcessSnapshot, Program, Release, Status, ThreadTimes, VariableChange, privacy, text,
};
use forkline_tracer::proc::Schedstat;
use forkline_tracer::{
    self as tracer, CUDA_VARIABLE, Exec, INJECTION_VARIABLES, NVTX_VARIABLE, Pid, ReleaseReason, Snapshot,
};

/// Variables that profilers and GPU jobs pass down, and that scripts lose. Only their names are ever stored.
const WATCHED_VARIABLES: [&str; 7] =
    ["LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", NVTX_VARIABLE, CUDA_VARIABLE, "CUDA_VISIBLE_DEVICES", "PYTHONPATH"];
const MAX_ARGV_BYTES: usize = 256 * 1024;
const MAX_TITLE_CHARS: usize = 1024;
/// The kernel cuts a thread's name at 15 bytes, and a space at its end may have been trimmed since.
const CUT_COMM_BYTES: usize = 14;

pub fn number(pid: Pid) -> u32 {
    pid.as_raw() as u32
}

pub fn path(path: &Path) -> String {
    text::from_bytes(path.as_os_str().as_bytes())
}

fn digest(bytes: &[u8]) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(bytes)
}

/// NUL-terminated entries, split once.
struct Environment<'a>(Vec<&'a [u8]>);

impl<'a> Environment<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.split(|&byte| byte == 0).collect())
    }

    fn get(&self, name: &str) -> Option<&'a [u8]> {
        let mut candidates = self.0.iter().filter(|entry| entry.get(name.len()) == Some(&b'='));
        candidates.find_map(|entry| entry.strip_prefix(name.as_bytes())?.get(1..))
    }

    fn kept(&self) -> BTreeMap<String, String> {
        let kept = |name: &str| self.get(name).map(|value| (name.to_owned(), text::from_bytes(value)));
        privacy::KEPT_VARIABLES.into_iter().filter_map(kept).collect()
    }
}

/// Enough of a program to tell later what has changed. A forked child starts with its parent's.
#[derive(Clone, Default)]
pub struct Fingerprint {
    command_line: u64,
    variables: [Option<u64>; WATCHED_VARIABLES.len()],
    secrets: privacy::Secrets,
}

impl Fingerprint {
    /// The title in `cmdline`, if that has changed since it was last seen.
    pub fn new_title(&mut self, cmdline: &[u8]) -> Option<String> {
        let line = as_one_line(cmdline);
        let line_digest = digest(&line);
        if line.is_empty() || line_digest == self.command_line {
            return None;
        }
        self.command_line = line_digest;
        // Masking goes by arguments, where the process has left them apart.
        Some(text::shorten(self.secrets.mask_title(cmdline).trim_end(), MAX_TITLE_CHARS).into_owned())
    }

    /// `setproctitle` copies the start of a title, secrets and all, into the thread's name.
    pub fn thread_name(&self, comm: &[u8]) -> String {
        if comm.len() < CUT_COMM_BYTES { self.secrets.mask_title(comm) } else { self.secrets.mask_cut_title(comm) }
    }

    /// A path that the program has used. It may be a whole command line by mistake, or repeat a secret argument.
    pub fn path(&self, path: &[u8]) -> String {
        let masked = privacy::mask_path(self.secrets.mask_title(path).as_bytes());
        text::shorten(&masked, MAX_TITLE_CHARS).into_owned()
    }

    /// Describes the program that follows this one, and becomes its fingerprint.
    pub fn advance(&mut self, exec: &Exec) -> Program {
        let environment = Environment::new(exec.environment.as_deref().unwrap_or_default());
        let mut variables = WATCHED_VARIABLES.map(|name| environment.get(name).map(digest));
        let (injected, replaced) = match &exec.hooks {
            tracer::Hooks::Injected { variables, replaced } => (&variables[..], &replaced[..]),
            _ => Default::default(),
        };
        let mut changed_variables = BTreeMap::new();
        for ((name, before), after) in WATCHED_VARIABLES.into_iter().zip(self.variables).zip(&mut variables) {
            // The value of our own variables is for us to choose, and a program that we hook has them.
            if INJECTION_VARIABLES.contains(&name) {
                *after = after.map(|_| u64::from(replaced.contains(&name)));
            }
            if before.is_some() && before != *after && exec.environment.is_some() {
                let change = if after.is_some() { VariableChange::Replaced } else { VariableChange::Cleared };
                changed_variables.insert(name.to_owned(), change);
            }
            if INJECTION_VARIABLES.contains(&name) {
                *after = injected.contains(&name).then_some(0);
            }
        }
        let (secrets, argv) = privacy::Secrets::take_from(&exec.argv);
        *self = Self { command_line: digest(&as_one_line(&exec.argv)), variables, secrets };
        Program {
            argv: within_size_limit(argv).into_iter().collect(),
            executable: path(&exec.executable),
            script_index: exec.script_index,
            hooks: hooks(&exec.hooks),
            environment: environment.kept(),
            changed_variables,
            nvtx_disabled: environment.get("NVTX_DISABLE").is_some_and(|value| !value.is_empty()),
            injection_replaced: replaced.iter().map(|&name| name.to_owned()).collect(),
        }
    }
}

fn as_one_line(cmdline: &[u8]) -> Vec<u8> {
    cmdline.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect::<Vec<_>>().trim_ascii_end().to_vec()
}

/// Splits a NUL-separated command line, and masks its secrets.
pub fn arguments(argv: &[u8]) -> Vec<String> {
    within_size_limit(privacy::mask_arguments(argv))
}

/// For arguments that are masked already: a cut could leave too little of a secret to tell it by.
fn within_size_limit(mut arguments: Vec<String>) -> Vec<String> {
    let mut room = MAX_ARGV_BYTES;
    for (index, argument) in arguments.iter_mut().enumerate() {
        if argument.len() >= room {
            let end = text::truncate(argument, room).len();
            argument.truncate(end);
            arguments.truncate(index + usize::from(end > 0));
            arguments.push("…".to_owned());
            break;
        }
        room -= argument.len() + 1;
    }
    arguments
}

fn hooks(hooks: &tracer::Hooks) -> Hooks {
    match hooks {
        tracer::Hooks::Injected { .. } => Hooks::Injected,
        tracer::Hooks::Off => Hooks::Off,
        tracer::Hooks::Excluded => Hooks::Excluded,
        tracer::Hooks::Static => Hooks::Static,
        tracer::Hooks::UnsupportedArch => Hooks::UnsupportedArch,
        tracer::Hooks::Setuid => Hooks::Setuid,
        tracer::Hooks::Unreadable => Hooks::Unreadable,
        tracer::Hooks::Failed(why) => Hooks::Failed(why.clone()),
    }
}

pub fn snapshot(snapshot: &Snapshot, cpu_before: Duration) -> ProcessSnapshot {
    let payload = snapshot.payload.as_ref();
    ProcessSnapshot {
        cpu_ns: snapshot.cpu_time.map(|time| time.saturating_sub(cpu_before).as_nanos() as u64),
        peak_rss_bytes: snapshot.peak_rss_bytes,
        payload_loaded: payload.map(|payload| payload.loaded),
        skipped_calls: payload.map(|payload| payload.skipped_calls),
        called_nvtx: payload.map(|payload| payload.called_nvtx),
        environment: payload
            .and_then(|payload| payload.environment.as_deref())
            .map(|bytes| Environment::new(bytes).kept()),
    }
}

pub fn thread_times(totals: Schedstat, before: Schedstat) -> ThreadTimes {
    ThreadTimes {
        cpu_ns: totals.cpu.saturating_sub(before.cpu).as_nanos() as u64,
        queued_ns: totals.queued.saturating_sub(before.queued).as_nanos() as u64,
    }
}

pub fn release(reason: ReleaseReason) -> Release {
    match reason {
        ReleaseReason::OtherTracer => Release::OtherTracer,
        ReleaseReason::LeakSanitizer => Release::LeakSanitizer,
        ReleaseReason::Setuid => Release::Setuid,
        ReleaseReason::Requested => Release::Requested,
    }
}

pub fn status(status: ExitStatus) -> Status {
    status.code().map(Status::Exited).or(status.signal().map(Status::Signaled)).unwrap_or(Status::Unknown)
}
