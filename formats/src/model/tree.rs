//! The process tree that a series of notes describes.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::descriptor::update_descriptors;
use super::failed_exec;
use super::lifecycle::{Birth, Origin, ProcessId};
use super::note::Change;
use super::process::Process;
use super::program::{Hooks, Image};
use super::snapshot::ProcessSnapshot;
use super::thread::Thread;
use super::time::{MAX_TIME, Time};

/// The most category names kept for a process. Each lookup searches them all.
const MAX_CATEGORIES: usize = 4096;
/// The most GILs, and the most deadlocks, kept for a process.
const MAX_KEPT: usize = 16;
/// Up to this many threads, a search is quicker than an index.
const FEW_THREADS: usize = 64;
/// The kernel keeps this much of a program's name for its threads.
const COMM_CHARS: usize = 15;

/// The processes of a recording. Any series of changes gives a sound tree: a process that is mentioned exists, and a
/// parent's id is lower than its child's.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    processes: BTreeMap<ProcessId, Box<Process>>,
    /// An index for each process that has many threads, made when it is first needed.
    thread_indexes: FxHashMap<ProcessId, ThreadIndex>,
}

#[derive(Clone, Debug, Default)]
struct ThreadIndex {
    /// For each tid, the position in `Process::threads` of the latest thread that has it.
    positions: FxHashMap<u32, usize>,
    /// How many of the process's threads are indexed.
    len: usize,
}

impl Tree {
    /// The process with this id.
    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.processes.get(&id).map(|process| &**process)
    }

    /// Every process, with parents before their children.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Process> + ExactSizeIterator + Clone {
        self.processes.values().map(|process| &**process)
    }

    /// The number of processes.
    pub fn len(&self) -> usize {
        self.processes.len()
    }

    /// Whether there are no processes.
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    /// The process that created `process`, if the tree has that one.
    pub fn parent(&self, process: &Process) -> Option<&Process> {
        self.get(process.birth.parent?)
    }

    /// The process, its parent, and so on up to a root.
    pub(crate) fn lineage(&self, id: ProcessId) -> impl Iterator<Item = &Process> {
        std::iter::successors(self.get(id), |process| self.parent(process))
    }

    /// Each parent's children in order of birth. The roots are under `None`.
    pub fn children(&self) -> BTreeMap<Option<ProcessId>, Vec<&Process>> {
        let mut children: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for process in self.iter() {
            children.entry(self.parent(process).map(|parent| parent.id)).or_default().push(process);
        }
        children
    }

    /// Takes in a process that [`Self::remove`] has taken out of another tree.
    pub fn insert(&mut self, process: Box<Process>) {
        self.thread_indexes.remove(&process.id);
        self.processes.insert(process.id, process);
    }

    /// Takes a process out of the tree. Its children stay.
    pub fn remove(&mut self, id: ProcessId) -> Option<Box<Process>> {
        self.thread_indexes.remove(&id);
        self.processes.remove(&id)
    }

    pub(crate) fn entry(&mut self, id: ProcessId) -> &mut Process {
        self.processes.entry(id).or_insert_with(|| Box::new(Process { id, ..Process::default() }))
    }

    /// The latest thread with this tid. A thread that was never seen to start is added.
    fn thread(&mut self, id: ProcessId, tid: u32) -> &mut Thread {
        let process = self.processes.entry(id).or_insert_with(|| Box::new(Process { id, ..Process::default() }));
        let position = if process.threads.len() <= FEW_THREADS {
            process.threads.iter().rposition(|thread| thread.tid == tid)
        } else {
            let ThreadIndex { positions, len } = self.thread_indexes.entry(id).or_default();
            let newer = process.threads.iter().enumerate().skip(std::mem::replace(len, process.threads.len()));
            positions.extend(newer.map(|(position, thread)| (thread.tid, position)));
            positions.get(&tid).copied()
        };
        let position = position.unwrap_or_else(|| {
            start_thread(process, tid, process.birth.time, None);
            process.threads.len() - 1
        });
        &mut process.threads[position]
    }

    /// Applies a change to the process `id`, which is added if it is new.
    pub fn apply(&mut self, id: ProcessId, change: Change) {
        match change {
            Change::Born(birth) => self.add(id, birth),
            Change::Exec(image) => self.exec(id, image),
            Change::ExecFailed(failure) => failed_exec::add(&mut self.entry(id).failed_execs, *failure),
            Change::InjectionFailed(why) => {
                if let Some(image) = self.entry(id).images.last_mut() {
                    Arc::make_mut(&mut image.program).hooks = Hooks::Failed(why);
                }
            }
            Change::Title(title) => self.entry(id).title = Some(title),
            Change::WorkerName(name) => self.entry(id).worker_name = Some(name),
            Change::ThreadStarted { tid, time, creator } => start_thread(self.entry(id), tid, time, creator),
            Change::ThreadEnded { tid, time } => self.thread(id, tid).end = Some(time),
            Change::ThreadComm { tid, name } => self.thread(id, tid).comm = name,
            Change::ThreadNamed { tid, name } => self.thread(id, tid).given_name = Some(name),
            Change::ThreadPythonName { tid, name } => self.thread(id, tid).python_name = Some(name),
            Change::ThreadTimes { tid, times } => self.thread(id, tid).times = Some(times),
            Change::CategoryNamed(category) => {
                let categories = &mut self.entry(id).categories;
                categories.retain(|known| (known.id, &known.domain) != (category.id, &category.domain));
                if categories.len() < MAX_CATEGORIES {
                    categories.push(category);
                }
            }
            Change::Snapshot(snapshot) => self.entry(id).snapshot.update(snapshot),
            Change::Losses(losses) => self.entry(id).losses = losses,
            Change::Cuda(cuda) => self.entry(id).cuda = Some(cuda),
            Change::HooksUnmatched(hooks) => self.entry(id).unmatched_hooks = hooks,
            Change::PythonFunctionsUnmatched(patterns) => self.entry(id).unmatched_python_functions = patterns,
            Change::PythonArming(arming) => self.entry(id).python_arming = Some(arming),
            Change::NeverStarted(awaited) => self.entry(id).never_started = Some(Box::new(awaited)),
            Change::Attached(attachment) => self.entry(id).attachment = Some(Box::new(attachment)),
            Change::PythonSampled => self.entry(id).has_python_samples = true,
            Change::PythonGap(gap) => self.entry(id).python_gap = gap,
            Change::Sampling(sampling) => self.entry(id).sampling = Some(sampling),
            Change::CrashStack(stack) => self.entry(id).crash_stack = Some(stack),
            Change::SignalSource(source) => self.entry(id).signal_source = Some(source),
            Change::Descriptors { time, held } => update_descriptors(&mut self.entry(id).descriptors, time, held),
            Change::Gil(gil) => keep_latest(&mut self.entry(id).gils, gil, PartialEq::eq),
            Change::Deadlock(deadlock) => {
                keep_latest(&mut self.entry(id).deadlocks, *deadlock, |known, new| known.found == new.found)
            }
            Change::Released(reason) => self.entry(id).released = Some(reason),
            Change::Ended(end) => {
                let process = self.entry(id);
                process.end = Some(end);
                for thread in &mut process.threads {
                    thread.end.get_or_insert(end.time);
                }
            }
        }
    }

    fn add(&mut self, id: ProcessId, mut birth: Birth) {
        birth.parent = birth.parent.filter(|&parent| parent < id);
        // A full chunk of the process's events may have reached the file before this note.
        let events = self.get(id).map_or(0, |known| known.events);
        let mut process = Process { id, events, ..Process::default() };
        let mut first = Thread { tid: birth.pid, start: birth.time, ..Thread::default() };
        let was_seen_to_fork = !matches!(birth.origin, Origin::Found | Origin::Attached);
        if let Some(parent) = birth.parent.filter(|_| was_seen_to_fork).and_then(|id| self.get(id)) {
            let inherit = |image: &Image| Image {
                time: birth.time,
                inherited: true,
                cwd: birth.cwd.clone(),
                program: image.program.clone(),
                ..Image::default()
            };
            process.images = Vec::from_iter(parent.images.last().map(inherit));
            process.title = parent.title.clone();
            process.categories = parent.categories.clone();
            process.gils = parent.gils.clone();
            first.comm = parent.thread(birth.parent_tid).map(|thread| thread.comm.clone()).unwrap_or_default();
        }
        self.thread_indexes.remove(&id);
        self.processes.insert(id, Box::new(Process { birth, threads: vec![first], ..process }));
    }

    fn exec(&mut self, id: ProcessId, image: Image) {
        let pid = self.entry(id).pid();
        let survivor = self.thread(id, pid);
        (survivor.end, survivor.python_name) = (None, None);
        survivor.comm = image.program.kernel_name().chars().take(COMM_CHARS).collect();
        let process = self.entry(id);
        for other in process.threads.iter_mut().filter(|thread| thread.tid != pid) {
            other.end = other.end.or(Some(image.time));
        }
        (process.title, process.worker_name) = (None, None);
        if let Some(replaced) = process.images.last_mut() {
            replaced.seen_peak_rss_bytes = process.snapshot.peak_rss_bytes;
        }
        process.snapshot = ProcessSnapshot { cpu_ns: process.snapshot.cpu_ns, ..ProcessSnapshot::default() };
        process.images.reserve_exact(1);
        process.images.push(image);
    }

    /// A copy of the process for a new segment, without its earlier programs and ended threads. The tree forgets those
    /// threads too.
    pub fn restate(&mut self, id: ProcessId) -> Process {
        self.forget_ended_threads(id);
        let mut present = self.entry(id).clone();
        present.images.drain(..present.images.len().saturating_sub(1));
        present
    }

    /// Keeps a long-lived process from growing with every thread that it has had.
    pub fn forget_ended_threads(&mut self, id: ProcessId) {
        self.thread_indexes.remove(&id);
        self.entry(id).threads.retain(|thread| thread.end.is_none());
    }

    /// Takes in what [`Self::restate`] made, and keeps any history that is known already.
    pub(crate) fn apply_restated(&mut self, mut present: Process) {
        present.birth.parent = present.birth.parent.filter(|&parent| parent < present.id);
        self.thread_indexes.remove(&present.id);
        let known = self.entry(present.id);
        let past = std::mem::take(known);
        let first_restated = present.images.first().map_or(Time::MAX, |image| image.time);
        present.images.splice(..0, past.images.into_iter().filter(|image| image.time < first_restated));
        present.threads.extend(past.threads.into_iter().filter(|thread| thread.end.is_some()));
        present.threads.sort_by_key(|thread| thread.start);
        *known = Process { events: past.events, ..present };
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.processes.values_mut().map(|process| &mut **process)
    }

    /// Bounds every time by the start of the process's recording and by [`MAX_TIME`], and returns the latest.
    pub(crate) fn clamp_times(&mut self, start_of: impl Fn(ProcessId) -> Time) -> Time {
        let mut latest = 0;
        for process in self.processes.values_mut() {
            let earliest = start_of(process.id);
            let threads = process.threads.iter_mut().flat_map(|thread| [Some(&mut thread.start), thread.end.as_mut()]);
            let images = process.images.iter_mut().map(|image| &mut image.time);
            let birth_and_end = [Some(&mut process.birth.time), process.end.as_mut().map(|end| &mut end.time)];
            for time in threads.chain(birth_and_end).flatten().chain(images) {
                *time = (*time).max(earliest).min(MAX_TIME);
                latest = latest.max(*time);
            }
        }
        latest
    }
}

/// Adds `new` in place of any item that `is_same`, and drops the oldest item if there are too many.
fn keep_latest<T>(items: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) {
    items.retain(|known| !is_same(known, &new));
    items.drain(..items.len().saturating_sub(MAX_KEPT - 1));
    items.push(new);
}

fn start_thread(process: &mut Process, tid: u32, start: Time, creator: Option<u32>) {
    let comm = process.threads.first().map(|first| first.comm.clone()).unwrap_or_default();
    process.threads.push(Thread { tid, start, creator, comm, ..Thread::default() });
}
