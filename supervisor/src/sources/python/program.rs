//! One program in one process: when it is worth a look, and when a failure to read it becomes a finding.

use std::fs::File;
use std::io::ErrorKind;

use forkline_formats::model::{PythonGap, ThreadStack};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::sys::time::TimeSpec;
use nix::time::ClockId;

use super::client::{Client, Failure};
use super::protocol::{ProgramKey, Reply, Request};
use crate::sys::clock::Clock;

const LONGEST_PAUSE: Time = 1_000_000_000;
/// An interpreter cannot be read while it starts or ends, so only failures that last this long are reported.
const FAILURE_GRACE: Time = 500_000_000;
/// Through this many failures in a row, the last stacks stand.
const BRIDGED_FAILURES: u32 = 2;
/// The reader's death may have another cause than the process that it was reading.
const MAX_READER_FAILURES: u32 = 3;

pub struct Sample {
    pub id: ProcessId,
    /// When the program that was sampled began.
    pub program_start: Time,
    /// Every thread that has a Python frame.
    pub stacks: Vec<ThreadStack>,
    pub gap: Option<PythonGap>,
}

/// What is known to stay true for as long as the process uses no CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Settled {
    Nothing,
    /// No thread was running. A running one's CPU time may lag by a tick.
    Stacks,
    Everything,
}

pub struct Program {
    id: ProcessId,
    pid: Pid,
    key: ProgramKey,
    program_start: Time,
    forked_from: Option<ProgramKey>,
    is_python: bool,
    reader_knows_it: bool,
    due: Time,
    cpu_clock: Option<ClockId>,
    cpu_time: Option<TimeSpec>,
    settled: Settled,
    /// When the present run of failures began, and its length.
    failures: Option<(Time, u32)>,
    reader_failures: u32,
    /// Why the program is not read any more. Its forks would fare no better.
    permanent_gap: Option<PythonGap>,
}

impl Program {
    pub fn new(id: ProcessId, pid: Pid, key: ProgramKey, program_start: Time, parent: Option<&Self>) -> Self {
        Self {
            id,
            pid,
            key,
            program_start,
            // A parent that has not been read may itself be a fresh fork.
            forked_from: parent.and_then(|it| if it.reader_knows_it { Some(it.key) } else { it.forked_from }),
            is_python: parent.is_some_and(|parent| parent.is_python),
            reader_knows_it: false,
            due: 0,
            cpu_clock: None,
            cpu_time: None,
            settled: Settled::Nothing,
            failures: None,
            reader_failures: 0,
            permanent_gap: parent.and_then(|parent| parent.permanent_gap.clone()),
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.due <= now
    }

    /// Has even an idle process sampled again.
    pub fn forget_stacks(&mut self) {
        self.settled = Settled::Nothing;
    }

    pub fn retire(self, client: &mut Client) {
        if self.reader_knows_it {
            client.forget(self.key);
        }
    }

    /// `None` if there is nothing new to say. An idle process costs one system call.
    pub fn sample(&mut self, client: &mut Client, clock: Clock) -> Option<(Time, Sample)> {
        let now = clock.now();
        if let Some(inherited) = self.permanent_gap.take() {
            return self.give_up(inherited, now);
        }
        if !self.is_python {
            self.back_off(self.program_start, now);
        }
        self.cpu_clock = self.cpu_clock.or_else(|| nix::time::clock_getcpuclockid(self.pid).ok());
        let cpu_time = self.cpu_clock.and_then(|clock| clock.now().ok());
        let has_run = std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time || cpu_time.is_none();
        if !has_run && self.settled == Settled::Everything {
            return None;
        }
        let wants_names = !has_run && self.settled == Settled::Stacks;
        self.settled = Settled::Nothing;
        let dir = Dir::of(self.pid);
        let memory = match File::open(dir.path("mem")) {
            Ok(memory) => memory,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return self.denied(&dir, now),
            Err(error) => return self.is_python.then(|| self.failed(PythonGap::Unreadable(error.to_string()), now))?,
        };
        let (program, pid, forked_from) = (self.key, self.pid.as_raw(), self.forked_from);
        self.reader_knows_it = true;
        match client.ask(Request { program, pid, forked_from, wants_names, forgotten: Vec::new() }, &memory) {
            Ok(reply) => self.take_reply(reply, wants_names, clock),
            Err(failure) => self.reader_failed(failure, clock.now()),
        }
    }

    fn take_reply(&mut self, reply: Reply, has_names: bool, clock: Clock) -> Option<(Time, Sample)> {
        let was_python = std::mem::replace(&mut self.is_python, !matches!(reply, Reply::NotPython));
        match reply {
            Reply::Stacks { monotonic_ns, stacks } => {
                (self.due, self.failures, self.reader_failures) = (0, None, 0);
                if stacks.iter().all(|stack| !stack.is_running) {
                    self.settled = if has_names { Settled::Everything } else { Settled::Stacks };
                }
                let time = monotonic_ns.saturating_sub(clock.origin_monotonic_ns()).min(clock.now());
                Some(self.report(time, stacks, None))
            }
            Reply::NotPython => {
                self.settled = Settled::Everything;
                was_python.then(|| self.report(clock.now(), Vec::new(), None))
            }
            Reply::Unsupported(what) => self.give_up(PythonGap::Unsupported(what), clock.now()),
            Reply::NoInterpreter(why) => self.failed(PythonGap::NoInterpreter(why), clock.now()),
            Reply::Unreadable(why) => self.failed(PythonGap::Unreadable(why), clock.now()),
        }
    }

    /// Only its name can tell whether a process that we may not look into is Python.
    fn denied(&mut self, dir: &Dir, now: Time) -> Option<(Time, Sample)> {
        self.is_python |= dir.read("comm").is_ok_and(|name| name.starts_with(b"python"));
        self.is_python.then(|| self.failed(PythonGap::Denied, now))?
    }

    fn failed(&mut self, gap: PythonGap, now: Time) -> Option<(Time, Sample)> {
        let (since, count) = self.failures.map_or((now, 1), |(since, count)| (since, count + 1));
        if count == BRIDGED_FAILURES + 1 {
            log::debug!("cannot read the Python stacks of process {}: {gap:?}", self.pid);
        }
        self.failures = Some((since, count));
        self.back_off(since, now);
        // A process that has given up its memory is only waiting to be reaped.
        let is_lasting = now - since >= FAILURE_GRACE && Dir::of(self.pid).rss_bytes().is_some();
        (count > BRIDGED_FAILURES || is_lasting).then(|| self.report(now, Vec::new(), is_lasting.then_some(gap)))
    }

    fn reader_failed(&mut self, Failure { how, may_retry }: Failure, now: Time) -> Option<(Time, Sample)> {
        log::debug!("the Python reader, given process {}, {how}", self.pid);
        self.reader_failures += 1;
        self.due = 0;
        let is_permanent = !may_retry || self.reader_failures >= MAX_READER_FAILURES;
        is_permanent.then(|| self.give_up(PythonGap::ReaderFailed(how), now))?
    }

    fn give_up(&mut self, gap: PythonGap, now: Time) -> Option<(Time, Sample)> {
        (self.due, self.permanent_gap) = (Time::MAX, Some(gap.clone()));
        Some(self.report(now, Vec::new(), Some(gap)))
    }

    /// What has been so for long is unlikely to change soon.
    fn back_off(&mut self, since: Time, now: Time) {
        self.due = now + (now.saturating_sub(since) / 2).min(LONGEST_PAUSE);
    }

    fn report(&self, time: Time, stacks: Vec<ThreadStack>, gap: Option<PythonGap>) -> (Time, Sample) {
        (time, Sample { id: self.id, program_start: self.program_start, stacks, gap })
    }
}
