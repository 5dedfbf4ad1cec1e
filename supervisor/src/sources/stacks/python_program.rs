//! The Python side of one program: when to look for an interpreter, and when a failure becomes a finding.

use forkline_formats::Time;
use forkline_formats::model::{PythonGap, Sampling};
use forkline_tracer::Pid;

use super::messages::{Note, Outbox};
use super::task_series::TaskSeries;
use crate::sources::native::NativeStack;
use crate::sources::process_memory::Process;
use crate::sources::python::{Finder, Found, Interpreter, PythonStack, ReadError};
use crate::sources::waits::thread::SystemCall;
use crate::sys::clock::Clock;

const MS: Time = 1_000_000;
const LONGEST_PAUSE: Time = 500 * MS;
/// An interpreter cannot be read while it starts or ends, so only failures that last this long are reported.
const FAILURE_GRACE: Time = 500 * MS;
/// The pause after a search that could not be finished. It doubles with each such search, of which an idle program gets
/// this many.
const FIRST_RETRY_DELAY: Time = MS;
const MAX_RETRIES: u32 = 9;
/// A new thread's name is looked for often, and then less and less.
const MIN_NAME_INTERVAL: Time = 5 * MS;
const MAX_NAME_INTERVAL: Time = 1000 * MS;

pub enum Read {
    Stack(PythonStack),
    NoFrames,
    Failed,
}

#[derive(Default)]
pub struct PythonProgram {
    interpreter: Option<Box<Interpreter>>,
    /// When to search next, if the program has run since the last search.
    search_due: Option<Time>,
    /// How much library code the program had when it was found to have no Python.
    library_kilobytes: Option<u64>,
    /// How many searches in a row could not be finished.
    retries: u32,
    failing_since: Option<Time>,
    /// It has a Python that cannot be read, so it is not searched again.
    is_unsupported: bool,
    /// When to read the threads' names next, if any has run since the last time.
    names_due: Option<Time>,
    name_interval: Time,
    /// The CPU time of its Python threads while they had no CPU samples.
    unsampled_ns: u64,
    /// The part of that in long native calls.
    unsampled_native_ns: u64,
    tasks: TaskSeries,
}

impl PythonProgram {
    pub fn in_fork(&self, pid: Pid) -> Self {
        let interpreter = self.interpreter.as_ref().map(|interpreter| Box::new(interpreter.in_fork(pid)));
        Self { interpreter, library_kilobytes: self.library_kilobytes, ..Self::default() }
    }

    pub fn interpreter(&mut self) -> Option<&mut Interpreter> {
        self.interpreter.as_deref_mut()
    }

    /// Whether there is something to do even if the program does not run again.
    pub fn has_work(&self) -> bool {
        self.search_due.is_some() || self.names_due.is_some() || self.tasks.is_due()
    }

    /// A program that has run may have loaded Python, or named a thread. What has been so for long is unlikely to
    /// change soon.
    pub fn note_activity(&mut self, now: Time, age: Time, is_first: bool) {
        if self.interpreter.is_some() {
            self.names_due.get_or_insert(now + self.name_interval);
            self.tasks.note_activity(now);
        } else if !self.is_unsupported {
            self.search_due.get_or_insert(now + if is_first { 0 } else { (age / 4).min(LONGEST_PAUSE) });
        }
    }

    pub fn note_new_thread(&mut self, now: Time) {
        if self.interpreter.is_some() {
            (self.names_due, self.name_interval) = (Some(now), 0);
        }
    }

    /// Returns whether it has just found an interpreter.
    pub fn search_if_due(&mut self, pid: Pid, finder: &mut Finder, now: Time, out: &mut Outbox) -> bool {
        if self.search_due.take_if(|due| *due <= now).is_none() {
            return false;
        }
        // A list of mappings can be long, and holds up the process while it is read.
        let mut process = Process::new(pid);
        let library_kilobytes = read_library_kilobytes(&mut process);
        if library_kilobytes.is_some() && library_kilobytes == self.library_kilobytes {
            return false;
        }
        match finder.find(process) {
            Ok(Found::Nothing) => (self.library_kilobytes, self.retries) = (library_kilobytes, 0),
            Ok(Found::TryAgain) if self.retries < MAX_RETRIES => {
                self.search_due = Some(now + (FIRST_RETRY_DELAY << self.retries));
                self.retries += 1;
            }
            // The next search comes when the program has run again.
            Ok(Found::TryAgain) => {}
            Ok(Found::Interpreter(interpreter)) => {
                (self.interpreter, self.names_due) = (Some(interpreter), Some(now));
                // A program that embeds Python may start it late. Then nothing was missed.
                if self.failing_since.take().is_some() {
                    out.note(Note::PythonGap(None));
                }
            }
            Err(gap @ PythonGap::Unsupported(_)) => {
                out.note(Note::PythonGap(Some(gap)));
                self.is_unsupported = true;
            }
            // A process that has given up its memory is only waiting to be reaped.
            Err(_) if process.dir().rss_bytes().is_none() => {}
            Err(gap) if self.has_failed_for_long(now) => out.note(Note::PythonGap(Some(gap))),
            Err(_) => self.search_due = Some(now + FAILURE_GRACE / 10),
        }
        self.interpreter.is_some()
    }

    fn has_failed_for_long(&mut self, now: Time) -> bool {
        now - *self.failing_since.get_or_insert(now) >= FAILURE_GRACE
    }

    pub fn begin_round(&mut self) {
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.begin_round();
        }
    }

    pub fn read(&mut self, inner_tid: u32, now: Time, totals: &mut Sampling, out: &mut Outbox) -> Read {
        let Some(interpreter) = &mut self.interpreter else { return Read::NoFrames };
        let error = match interpreter.stack(inner_tid) {
            Ok(None) => return Read::NoFrames,
            Ok(Some(stack)) => {
                totals.python_reads += 1;
                self.failing_since = None;
                if !self.tasks.is_wanted && stack.is_in_event_loop() {
                    self.tasks.is_wanted = true;
                    self.tasks.note_activity(now);
                }
                return Read::Stack(stack);
            }
            Err(ReadError::Gone) => return Read::Failed,
            Err(error) => error,
        };
        totals.python_reads += 1;
        totals.python_failures += 1;
        if totals.python_failures.is_power_of_two() {
            log::debug!(
                "cannot read the Python stack of thread {inner_tid} (failure {}): {error}",
                totals.python_failures
            );
        }
        if self.has_failed_for_long(now) {
            let is_denied = matches!(error, ReadError::Denied);
            let gap = if is_denied { PythonGap::Denied } else { PythonGap::Unreadable(error.to_string()) };
            out.note(Note::PythonGap(Some(gap)));
            self.failing_since = None;
        }
        Read::Failed
    }

    /// By the threads' ids in their own PID namespace. It notes the process's own name too.
    pub fn names_if_due(&mut self, now: Time, out: &mut Outbox) -> Vec<(u32, String)> {
        let Some((_, interpreter)) = self.names_due.take_if(|due| *due <= now).zip(self.interpreter.as_mut()) else {
            return Vec::new();
        };
        self.name_interval = (2 * self.name_interval).clamp(MIN_NAME_INTERVAL, MAX_NAME_INTERVAL);
        let names = interpreter.thread_names();
        if let Some(name) = interpreter.worker_name() {
            out.note(Note::WorkerName(name));
        }
        names
    }

    pub fn sample_tasks_if_due(&mut self, clock: &Clock, out: &mut Outbox) {
        if let Some(interpreter) = &mut self.interpreter {
            self.tasks.sample_if_due(interpreter, clock, out);
        }
    }

    pub fn end_tasks(&mut self, time: Time, out: &mut Outbox) {
        self.tasks.end(time, out);
    }

    pub fn is_still_at(&mut self, stack: &PythonStack) -> bool {
        self.interpreter().is_some_and(|interpreter| interpreter.is_still_at(stack))
    }

    pub fn is_gil_wait(&self, call: &SystemCall) -> bool {
        self.interpreter.as_ref().is_some_and(|interpreter| is_gil_wait(call, interpreter))
    }

    pub fn has_eval_frame(&self, stack: &NativeStack) -> bool {
        self.interpreter.as_ref().is_some_and(|it| stack.frames.iter().any(|frame| it.is_eval(frame.pc)))
    }

    pub fn count_cpu(&mut self, ns: u64, is_in_native_call: bool) {
        self.unsampled_ns += ns;
        self.unsampled_native_ns += if is_in_native_call { ns } else { 0 };
    }

    /// The CPU time of long native calls that had no samples. A short loop is at one instruction by chance now and
    /// then, so it counts only if it is most of the time.
    pub fn take_unsampled_ns(&mut self) -> u64 {
        let all = std::mem::take(&mut self.unsampled_ns);
        let in_native_calls = std::mem::take(&mut self.unsampled_native_ns);
        if 2 * in_native_calls > all { in_native_calls } else { 0 }
    }
}

pub fn is_gil_wait(call: &SystemCall, interpreter: &Interpreter) -> bool {
    i64::from(call.number) == libc::SYS_futex && interpreter.is_gil(call.arguments[0])
}

/// A leader that has exited shows no memory, so this may switch to another thread.
fn read_library_kilobytes(process: &mut Process) -> Option<u64> {
    let read = |process: Process| process.dir().status().ok()?.number("VmLib");
    read(*process).or_else(|| if process.switch_thread() { read(*process) } else { None })
}
