//! Finds the kernel's thread behind each of Python's, and whether it is running.

use forkline_tracer::PTHREAD_TID_OFFSETS;
use forkline_tracer::proc::Dir;
use py_spy::StackTrace;
use rustc_hash::FxHashMap;

use super::memory;

#[derive(Clone, Copy)]
struct Task {
    /// Its name under `/proc/PID/task`.
    entry: u32,
    /// In forkline's PID namespace.
    tid: u32,
}

pub struct Threads {
    dir: Dir,
    /// By the id that the thread has in its own PID namespace.
    tasks: FxHashMap<u32, Task>,
    /// Whether a thread has been found since this was last cleared.
    pub has_new_thread: bool,
}

impl Threads {
    pub fn new(dir: Dir) -> Self {
        Self { dir, tasks: FxHashMap::default(), has_new_thread: false }
    }

    /// The id of each trace's thread and whether it is running, or `None` if it is gone.
    pub fn identify(&mut self, traces: &[StackTrace]) -> Vec<Option<(u32, bool)>> {
        let found = Vec::from_iter(traces.iter().map(|trace| self.state(trace)));
        if found.iter().all(Option::is_some) {
            return found;
        }
        self.list_tasks();
        traces.iter().zip(found).map(|(trace, found)| found.or_else(|| self.state(trace))).collect()
    }

    /// Python has kept the kernel's id since 3.11, and its first releases leave the parent's there after a fork.
    fn state(&self, trace: &StackTrace) -> Option<(u32, bool)> {
        let in_libc = |offset| memory::read_u32((trace.thread_id as usize).checked_add(offset)?);
        let in_python = trace.os_thread_id.map(|id| id as u32);
        let mut candidates = in_python.into_iter().chain(PTHREAD_TID_OFFSETS.into_iter().filter_map(in_libc));
        let task = candidates.find_map(|id| self.tasks.get(&id))?;
        let stat = self.dir.read(&format!("task/{}/stat", task.entry)).ok()?;
        let state = stat.get(memchr::memrchr(b')', &stat)? + 2)?;
        Some((task.tid, *state == b'R'))
    }

    fn list_tasks(&mut self) {
        let known: FxHashMap<_, _> = self.tasks.drain().map(|(inner, task)| (task.entry, (inner, task))).collect();
        let entries = std::fs::read_dir(self.dir.path("task")).into_iter().flatten().flatten();
        for entry in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            self.has_new_thread |= !known.contains_key(&entry);
            self.tasks.extend(known.get(&entry).copied().or_else(|| look_up(entry)));
        }
    }
}

fn look_up(entry: u32) -> Option<(u32, Task)> {
    let status = Dir::from_proc_id(entry.into()).status().ok()?;
    let number = |pid: Option<forkline_tracer::Pid>| pid.map_or(entry, |pid| pid.as_raw() as u32);
    Some((number(status.inner_pid()), Task { entry, tid: number(status.pid()) }))
}
