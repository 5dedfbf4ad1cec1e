//! One process of a dump.

use std::os::unix::fs::MetadataExt;

use forkline_formats::model::{ObjectKind, WaitObject};
use forkline_tracer::Pid;
use forkline_tracer::proc::{Dir, OWN, Status, yama_scope};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::model::{Ender, ProcessDump, TaskDump, ThreadDump, Wait};
use super::programs::Program;
use super::thread::ThreadReader;
use super::{Tools, number};
use crate::sources::native::Symbolizer;
use crate::sources::process_memory::Process;
use crate::sources::python::{Interpreter, Task};
use crate::sources::stacks::naming;

const EXITED: &str = "it exited while it was being read";
const TASK_ATTEMPTS: usize = 3;

pub struct ProcessReader {
    pub pid: Pid,
    parent: Option<Pid>,
    identity: Identity,
    problem: Option<String>,
    /// `None` if its memory cannot be read.
    program: Option<Program>,
    threads: Vec<ThreadReader>,
}

impl ProcessReader {
    pub fn new(pid: Pid, tools: &mut Tools) -> Self {
        let (mut process, dir) = (Process::new(pid), Dir::of(pid));
        let status = dir.status().unwrap_or_default();
        let has_exited = status.has_exited() && !process.switch_thread();
        let parent = status.pid_field("PPid");
        let mut reader = Self {
            pid,
            parent,
            identity: Identity::read(pid, &process.dir(), parent),
            problem: None,
            program: None,
            threads: dir.threads().into_iter().map(ThreadReader::new).collect(),
        };
        // No process has memory at address 0, so the error says only whether it may be read.
        match process.read_up_to(0, 1).err().and_then(|error| error.raw_os_error()) {
            _ if has_exited && status.state() == Some('Z') => {
                reader.problem = Some("it has exited, and its parent has not yet waited for it".to_owned());
            }
            _ if has_exited => reader.problem = Some(EXITED.to_owned()),
            None | Some(libc::EFAULT) => {
                let (program, why) = tools.programs.open(process, &mut tools.modules);
                (reader.program, reader.problem) = (Some(program), why.map(|why| format!("no Python frames: {why}")));
            }
            Some(libc::ESRCH) => reader.problem = Some("no stacks: it is exiting, or is part of the kernel".to_owned()),
            Some(libc::ENOSYS) => reader.problem = Some("no stacks: this kernel has no process_vm_readv".to_owned()),
            Some(_) => reader.problem = Some(format!("no stacks: {}", denial(&dir, &status))),
        }
        reader
    }

    /// Returns how many threads need another look.
    pub fn look(&mut self, tools: &mut Tools, is_last: bool) -> usize {
        if let Some(interpreter) = self.program.as_mut().and_then(|program| program.interpreter.as_mut()) {
            interpreter.begin_round();
        }
        for thread in self.threads.iter_mut().filter(|thread| !thread.is_finished) {
            thread.look(self.program.as_mut(), tools, is_last);
        }
        self.threads.iter().filter(|thread| !thread.is_finished).count()
    }

    /// `waits` were read after the stacks, so a thread that has gone on to another call since gets none.
    pub fn add_waits(&mut self, waits: &mut FxHashMap<Pid, Wait>) {
        let tids = FxHashMap::from_iter(self.threads.iter().map(|thread| (thread.inner_tid(), number(thread.tid))));
        for thread in &mut self.threads {
            let wait = waits.remove(&thread.tid).filter(|_| thread.is_in_same_call());
            let Some(observation) = &mut thread.observation else { continue };
            observation.wait = wait;
            if let Some(gil) = &observation.gil {
                let holder = gil.holder.and_then(|holder| tids.get(&holder).copied());
                let enders = vec![Ender { pid: number(self.pid), tid: holder }];
                let objects = vec![WaitObject::new(ObjectKind::Gil, 0)];
                observation.wait = Some(Wait { objects, holder, enders, ..Wait::default() });
            }
        }
    }

    pub fn finish(self, symbolizer: &mut Symbolizer) -> ProcessDump {
        let Self { pid, parent, identity, mut problem, program, threads: readers } = self;
        let mut interpreter = program.and_then(|program| program.interpreter);
        let mut names = FxHashMap::from_iter(interpreter.as_mut().map(|it| it.thread_names()).unwrap_or_default());
        let mut threads = Vec::new();
        for thread in readers {
            let name = names.remove(&thread.inner_tid()).or_else(|| identity.kernel_name_of(thread.tid));
            threads.extend(thread.observation.map(|observation| ThreadDump {
                tid: number(thread.tid),
                name,
                state: observation.state,
                stack: naming::name(observation.stack, symbolizer),
                problem: observation.problem,
                wait: observation.wait,
            }));
        }
        if threads.is_empty() {
            problem.get_or_insert(EXITED.to_owned());
        }
        let (pid, parent, program) = (number(pid), parent.map_or(0, number), identity.program());
        let tasks = interpreter.as_deref_mut().map(read_tasks).unwrap_or_default();
        let label = identity.into_label(interpreter.and_then(|mut it| it.worker_name()));
        ProcessDump { pid, parent, program, label, problem, threads, tasks }
    }
}

/// A read fails if the program does not use asyncio, or if its list of tasks changes meanwhile.
fn read_tasks(interpreter: &mut Interpreter) -> Vec<TaskDump> {
    let tasks = (0..TASK_ATTEMPTS).find_map(|_| interpreter.tasks().ok()).unwrap_or_default();
    let named = |task: Task| Some(TaskDump { name: interpreter.task_name(&task)?, stack: task.frames? });
    tasks
        .into_iter()
        .filter_map(named)
        .sorted_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)))
        .collect()
}

/// Why the kernel refuses to show a process's memory, and what would fix that.
fn denial(dir: &Dir, status: &Status) -> &'static str {
    let is_root = nix::unistd::geteuid().is_root();
    // The kernel gives the files of a process that is not dumpable to root.
    let owner = std::fs::metadata(dir.path("status")).ok().map(|file| u64::from(file.uid()));
    match yama_scope() {
        Some(3..) => "kernel.yama.ptrace_scope is 3, which lets nobody read it until the machine restarts",
        _ if is_root => "the kernel refused access to it; grant CAP_SYS_PTRACE, and allow process_vm_readv",
        _ if status.number("Uid") != OWN.status.number("Uid") => {
            "it is another user's; run this as that user or as root"
        }
        _ if owner != status.number("Uid") => "it is not dumpable, or has changed its user; run this as root",
        Some(1) => "Yama lets only its ancestors read it; run this as root, or start the job with `forkline launch`",
        Some(2) => "kernel.yama.ptrace_scope is 2; run this as root",
        _ => "the kernel refused access to it; run this as root, or outside the container or sandbox",
    }
}
