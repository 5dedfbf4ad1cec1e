//! Samples the stacks of every Python thread in the tree, from outside and without stopping it.
//!
//! ```text
//! roster ──orders──▶ python thread ──request, /proc/PID/mem──▶ reader process (py-spy)
//!        ◀─samples──               ◀──────────stacks──────────
//! ```
//!
//! py-spy follows pointers in memory that is changing under it, and parses the target's files. It runs in a process of
//! its own, so that a panic, a huge allocation or an endless loop there costs only samples.

mod client;
mod protocol;
pub mod reader;
mod subject;

use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::thread::Thread;
use std::time::Duration;

use forkline_formats::python::{PythonGap, ThreadStack};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use self::client::Client;
use self::subject::Subject;
use super::clock::Clock;
use crate::failure::say;

/// Keeps sampling to half a core: a large tree is sampled less often rather than at a higher price.
const RESTRAINT: u64 = 2;
/// Past this, sampling waits for the drain.
const QUEUED_SAMPLES: usize = 4096;
/// For the thread to reap the reader. One that takes longer is killed when forkline exits.
const TIME_TO_STOP: Duration = Duration::from_millis(200);

pub struct Sample {
    pub id: ProcessId,
    /// When the program that it is of began.
    pub program_start: Time,
    pub time: Time,
    /// Every thread that has a Python frame.
    pub stacks: Vec<ThreadStack>,
    pub gap: Option<PythonGap>,
}

enum Order {
    Follow { id: ProcessId, pid: Pid, program_start: Time, forked_from: Option<ProcessId> },
    Drop(ProcessId),
    SetRunning(bool),
}

pub struct PythonSampler {
    orders: Option<Sender<Order>>,
    samples: Receiver<Sample>,
    /// Received, but later than what was asked for.
    early: Option<Sample>,
    thread: Thread,
}

impl PythonSampler {
    pub fn start(clock: Clock, frequency: u32) -> Option<Self> {
        let ((orders, inbox), (outbox, samples)) = (mpsc::channel(), mpsc::sync_channel(QUEUED_SAMPLES));
        let period = 1_000_000_000 / Time::from(frequency);
        // The reader is this thread's child, so the tracer, which waits for any child of its own, never sees it.
        let started = super::spawn("python", move || run(clock, period, &inbox, &outbox));
        let thread = started.inspect_err(|error| say(format_args!("no Python samples: {error:#}"))).ok()?;
        Some(Self { orders: Some(orders), samples, early: None, thread: thread.thread().clone() })
    }

    /// For each new program, whether by fork or by exec.
    pub fn follow(&self, id: ProcessId, pid: Pid, program_start: Time, forked_from: Option<ProcessId>) {
        self.order(Order::Follow { id, pid, program_start, forked_from });
    }

    pub fn remove(&self, id: ProcessId) {
        self.order(Order::Drop(id));
    }

    /// It starts out paused.
    pub fn set_running(&self, is_running: bool) {
        self.order(Order::SetRunning(is_running));
    }

    fn order(&self, order: Order) {
        let _ = self.orders.as_ref().map(|orders| orders.send(order));
    }

    /// Samples come in order of time.
    pub fn next_until(&mut self, time: Time) -> Option<Sample> {
        self.early = self.early.take().or_else(|| self.samples.try_recv().ok());
        self.early.take_if(|sample| sample.time <= time)
    }
}

impl Drop for PythonSampler {
    fn drop(&mut self) {
        self.orders = None;
        self.thread.unpark();
        while self.samples.recv_timeout(TIME_TO_STOP).is_ok() {}
    }
}

fn run(clock: Clock, period: Time, orders: &Receiver<Order>, samples: &SyncSender<Sample>) {
    let mut client = Client::default();
    let mut subjects = Subjects::default();
    loop {
        let (began, cpu_before) = (clock.now(), cpu_time(&client));
        if !subjects.obey(orders, &mut client) {
            return;
        }
        for id in subjects.due(began) {
            // A round can be long, and a pid that has ended may be somebody else's.
            if !subjects.obey(orders, &mut client) {
                return;
            }
            let sample = subjects.by_id.get_mut(&id).and_then(|subject| subject.sample(&mut client, clock));
            if sample.is_some_and(|sample| samples.send(sample).is_err()) {
                return;
            }
        }
        let (now, cost) = (clock.now(), cpu_time(&client).saturating_sub(cpu_before).as_nanos() as Time);
        let next_round = now.max(began + RESTRAINT * cost).next_multiple_of(period);
        std::thread::park_timeout(Duration::from_nanos(next_round - now));
    }
}

/// Of this thread and the present reader.
fn cpu_time(client: &Client) -> Duration {
    let clocks = client.cpu_clock().into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(Duration::from).sum()
}

#[derive(Default)]
struct Subjects {
    by_id: FxHashMap<ProcessId, Subject>,
    programs: u64,
    is_running: bool,
}

impl Subjects {
    /// Returns false once the recording is over.
    fn obey(&mut self, orders: &Receiver<Order>, client: &mut Client) -> bool {
        loop {
            let former = match orders.try_recv() {
                Ok(Order::Follow { id, pid, program_start, forked_from }) => {
                    self.programs += 1;
                    let parent = forked_from.and_then(|parent| self.by_id.get(&parent));
                    self.by_id.insert(id, Subject::new(id, pid, self.programs, program_start, parent))
                }
                Ok(Order::Drop(id)) => self.by_id.remove(&id),
                Ok(Order::SetRunning(is_running)) => {
                    self.is_running = is_running;
                    self.by_id.values_mut().for_each(Subject::forget_stacks);
                    None
                }
                Err(error) => return error == TryRecvError::Empty,
            };
            former.into_iter().for_each(|subject| subject.retire(client));
        }
    }

    fn due(&self, now: Time) -> Vec<ProcessId> {
        self.by_id.iter().filter(|(_, subject)| self.is_running && subject.is_due(now)).map(|(&id, _)| id).collect()
    }
}
