//! The source's thread: when to list descriptors, and when to look for deadlocks.

use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use forkline_formats::model::Descriptor;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use super::deadlocks::{DeadlockChange, DeadlockWatch};
use super::descriptors::{DescriptorScans, MIN_AGE};
use crate::sources::budget::Budget;
use crate::sources::waits::graph::Scope;
use crate::sys::clock::Clock;

const LOOK_INTERVAL: Time = 250_000_000;
/// Each of the two jobs may use one part in this many of a CPU, after a burst.
const SHARE: u32 = 400;
/// The same for the looks that are most likely to matter: when a window closes, and when the tree has come to rest.
const URGENT_SHARE: u32 = 20;
/// While looks are too costly, the watcher asks this often whether the tree has come to rest.
const REST_INTERVAL: Time = 1_000_000_000;
const BURST: Duration = Duration::from_millis(50);

pub enum Command {
    Program {
        id: ProcessId,
        pid: Pid,
        time: Time,
    },
    End(ProcessId),
    Window(bool),
    /// Asks for a [`Report::Mark`], which follows all that the earlier commands gave.
    Mark(u64),
}

pub enum Report {
    Descriptors(Scan),
    Deadlock(DeadlockChange),
    Mark(u64),
}

pub struct Scan {
    pub id: ProcessId,
    /// When it began.
    pub time: Time,
    pub held: Vec<Descriptor>,
}

pub struct Watcher {
    clock: Clock,
    reports: Sender<Report>,
    pids: FxHashMap<ProcessId, Pid>,
    is_window_open: bool,
    scans: DescriptorScans,
    scan_budget: Budget,
    deadlocks: DeadlockWatch,
    look_budget: Budget,
    urgent_budget: Budget,
    look_due: Time,
}

impl Watcher {
    pub fn new(clock: Clock, deadlocks: DeadlockWatch, reports: Sender<Report>) -> Self {
        Self {
            clock,
            reports,
            pids: FxHashMap::default(),
            is_window_open: false,
            scans: DescriptorScans::default(),
            scan_budget: Budget::new(SHARE, BURST),
            deadlocks,
            look_budget: Budget::new(SHARE, BURST),
            urgent_budget: Budget::new(URGENT_SHARE, BURST),
            look_due: LOOK_INTERVAL,
        }
    }

    /// Commands do not wake the thread. After any, it looks for more within [`MIN_AGE`].
    pub fn run(mut self, commands: &Receiver<Command>) {
        loop {
            let mut pause = Duration::from_nanos(4 * LOOK_INTERVAL);
            loop {
                match commands.try_recv() {
                    Ok(command) => self.handle(command),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
                pause = Duration::from_nanos(MIN_AGE);
            }
            if self.is_window_open {
                pause = pause.min(self.scan_if_due()).min(self.look_if_due());
            }
            std::thread::park_timeout(pause);
        }
    }

    fn handle(&mut self, command: Command) {
        match command {
            Command::Program { id, pid, time } => {
                self.pids.insert(id, pid);
                self.scans.start_program(id, pid, time);
                self.deadlocks.start_program(id, pid);
            }
            Command::End(id) => {
                self.scans.remove(id);
                if let Some(pid) = self.pids.remove(&id) {
                    self.deadlocks.remove(pid);
                }
            }
            Command::Window(is_open) => {
                if std::mem::replace(&mut self.is_window_open, is_open) && !is_open {
                    let changes = self.urgent_budget.run(|| self.deadlocks.look(Scope::AllThreads)).unwrap_or_default();
                    self.send_changes(changes);
                }
            }
            Command::Mark(mark) => self.send(Report::Mark(mark)),
        }
    }

    /// Returns how long it is until the next scan.
    fn scan_if_due(&mut self) -> Duration {
        let began = self.clock.now();
        while let Some(due) = self.scans.next_due() {
            let time = self.clock.now();
            if due > began {
                return Duration::from_nanos(due.saturating_sub(time));
            }
            match self.scan_budget.run(|| self.scans.scan_next(time)) {
                Some(Some((id, held))) => self.send(Report::Descriptors(Scan { id, time, held })),
                Some(None) => {}
                // The pause lets credit gather, so that each scan does not cost a wake-up too.
                None => return self.scan_budget.delay() + Duration::from_nanos(LOOK_INTERVAL),
            }
        }
        Duration::MAX
    }

    /// Returns how long it is until the next look.
    fn look_if_due(&mut self) -> Duration {
        if self.clock.now() >= self.look_due {
            let changes = self.look_budget.run(|| self.deadlocks.look(Scope::IdleThreads));
            let changes = changes.or_else(|| self.urgent_budget.run(|| self.deadlocks.look_if_at_rest()));
            self.send_changes(changes.unwrap_or_default());
            let delay = self.look_budget.delay().as_nanos() as Time;
            // Asking costs about as much as a look at an idle tree, so a short delay is only waited out.
            let pause = if delay > 10 * REST_INTERVAL { REST_INTERVAL } else { delay.max(LOOK_INTERVAL) };
            self.look_due = self.clock.now() + pause;
        }
        Duration::from_nanos(self.look_due.saturating_sub(self.clock.now()))
    }

    fn send_changes(&self, changes: Vec<DeadlockChange>) {
        for change in changes {
            self.send(Report::Deadlock(change));
        }
    }

    fn send(&self, report: Report) {
        // Once the drain has gone, the commands end too.
        let _ = self.reports.send(report);
    }
}
