//! Reads each live process's CPU time and memory, on a thread of its own, since a read of `/proc` can block.
//!
//! An idle process costs one system call a round. A round is followed by a pause in proportion to what it cost, so a
//! large tree is sampled less often rather than at a higher price.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use forkline_formats::model::{Birth, Origin};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::proc::Dir;
use forkline_tracer::{Pid, Snapshot};
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use super::pss::PssTracker;
use super::resident::Resident;
use crate::sources::budget::own_cpu_time;
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// A pause is this many times as long as the round before it, which keeps the sampler to half a percent of a core.
const PAUSE_FACTOR: u32 = 200;
/// Titles and peaks are for a process that is never seen to exit, and change seldom.
const SNAPSHOT_INTERVAL: Time = 1_000_000_000;

/// Only the figures that have changed.
pub struct Sample {
    pub id: ProcessId,
    pub time: Time,
    /// The start of the stretch that it is the average of, and the percentage of one core.
    pub cpu: Option<(Time, f32)>,
    pub rss_bytes: Option<u64>,
    /// The start of the round, which all of the round's have so that they add up, and the bytes.
    pub pss: Option<(Time, u64)>,
    pub snapshot: Option<Snapshot>,
}

enum Command {
    Add(ProcessId, LastSeen),
    Born(ProcessId, Pid, Origin, Option<ProcessId>),
    Exec(ProcessId),
    Remove(ProcessId),
    Window { is_open: bool },
}

pub struct Sampler {
    commands: Sender<Command>,
    pub samples: Receiver<Sample>,
}

impl Sampler {
    pub fn start(clock: Clock) -> Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let (outbox, samples) = mpsc::channel();
        let pss = PssTracker::start()?;
        spawn("sampler", move || run(clock, pss, &inbox, &outbox))?;
        Ok(Self { commands, samples })
    }

    /// The process had used `cpu_time` by `time`.
    pub fn add(&self, id: ProcessId, pid: Pid, time: Time, cpu_time: Duration) {
        let process =
            LastSeen { pid, cpu_clock: None, time, cpu_time, percent: None, rss_bytes: None, next_snapshot: 0 };
        self.send(Command::Add(id, process));
    }

    pub fn note_birth(&self, id: ProcessId, pid: Pid, birth: &Birth) {
        self.send(Command::Born(id, pid, birth.origin, birth.parent));
    }

    pub fn note_exec(&self, id: ProcessId) {
        self.send(Command::Exec(id));
    }

    pub fn remove(&self, id: ProcessId) {
        self.send(Command::Remove(id));
    }

    /// Has the next samples give every figure, changed or not.
    pub fn note_window(&self, is_open: bool) {
        self.send(Command::Window { is_open });
    }

    fn send(&self, command: Command) {
        // The thread ends only once we have gone, or by a panic, which has been reported.
        let _ = self.commands.send(command);
    }
}

fn run(clock: Clock, mut pss: PssTracker, commands: &Receiver<Command>, samples: &Sender<Sample>) {
    let mut processes = FxHashMap::default();
    let mut pause = SHORTEST_PAUSE;
    let mut is_window_open = false;
    loop {
        std::thread::sleep(pause);
        let began = own_cpu_time();
        loop {
            match commands.try_recv() {
                Ok(Command::Add(id, process)) => {
                    processes.insert(id, process);
                }
                Ok(Command::Born(id, pid, origin, parent)) => pss.add(id, pid, origin, parent),
                Ok(Command::Exec(id)) => pss.exec(id),
                Ok(Command::Remove(id)) => {
                    processes.remove(&id);
                    pss.remove(id);
                }
                Ok(Command::Window { is_open }) => {
                    is_window_open = is_open;
                    pss.forget_reported();
                    for process in processes.values_mut() {
                        (process.percent, process.rss_bytes) = (None, None);
                    }
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        pss.begin_round();
        let round = clock.now();
        for (&id, process) in &mut processes {
            let Some(sample) = process.sample(id, clock.now(), round, &mut pss) else { continue };
            if samples.send(sample).is_err() {
                return;
            }
        }
        if is_window_open {
            pss.end_round(round);
        }
        pause = SHORTEST_PAUSE.max((own_cpu_time() - began) * PAUSE_FACTOR);
    }
}

/// A process, as it was last seen.
struct LastSeen {
    pid: Pid,
    cpu_clock: Option<ClockId>,
    time: Time,
    cpu_time: Duration,
    percent: Option<f32>,
    rss_bytes: Option<u64>,
    next_snapshot: Time,
}

impl LastSeen {
    fn sample(&mut self, id: ProcessId, time: Time, round: Time, pss: &mut PssTracker) -> Option<Sample> {
        // A process that has only just been born would give a meaningless average, and most such are gone by the next
        // round.
        if time < self.time + SHORTEST_PAUSE.as_nanos() as u64 / 2 {
            return None;
        }
        self.cpu_clock = self.cpu_clock.or_else(|| nix::time::clock_getcpuclockid(self.pid).ok());
        let cpu_time = Duration::from(self.cpu_clock?.now().ok()?);
        let used = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        let since = std::mem::replace(&mut self.time, time);
        let percent = (100.0 * used.as_nanos() as f32 / (time - since) as f32).round();
        let cpu = (self.percent.replace(percent) != Some(percent)).then_some((since, percent));
        let mut sample = Sample { id, time, cpu, rss_bytes: None, pss: None, snapshot: None };
        let mut resident = None;
        if !used.is_zero() || self.rss_bytes.is_none() || pss.needs(id) {
            let dir = Dir::of(self.pid);
            resident = Resident::of(&dir);
            if let Some(Resident { total, .. }) = resident
                && self.rss_bytes != Some(total)
            {
                self.rss_bytes = Some(total);
                sample.rss_bytes = Some(total);
            }
            if time >= self.next_snapshot {
                self.next_snapshot = time + SNAPSHOT_INTERVAL;
                sample.snapshot = Some(Snapshot::from_proc(self.pid, &dir, &dir.status().unwrap_or_default()));
            }
        }
        sample.pss = pss.observe(id, !used.is_zero(), resident).map(|bytes| (round, bytes));
        (sample.cpu.is_some() || sample.rss_bytes.is_some() || sample.pss.is_some() || sample.snapshot.is_some())
            .then_some(sample)
    }
}
