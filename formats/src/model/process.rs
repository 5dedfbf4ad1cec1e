//! Everything that a recording knows about one process, apart from its events.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::capture::{Attachment, NeverStarted};
use crate::cuda::{Cuda, Device, GpuWork};
use crate::python::PythonGap;

/// forkline's own name for a process, since pids are reused. A parent's id is lower than its children's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

/// How a process came into the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// forkline started it.
    Root,
    Fork,
    Vfork,
    /// No tracer saw it start. Its start time is when forkline first heard of it.
    Found,
    /// It was running already. Its start time is when forkline took it.
    Attached,
    /// The part of the file that told of its start is missing.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Birth {
    pub time: Time,
    pub origin: Origin,
    /// An index into the recording's hosts.
    pub host: u16,
    /// As forkline sees it.
    pub pid: u32,
    /// What the process calls itself, if it is in a PID namespace of its own.
    pub inner_pid: Option<u32>,
    /// The process that created it.
    pub parent: Option<ProcessId>,
    pub ppid: u32,
    /// The thread that created it.
    pub parent_tid: u32,
    pub cwd: String,
}

/// Whether a program got the hooks, or why not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hooks {
    Injected,
    /// `-t` asked for no hooks.
    Off,
    /// It matched `--no-hook`.
    Excluded,
    Static,
    UnsupportedArch,
    /// It gains privilege, so its loader refuses preloads.
    Setuid,
    /// Its executable may be run but not read.
    Unreadable,
    Failed(String),
    /// No tracer was there, so it has the hooks only if it inherited the injection variable.
    #[default]
    Inherited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VariableChange {
    Cleared,
    Replaced,
}

/// What one exec loaded. Forked children share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    /// With secrets masked.
    pub argv: Vec<String>,
    pub executable: String,
    pub hooks: Hooks,
    /// Only [`crate::privacy::KEPT_VARIABLES`].
    pub environment: BTreeMap<String, String>,
    /// Variables that matter to profilers, which the previous program had and this one lacks or has otherwise.
    pub changed_variables: BTreeMap<String, VariableChange>,
    /// `NVTX_DISABLE` was set.
    pub nvtx_disabled: bool,
    /// The injection variables that named another tool, whose place forkline took.
    pub injection_replaced: Vec<String>,
}

impl Program {
    /// The last part of `argv[0]`, or of the executable's path.
    pub fn name(&self) -> &str {
        let paths = self.argv.first().into_iter().chain([&self.executable]);
        paths.filter_map(|path| Path::new(path).file_name()?.to_str()).next().unwrap_or("?")
    }
}

/// A stretch of a process's life in which it ran one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    pub time: Time,
    /// It is the parent's program, from a fork, rather than the result of an exec.
    pub inherited: bool,
    pub cwd: String,
    pub program: Arc<Program>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub tid: u32,
    pub start: Time,
    pub end: Option<Time>,
    /// The kernel's name for it, when last seen.
    pub comm: String,
    /// The name that it was given through NVTX.
    pub given_name: Option<String>,
    /// The name that Python's `threading` had for it, when last sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_name: Option<String>,
}

impl Thread {
    pub fn name(&self) -> &str {
        self.given_name.as_deref().or(self.python_name.as_deref()).unwrap_or(&self.comm)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Category {
    pub domain: String,
    pub id: u32,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Exited(i32),
    Signaled(i32),
    /// It ended while forkline was not its tracer.
    Unknown,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exit {code}"),
            Self::Signaled(signal) => write!(f, "killed by {}", crate::text::signal_name(signal)),
            Self::Unknown => write!(f, "ended"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub time: Time,
    pub status: Status,
}

/// Why forkline stopped tracing a live process. Its events still arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// A debugger or another tracer wanted it.
    OtherTracer,
    /// It has LeakSanitizer, which traces it at exit.
    LeakSanitizer,
    /// It would have lost its privilege.
    Setuid,
    /// `forkline release` asked.
    Requested,
}

/// Running totals of what did not go smoothly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Events lost because the ring was full.
    pub dropped: u64,
    /// Events lost because the process could not get a ring, or could not read the clock.
    pub without_ring: u64,
    /// Ranges lost because too many were open at once.
    pub over_limit: u64,
    /// Events submitted through calls that forkline does not decode.
    pub unsupported: u64,
    /// CUDA events that CUPTI had no room for.
    pub dropped_by_cupti: u64,
    /// CUDA events that came with no time, or an impossible one.
    pub untimed: u64,
    /// Hooked calls lost because they came from too many places in the program.
    pub out_of_sites: u64,
    /// More functions matched than could be hooked.
    pub out_of_thunks: bool,
    /// Blocking calls lost because the ring was full. They are no events, so [`Self::lost`] leaves them out.
    pub dropped_blocking_calls: u64,
    /// Events whose own time is outside the recording, or at odds with the clock that it is said to be from.
    pub skewed: u64,
    /// By how much at most, where that is known.
    pub max_skew_ns: u64,
    pub gl_untimed: crate::opengl::Untimed,
    /// Events whose name or payload was shortened.
    pub cut: u64,
    pub unfinished: u64,
    /// Pops with no range to end.
    pub stray_pops: u64,
    /// Time that threads spent waiting for room.
    pub stalled_ns: u64,
    /// The process overwrote its ring, so an unknown number of events is lost.
    pub corrupt: bool,
    /// forkline could not map its ring, with the same result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

impl Tally {
    /// Whether more may be missing than [`Self::lost`] says.
    pub fn has_uncounted_loss(&self) -> bool {
        self.corrupt || self.unread
    }

    /// Events that the process emitted and the recording lacks.
    pub fn lost(&self) -> u64 {
        [self.without_ring, self.over_limit, self.unsupported, self.dropped_by_cupti, self.untimed, self.out_of_sites]
            .into_iter()
            .fold(self.dropped, u64::saturating_add)
    }
}

/// What the kernel and the payload could tell about a process when it was last examined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkup {
    /// User and system time of its own threads, without its children's.
    pub cpu_ns: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// Whether its last program loaded the payload.
    pub payload_loaded: Option<bool>,
    /// Whether its last program, or the parent that it was forked from, called NVTX.
    pub called_nvtx: Option<bool>,
    /// Whether its last program left blocking calls untimed, for want of a ring.
    pub skipped_calls: Option<bool>,
    /// The kept variables as the process itself last had them. A forked worker often sets its own rank.
    pub environment: Option<BTreeMap<String, String>>,
}

/// A `--hook` pattern that matched no function in any process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnmatchedHook {
    pub pattern: String,
    /// As `LIB:SYMBOL`, the nearest first.
    pub near_misses: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub id: ProcessId,
    pub birth: Birth,
    /// Oldest first.
    pub images: Vec<Image>,
    /// Its latest command line, if it has rewritten that since its last exec, as `setproctitle` does.
    pub title: Option<String>,
    /// In order of start. A tid may recur.
    pub threads: Vec<Thread>,
    pub categories: Vec<Category>,
    pub released: Option<Release>,
    /// `None` if it outlived the recording.
    pub end: Option<End>,
    pub checkup: Checkup,
    pub tally: Tally,
    /// The root has these for the whole tree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched_hooks: Vec<UnmatchedHook>,
    /// And this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_started: Option<Box<NeverStarted>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Box<Attachment>>,
    /// `None` unless it started CUDA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuda: Option<Box<Cuda>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_python_samples: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_gap: Option<PythonGap>,
    /// Its ranges, marks, counter samples and CUDA events in the recording.
    #[serde(skip)]
    pub events: u64,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.birth.pid
    }

    /// The last program that it ran.
    pub fn program(&self) -> Option<&Program> {
        self.images.last().map(|image| &*image.program)
    }

    pub fn argv(&self) -> &[String] {
        self.program().map_or(&[], |program| &program.argv)
    }

    /// The short name of its last program.
    pub fn name(&self) -> &str {
        self.program().map_or("?", Program::name)
    }

    pub fn execs(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().filter(|image| !image.inherited)
    }

    /// The kept variables, as last known.
    pub fn environment(&self) -> Option<&BTreeMap<String, String>> {
        self.checkup.environment.as_ref().or(self.program().map(|program| &program.environment))
    }

    pub fn rank(&self) -> Option<&str> {
        let environment = self.environment()?;
        crate::privacy::RANK_VARIABLES.iter().find_map(|&name| environment.get(name)).map(String::as_str)
    }

    /// What tells it from its siblings: its title or else its command line, after its rank if it has one.
    pub fn label(&self) -> String {
        self.label_with_rank(self.rank())
    }

    pub(crate) fn label_with_rank(&self, rank: Option<&str>) -> String {
        let what = match (&self.title, self.argv()) {
            (Some(title), _) => title.clone(),
            (None, []) => self.name().to_owned(),
            (None, [_, arguments @ ..]) => {
                crate::text::command_line([self.name()].into_iter().chain(arguments.iter().map(String::as_str)))
            }
        };
        match rank {
            Some(rank) => format!("[rank {rank}] {what}"),
            None => what,
        }
    }

    /// When it ended, or `recording_end` if it had not. [`crate::Recording::end_of`] knows which that is.
    pub fn end_or(&self, recording_end: Time) -> Time {
        self.end.map_or(recording_end, |end| end.time).max(self.birth.time)
    }

    /// How it ended, in a few words.
    pub fn outcome(&self) -> String {
        self.end.map_or_else(|| "still running".to_owned(), |end| end.status.to_string())
    }

    /// The latest thread with this id.
    pub fn thread(&self, tid: u32) -> Option<&Thread> {
        self.threads.iter().rfind(|thread| thread.tid == tid)
    }

    /// `None` for a synchronisation that names no context, or if the notes on it are damaged.
    pub fn device(&self, work: &GpuWork) -> Option<&Device> {
        self.cuda.as_ref()?.devices.get(work.device as usize)
    }

    pub fn category_name(&self, domain: &str, id: u32) -> Option<&str> {
        self.categories.iter().find(|it| it.id == id && it.domain == domain).map(|category| &*category.name)
    }
}
