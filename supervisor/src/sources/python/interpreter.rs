//! The Python of one process.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use forkline_formats::model::Frame;
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use super::code_cache::CodeCache;
use super::collector::{self, CollectorWatch};
use super::frame::Position;
use super::known_calls::KnownCalls;
use super::memory::{Memory, ReadError, Result, if_valid};
use super::objects::Objects;
use super::runtime::Runtime;
use super::stack_reader::{Outcome, Shared, StackReader};
use super::tasks::{Task, TaskReader};
use super::thread_names;
use super::threads::{ThreadState, Threads};
use super::worker_name::WorkerName;
use crate::logging::OrLog;
use crate::sources::process_memory::Process;

static GARBAGE_COLLECTION: LazyLock<Arc<Frame>> = LazyLock::new(|| Frame::native(Frame::GARBAGE_COLLECTION, "").into());

#[derive(Clone, Debug)]
pub struct PythonFrame {
    pub frame: Arc<Frame>,
    /// Whether it is the outermost frame of one call of the eval function. Before 3.11 every frame is.
    pub is_entry: bool,
    /// For an entry frame, an address in the C stack frame of that call. There is none before 3.10, and in 3.10 and
    /// 3.11 there may be none for a call that began or ended during the read.
    pub native_stack_address: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct PythonStack {
    /// Outermost first, and never empty. A thread that is collecting garbage has a last frame that says so.
    pub frames: Vec<PythonFrame>,
    position: Option<Position>,
}

impl PythonStack {
    pub fn is_in_event_loop(&self) -> bool {
        self.frames.iter().any(|it| it.frame.file.starts_with("asyncio/") || it.frame.file.starts_with("uvloop/"))
    }

    /// Whether a word on the C stack shows that the eval loop was at this stack's place.
    pub fn is_marked_by(&self, word: u64) -> bool {
        self.position.is_some_and(|position| position.is_marked_by(word))
    }
}

/// What has been read since [`Interpreter::begin_round`].
#[derive(Default)]
struct Round {
    newest_interpreter: Option<u64>,
    has_updated_threads: bool,
}

pub struct Interpreter {
    process: Process,
    runtime: Arc<Runtime>,
    round: Round,
    threads: Threads,
    /// By the address of the thread state.
    readers: FxHashMap<u64, (ThreadState, StackReader)>,
    codes: CodeCache,
    calls: KnownCalls,
    collector: CollectorWatch,
    worker_name: WorkerName,
    tasks: TaskReader,
}

impl Interpreter {
    pub(super) fn new(process: Process, runtime: Arc<Runtime>) -> Self {
        Self {
            process,
            runtime,
            round: Round::default(),
            threads: Threads::default(),
            readers: FxHashMap::default(),
            codes: CodeCache::new(process.tid),
            calls: KnownCalls::default(),
            collector: CollectorWatch::default(),
            worker_name: WorkerName::default(),
            tasks: TaskReader::default(),
        }
    }

    /// The same interpreter in a forked child. It reads nothing. The parent's modules may have changed since the fork,
    /// so the child's are searched afresh.
    pub fn in_fork(&self, pid: Pid) -> Self {
        Self { threads: self.threads.in_fork(), ..Self::new(Process::new(pid), self.runtime.clone()) }
    }

    /// Lets the next reads look for new threads, which they do once in a round at most.
    pub fn begin_round(&mut self) {
        self.round = Round::default();
    }

    /// The stack of the thread that has this id in its own PID namespace, or `None` if it has no Python frames now.
    pub fn stack(&mut self, inner_tid: u32) -> Result<Option<PythonStack>> {
        self.through_live_thread(|this| this.read_stack(inner_tid))
    }

    /// Memory is read through one thread, which may exit before the others.
    fn through_live_thread<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match read(self) {
            Err(ReadError::Gone) if self.process.switch_thread() => {
                self.codes.set_thread(self.process.tid);
                self.begin_round();
                read(self)
            }
            result => result,
        }
    }

    fn read_stack(&mut self, inner_tid: u32) -> Result<Option<PythonStack>> {
        let newest = self.newest_interpreter()?;
        // A thread that has frames can get more only in another interpreter.
        if self.threads.interpreters() != [newest] {
            self.update_threads()?;
        }
        let stack = self.known_stack(inner_tid)?;
        if stack.is_some() || self.round.has_updated_threads {
            return Ok(stack);
        }
        self.update_threads()?;
        self.known_stack(inner_tid)
    }

    /// Whether the thread has the same innermost frame, code and instruction as when `stack` was read. It may be false
    /// if the thread was moving then.
    pub fn is_still_at(&mut self, stack: &PythonStack) -> bool {
        stack.position.is_some_and(|position| position.is_current(&self.process, &self.runtime.layout))
    }

    /// The names from `threading`, by the ids that threads have in their own PID namespace.
    pub fn thread_names(&mut self) -> Vec<(u32, String)> {
        self.begin_round();
        let updated = self.through_live_thread(Self::update_threads);
        if updated.or_log(format_args!("list the Python threads of {}", self.process.pid)).is_none() {
            return Vec::new();
        }
        let objects = Objects { memory: &self.process, layout: &self.runtime.layout };
        let mut names = FxHashMap::default();
        // The main interpreter is the last, so its names win. One that has not imported `threading` has none.
        for &interpreter in self.threads.interpreters() {
            names.extend(thread_names::read(objects, interpreter).unwrap_or_default());
        }
        // A new thread may have the `pthread_t` of one that has ended, so each id is read anew.
        let with_tid = |(pthread, name)| Some((self.threads.tid_of(&self.process, pthread)?, name));
        names.into_iter().filter_map(with_tid).collect()
    }

    /// The name by which the program knows this process, if it is a worker. It follows [`Self::thread_names`].
    pub fn worker_name(&mut self) -> Option<String> {
        let objects = Objects { memory: &self.process, layout: &self.runtime.layout };
        self.worker_name.read(objects, *self.threads.interpreters().last()?)
    }

    /// The main interpreter's suspended asyncio tasks. It fails if the program has not imported asyncio.
    pub fn tasks(&mut self) -> Result<Vec<Task>> {
        self.through_live_thread(|this| {
            this.update_threads()?;
            let main = *this.threads.interpreters().last().ok_or(ReadError::Invalid)?;
            let objects = Objects { memory: &this.process, layout: &this.runtime.layout };
            this.tasks.read(objects, &this.runtime, &mut this.codes, main, &this.threads.addresses_in(main))
        })
    }

    pub fn task_name(&mut self, task: &Task) -> Option<String> {
        self.tasks.name_of(Objects { memory: &self.process, layout: &self.runtime.layout }, task).ok()
    }

    /// Whether a wait on this futex is one for a GIL. From 3.12 the GILs are known once a stack has been asked for.
    pub fn is_gil(&self, futex_address: u64) -> bool {
        self.gils().any(|gil| gil.contains(&futex_address))
    }

    pub fn gils(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.threads.gils(&self.runtime)
    }

    /// The thread that holds the GIL which this one would need. Both ids are those of their own PID namespace.
    pub fn gil_holder(&self, inner_tid: u32) -> Option<u32> {
        let holder =
            |state: &ThreadState| collector::gil_holder(&self.process, &self.runtime, state.identity.interpreter);
        let address = self.threads.of(inner_tid).iter().find_map(|state| holder(state).ok()?)?;
        self.threads.at(address).map(|state| state.tid).filter(|&tid| tid != inner_tid)
    }

    /// Whether `pc` is in the function that runs bytecode.
    pub fn is_eval(&self, pc: u64) -> bool {
        self.runtime.eval.contains(&pc)
    }

    /// Whether `pc` is in the program or library that holds the interpreter.
    pub fn is_own_code(&self, pc: u64) -> bool {
        self.runtime.module.contains(&pc)
    }

    /// Whether the executable is named otherwise than Python's own.
    pub fn is_embedded(&self) -> bool {
        self.runtime.is_embedded
    }

    /// 0 before the runtime starts and after it ends.
    fn newest_interpreter(&mut self) -> Result<u64> {
        let newest =
            self.round.newest_interpreter.map_or_else(|| self.process.word(self.runtime.interpreters_head, 0), Ok)?;
        Ok(*self.round.newest_interpreter.insert(newest))
    }

    fn update_threads(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.round.has_updated_threads, true) {
            return Ok(());
        }
        let newest = self.newest_interpreter()?;
        self.threads.update(&self.process, &self.runtime, newest)?;
        if self.readers.len() > 2 * self.threads.len() {
            self.readers.retain(|_, (state, _)| self.threads.has(state));
        }
        Ok(())
    }

    /// The stack from the thread's states that are known, one for each interpreter that it has entered.
    fn known_stack(&mut self, tid: u32) -> Result<Option<PythonStack>> {
        let mut shared =
            Shared { memory: &self.process, runtime: &self.runtime, codes: &mut self.codes, calls: &mut self.calls };
        let mut parts = Vec::new();
        for state in self.threads.of(tid).to_vec() {
            let known = self.readers.entry(state.address).or_insert_with(|| (state, StackReader::default()));
            if known.0 != state {
                *known = (state, StackReader::default());
            }
            match known.1.read(&mut shared, &state)? {
                Outcome::Stack(chain, position) => {
                    parts.push((state, PythonStack { frames: chain.into_frames(), position }));
                }
                Outcome::NoFrames => {}
                Outcome::Replaced => self.threads.remove(state.address),
            }
        }
        // The C stack grows down. Without addresses, the older interpreter is taken to have called the newer.
        parts.sort_by_key(|(state, stack)| {
            let age = self.threads.interpreters().iter().position(|&other| other == state.identity.interpreter);
            Reverse((stack.frames.iter().find_map(|frame| frame.native_stack_address), age))
        });
        if let Some((state, stack)) = parts.last_mut().filter(|(_, stack)| !stack.frames.is_empty()) {
            let is_collecting = self.collector.is_collecting(&self.process, &self.runtime, state, stack.position);
            if if_valid(is_collecting)? == Some(true) {
                let frame = GARBAGE_COLLECTION.clone();
                stack.frames.push(PythonFrame { frame, is_entry: false, native_stack_address: None });
            }
        }
        let joined = parts.into_iter().map(|(_, stack)| stack).reduce(|mut outer, inner| {
            outer.frames.extend(inner.frames);
            PythonStack { frames: outer.frames, position: inner.position }
        });
        Ok(joined.filter(|stack| !stack.frames.is_empty()))
    }
}
