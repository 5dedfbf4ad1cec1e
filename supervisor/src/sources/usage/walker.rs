//! Reads `smaps_rollup`, for which the kernel walks a process's page tables at about 10 ms a gigabyte. It has a thread
//! and a budget of its own, so that samples of CPU and RSS never wait for it.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Result;
use forkline_formats::ProcessId;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

use super::resident::Resident;
use crate::sources::budget::{Budget, own_cpu_time};
use crate::sys::thread::spawn;

/// Sweeps may take one part in this many of a core.
const SHARE: u32 = 200;
/// How much CPU time they may take ahead of that share.
const BURST: Duration = Duration::from_millis(200);

/// One program of one process. A reading is void once the process has gone on to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subject {
    pub id: ProcessId,
    pub pid: Pid,
    pub address_space: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rollup {
    pub pss: u64,
    pub anonymous: u64,
}

pub enum Reading {
    Read(Rollup),
    /// It exited or freed much during the sweep, so those that were read after it may have its share too.
    Shrunk,
    Unreadable,
}

pub type Sweep = Vec<(Subject, Reading)>;

pub struct Walker {
    requests: Sender<Vec<Subject>>,
    sweeps: Receiver<(Sweep, Duration)>,
    is_busy: bool,
    budget: Budget,
}

impl Walker {
    pub fn start() -> Result<Self> {
        let (requests, inbox) = mpsc::channel::<Vec<Subject>>();
        let (outbox, sweeps) = mpsc::channel();
        spawn("pss", move || {
            for subjects in inbox {
                let began = own_cpu_time();
                let sweep = sweep(subjects);
                if outbox.send((sweep, own_cpu_time() - began)).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { requests, sweeps, is_busy: false, budget: Budget::new(SHARE, BURST) })
    }

    /// Half of the burst is kept for urgent sweeps.
    pub fn is_ready(&self, is_urgent: bool) -> bool {
        let reserve = if is_urgent { Duration::ZERO } else { BURST / 2 };
        !self.is_busy && self.budget.delay_keeping(reserve).is_zero()
    }

    pub fn begin(&mut self, subjects: Vec<Subject>) {
        self.is_busy = self.requests.send(subjects).is_ok();
    }

    pub fn take_finished(&mut self) -> Option<Sweep> {
        let (sweep, cost) = self.sweeps.try_recv().ok()?;
        self.is_busy = false;
        self.budget.spend(cost);
        Some(sweep)
    }
}

/// The permission is checked at the open, which walks nothing.
pub fn is_readable(dir: &Dir) -> bool {
    dir.open("smaps_rollup", libc::O_RDONLY).is_ok()
}

/// The tree runs on meanwhile. Where that could count a page twice, a reading errs low until the next sweep.
fn sweep(subjects: Vec<Subject>) -> Sweep {
    let resident = |subject: &Subject| Resident::of(&Dir::of(subject.pid));
    let at_start = Vec::from_iter(subjects.iter().map(resident));
    let rollups = Vec::from_iter(subjects.iter().map(|subject| read(subject.pid)));
    let mut sweep = Sweep::new();
    for ((subject, at_start), rollup) in subjects.into_iter().zip(at_start).zip(rollups) {
        let reading = match (rollup, at_start.zip(resident(&subject))) {
            (Some((rollup, rss)), Some((at_start, at_end))) if at_end.total >= rss / 2 => {
                // Those that were read before it mapped these pages have been given its share of them.
                let mapped = rss.saturating_sub(rollup.anonymous).saturating_sub(at_start.total - at_start.anonymous);
                Reading::Read(Rollup { pss: rollup.pss.saturating_sub(mapped), ..rollup })
            }
            (None, Some(_)) => Reading::Unreadable,
            _ => Reading::Shrunk,
        };
        sweep.push((subject, reading));
    }
    sweep
}

/// With the RSS that the same walk found.
fn read(pid: Pid) -> Option<(Rollup, u64)> {
    let text = io::read_to_string(Dir::of(pid).open("smaps_rollup", libc::O_RDONLY).ok()?).ok()?;
    let bytes = |name: &str| {
        let kilobytes = text.lines().find_map(|line| line.strip_prefix(name))?.trim().strip_suffix(" kB")?;
        Some(kilobytes.parse::<u64>().ok()? * 1024)
    };
    Some((Rollup { pss: bytes("Pss:")?, anonymous: bytes("Anonymous:")? }, bytes("Rss:")?))
}
