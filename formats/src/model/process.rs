//! Everything that a recording knows about one process, apart from its events.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::capture::{Attachment, NeverStarted};
use super::crash::{CrashStack, SignalSource};
use super::cuda::{Cuda, Device, GpuWork};
use super::descriptor::HeldDescriptor;
use super::failed_exec::FailedExec;
use super::label::Category;
use super::lifecycle::{Birth, End, ProcessId, Release, Status};
use super::losses::LossCounters;
use super::privacy;
use super::program::{Image, Program, UnmatchedHook};
use super::python::{PythonArming, PythonGap};
use super::sampling::Sampling;
use super::snapshot::ProcessSnapshot;
use super::thread::Thread;
use super::time::Time;
use super::wait::Deadlock;

/// One process, as the notes about it describe it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its id in the recording.
    pub id: ProcessId,
    /// How and when it entered the recording.
    pub birth: Birth,
    /// The programs that it ran, oldest first.
    pub images: Vec<Image>,
    /// Its latest command line, if it has rewritten that since its last exec, as `setproctitle` does.
    pub title: Option<String>,
    /// The name by which its last program knows it, such as `ForkPoolWorker-2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_name: Option<String>,
    /// The programs that it could not start, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_execs: Vec<FailedExec>,
    /// Its threads, in order of start. A tid may recur.
    pub threads: Vec<Thread>,
    /// The NVTX categories that it has named.
    pub categories: Vec<Category>,
    /// Why forkline stopped tracing it, if that happened.
    pub released: Option<Release>,
    /// How it ended, or `None` if it outlived the recording.
    pub end: Option<End>,
    /// Its state when forkline last examined it.
    #[serde(rename = "checkup")]
    pub snapshot: ProcessSnapshot,
    /// What is missing from its timeline.
    #[serde(rename = "tally")]
    pub losses: LossCounters,
    /// The `--hook` patterns that matched nowhere in the tree. Only the root has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched_hooks: Vec<UnmatchedHook>,
    /// The same for `--python-functions`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched_python_functions: Vec<UnmatchedHook>,
    /// How far `--python-functions` got with its interpreter, unless it inherited that from a fork.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_arming: Option<PythonArming>,
    /// The delay or trigger that the recording waited for in vain. Only the root has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_started: Option<Box<NeverStarted>>,
    /// How the attach went, if it was running without the hooks when forkline took it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Box<Attachment>>,
    /// Its use of CUDA, if it started CUDA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuda: Option<Box<Cuda>>,
    /// Whether its timeline has any Python frames.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_python_samples: bool,
    /// Why Python samples are missing, if any are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_gap: Option<PythonGap>,
    /// How sampling went, if there is anything to say of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Box<Sampling>>,
    /// Where it took the signal that killed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash_stack: Option<Box<CrashStack>>,
    /// Where that signal came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_source: Option<Box<SignalSource>>,
    /// The pipes and sockets that it has been seen to have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub descriptors: Vec<HeldDescriptor>,
    /// The addresses at which its programs have kept Python's GIL.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gils: Vec<Range<u64>>,
    /// The deadlocks whose first live member is one of its threads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deadlocks: Vec<Deadlock>,
    /// How many counted events it has in the recording. See [`super::Kind::is_counted`].
    #[serde(skip)]
    pub events: u64,
}

impl Process {
    /// Its pid, as forkline sees it.
    pub fn pid(&self) -> u32 {
        self.birth.pid
    }

    /// The last program that it ran.
    pub fn program(&self) -> Option<&Program> {
        self.images.last().map(|image| &*image.program)
    }

    /// The arguments of its last program.
    pub fn argv(&self) -> impl Iterator<Item = &str> + Clone {
        self.program().into_iter().flat_map(|program| program.argv.iter())
    }

    /// Its last failed exec, if it was forked to run a program and gave up with none.
    pub fn failed_start(&self) -> Option<&FailedExec> {
        let has_given_up = self.end.is_some_and(|end| matches!(end.status, Status::Exited(1..)));
        self.failed_execs.last().filter(|_| has_given_up && self.execs().next().is_none())
    }

    /// The programs that it loaded itself, without the one that it inherited from a fork.
    pub fn execs(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().filter(|image| !image.inherited)
    }

    /// The kept variables, as last known.
    pub fn environment(&self) -> Option<&BTreeMap<String, String>> {
        self.snapshot.environment.as_ref().or(self.program().map(|program| &program.environment))
    }

    /// Its rank in a distributed job, from the variables that launchers set.
    pub fn rank(&self) -> Option<&str> {
        let environment = self.environment()?;
        privacy::RANK_VARIABLES.iter().find_map(|&name| environment.get(name)).map(String::as_str)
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

    /// The thread's best name: NVTX's, or one that it has given the kernel, or Python's, or else the kernel's.
    pub fn thread_name<'a>(&self, thread: &'a Thread) -> &'a str {
        let names = [
            self.threads.first().map(|first| &*first.comm),
            self.program().map(Program::kernel_name),
            self.title.as_deref(),
        ];
        // A thread inherits the kernel's name. From 3.14, Python gives the kernel the start of its own.
        let mut origins = names.into_iter().chain([thread.python_name.as_deref()]).flatten();
        let is_derived = origins.any(|name| name.starts_with(&thread.comm));
        let python_name = thread.python_name.as_deref().filter(|_| is_derived);
        thread.given_name.as_deref().or(python_name).unwrap_or(&thread.comm)
    }

    /// The GPU that `work` ran on. `None` for a synchronisation that names no context, or if the notes on the device
    /// are damaged.
    pub fn device(&self, work: &GpuWork) -> Option<&Device> {
        self.cuda.as_ref()?.devices.get(work.device as usize)
    }

    /// The name that it gave to an NVTX category.
    pub fn category_name(&self, domain: &str, id: u32) -> Option<&str> {
        self.categories.iter().find(|known| known.id == id && known.domain == domain).map(|category| &*category.name)
    }
}
