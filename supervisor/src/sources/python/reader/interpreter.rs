//! One process's interpreter, as py-spy reads it.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use forkline_formats::model::{ThreadStack, text};
use forkline_tracer::proc::{Dir, OWN};
use py_spy::config::{LineNo, LockingStrategy};
use py_spy::{Config, Frame, PythonSpy, StackTrace};
use rustc_hash::FxHashMap;

use super::memory;
use super::threads::Threads;

/// A name takes a search of `sys.modules`. A new thread's is looked for often, and then less and less.
const NAME_INTERVALS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));
const MAX_ATTEMPTS: u32 = 4;
const MAX_NAME_CHARS: usize = 256;
/// Some programs make up a file name for each function that they generate.
const MAX_CACHED_FILES: usize = 8192;

pub struct Interpreter {
    /// py-spy's state holds addresses and no process, so forks share it.
    spy: Rc<RefCell<PythonSpy>>,
    threads: Threads,
    /// Each thread's outermost frame in the last sample, by `pthread_t`.
    roots: FxHashMap<u64, Frame>,
    names_due: Instant,
    name_interval: Duration,
    /// Failed samples in a row.
    pub failures: u32,
}

impl Interpreter {
    pub fn find(dir: Dir) -> Result<Self> {
        let config = Config { blocking: LockingStrategy::NonBlocking, lineno: LineNo::First, ..Config::default() };
        let mut spy = PythonSpy::new(number_in_proc(&dir.path(""))?, &config)?;
        // From here on py-spy uses this pid only to read the state of every thread at each sample, which is slow among
        // hundreds of native threads and cannot be turned off. The reader has one thread.
        spy.process.pid = number_in_proc(&OWN.path)?;
        Ok(Self::new(Rc::new(spy.into()), dir))
    }

    fn new(spy: Rc<RefCell<PythonSpy>>, dir: Dir) -> Self {
        let (names_due, name_interval) = (Instant::now(), NAME_INTERVALS.0);
        Self { spy, threads: Threads::new(dir), roots: FxHashMap::default(), names_due, name_interval, failures: 0 }
    }

    /// The same interpreter in a forked child, unless it has none there. This saves parsing its symbols again.
    pub fn in_fork(&self, dir: Dir) -> Option<Self> {
        let child = Self::new(self.spy.clone(), dir);
        child.traces(false).is_ok_and(|traces| !traces.is_empty()).then_some(child)
    }

    pub fn read(&mut self, wants_names: bool) -> Result<Vec<ThreadStack>> {
        let now = Instant::now();
        let with_names = wants_names || now >= self.names_due;
        let traces = self.untorn_traces(with_names);
        self.failures = if traces.is_ok() { 0 } else { self.failures + 1 };
        let traces = traces?;
        let threads = self.threads.identify(&traces);
        if std::mem::take(&mut self.threads.has_new_thread) {
            (self.names_due, self.name_interval) = (now, NAME_INTERVALS.0);
        } else if with_names {
            self.names_due = now + self.name_interval;
            self.name_interval = (2 * self.name_interval).min(NAME_INTERVALS.1);
        }
        let stack = |(trace, thread): (StackTrace, Option<_>)| {
            let (tid, is_running) = thread?;
            let name = trace.thread_name.map(|name| text::shorten(&name, MAX_NAME_CHARS).into_owned());
            Some(ThreadStack { tid, name, is_running, frames: trace.frames.iter().rev().map(describe).collect() })
        };
        Ok(traces.into_iter().zip(threads).filter_map(stack).collect())
    }

    /// A return or a yield in the middle of a read can make it fail, or cut a stack off from its callers. A thread's
    /// outermost frame seldom changes, so a new one is believed only when every attempt shows a change.
    fn untorn_traces(&mut self, with_names: bool) -> Result<Vec<StackTrace>> {
        let is_rooted =
            |trace: &StackTrace| self.roots.get(&trace.thread_id).is_none_or(|root| Some(root) == trace.frames.last());
        let mut traces = self.traces(with_names);
        for _ in 1..MAX_ATTEMPTS {
            if traces.as_ref().is_ok_and(|traces| traces.iter().all(is_rooted)) {
                break;
            }
            traces = self.traces(with_names).or(traces);
        }
        let traces = traces?;
        self.roots = traces.iter().filter_map(|trace| Some((trace.thread_id, trace.frames.last()?.clone()))).collect();
        Ok(traces)
    }

    /// Only the threads that have frames.
    fn traces(&self, with_names: bool) -> Result<Vec<StackTrace>> {
        let mut spy = self.spy.borrow_mut();
        spy.config.collect_thread_names = with_names;
        // py-spy keeps names by `pthread_t`, which the next thread reuses.
        spy.python_thread_names.clear();
        if spy.short_filenames.len() > MAX_CACHED_FILES {
            spy.short_filenames.clear();
        }
        memory::refresh();
        let mut traces = spy.get_stack_traces()?;
        traces.retain(|trace| !trace.frames.is_empty());
        Ok(traces)
    }
}

/// The line is where the function begins, so that a frame keeps its name while it runs.
fn describe(frame: &Frame) -> String {
    let file = frame.short_filename.as_ref().unwrap_or(&frame.filename);
    format!("{} ({}:{})", text::shorten(&frame.name, MAX_NAME_CHARS), text::shorten(file, MAX_NAME_CHARS), frame.line)
}

/// py-spy makes paths from a pid, and `/proc` may be that of an outer PID namespace.
fn number_in_proc(dir: &Path) -> Result<py_spy::Pid> {
    dir.file_name().and_then(|name| name.to_str()?.parse().ok()).context("/proc does not show it")
}
