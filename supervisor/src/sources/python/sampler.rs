//! The thread that decides which processes to read, and when.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::thread::Thread;
use std::time::Duration;

use anyhow::Result;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use super::client::Client;
use super::program::{Program, Sample};
use super::queue::SampleQueue;
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

/// A round takes at least this many times its CPU time, which keeps sampling to half a core. So a large tree is sampled
/// less often rather than at a higher price.
const PERIOD_FACTOR: u64 = 2;
/// Past this, sampling waits for the drain.
const QUEUED_SAMPLES: usize = 4096;
/// For the thread to reap the reader. A reader that takes longer is killed when forkline exits.
const STOP_TIMEOUT: Duration = Duration::from_millis(200);

enum Command {
    Follow { id: ProcessId, pid: Pid, program_start: Time, forked_from: Option<ProcessId> },
    Remove(ProcessId),
    SetRunning(bool),
    Stop,
}

pub struct Sampler {
    commands: Sender<Command>,
    pub samples: SampleQueue<Sample>,
    thread: Thread,
}

impl Sampler {
    /// It starts out paused.
    pub fn start(clock: Clock, frequency: u32) -> Result<Self> {
        let ((commands, inbox), (outbox, samples)) = (mpsc::channel(), mpsc::sync_channel(QUEUED_SAMPLES));
        let period = 1_000_000_000 / Time::from(frequency);
        // The reader is this thread's child, so the tracer, which waits for any child of its own, never sees it.
        let thread = spawn("python", move || run(clock, period, &inbox, &outbox))?.thread().clone();
        Ok(Self { commands, samples: SampleQueue::new(samples), thread })
    }

    /// For each new program, whether by fork or by exec.
    pub fn follow(&self, id: ProcessId, pid: Pid, program_start: Time, forked_from: Option<ProcessId>) {
        self.send(Command::Follow { id, pid, program_start, forked_from });
    }

    pub fn remove(&self, id: ProcessId) {
        self.send(Command::Remove(id));
    }

    pub fn set_running(&self, is_running: bool) {
        self.send(Command::SetRunning(is_running));
    }

    fn send(&self, command: Command) {
        // The thread ends only when told to, or by a panic, which has been reported.
        let _ = self.commands.send(command);
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.send(Command::Stop);
        self.thread.unpark();
        self.samples.discard_rest(STOP_TIMEOUT);
    }
}

fn run(clock: Clock, period: Time, commands: &Receiver<Command>, samples: &SyncSender<(Time, Sample)>) {
    let mut client = Client::default();
    let mut programs = Programs::default();
    loop {
        let (began, cpu_before) = (clock.now(), cpu_time(&client));
        if !programs.take_commands(commands, &mut client) {
            return;
        }
        for id in programs.due(began) {
            // A round can be long, and a pid that has ended may be somebody else's.
            if !programs.take_commands(commands, &mut client) {
                return;
            }
            let sample = programs.by_id.get_mut(&id).and_then(|program| program.sample(&mut client, clock));
            if sample.is_some_and(|sample| samples.send(sample).is_err()) {
                return;
            }
        }
        let (now, cost) = (clock.now(), cpu_time(&client).saturating_sub(cpu_before).as_nanos() as Time);
        let next_round = now.max(began + PERIOD_FACTOR * cost).next_multiple_of(period);
        std::thread::park_timeout(Duration::from_nanos(next_round - now));
    }
}

/// The CPU time of this thread and of the present reader.
fn cpu_time(client: &Client) -> Duration {
    let clocks = client.cpu_clock().into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(Duration::from).sum()
}

#[derive(Default)]
struct Programs {
    by_id: FxHashMap<ProcessId, Program>,
    last_key: u64,
    is_running: bool,
}

impl Programs {
    /// Returns false once the recording is over.
    fn take_commands(&mut self, commands: &Receiver<Command>, client: &mut Client) -> bool {
        loop {
            let ended = match commands.try_recv() {
                Ok(Command::Follow { id, pid, program_start, forked_from }) => {
                    self.last_key += 1;
                    let parent = forked_from.and_then(|parent| self.by_id.get(&parent));
                    self.by_id.insert(id, Program::new(id, pid, self.last_key, program_start, parent))
                }
                Ok(Command::Remove(id)) => self.by_id.remove(&id),
                Ok(Command::SetRunning(is_running)) => {
                    self.is_running = is_running;
                    self.by_id.values_mut().for_each(Program::forget_stacks);
                    None
                }
                Ok(Command::Stop) | Err(TryRecvError::Disconnected) => return false,
                Err(TryRecvError::Empty) => return true,
            };
            if let Some(program) = ended {
                program.retire(client);
            }
        }
    }

    fn due(&self, now: Time) -> Vec<ProcessId> {
        self.by_id.iter().filter(|(_, program)| self.is_running && program.is_due(now)).map(|(&id, _)| id).collect()
    }
}
