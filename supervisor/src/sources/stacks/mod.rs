//! Samples every thread's state and stack, from outside.
//!
//! ```text
//! drain ─commands─▶ sampler thread ─addresses─▶ naming thread ─frames─▶ drain
//! ```
//!
//! The sampler does what cannot wait: it reads `/proc`, [`python`](super::python) stacks and [`cpu`](super::cpu)
//! samples, and unwinds [`native`](super::native) stacks. Loading a large library's symbols would hold it up, so that
//! is left to the naming thread.

mod blocked;
mod cpu_series;
mod cpu_share;
pub mod dump;
mod forward;
mod join;
mod messages;
mod naming;
mod native_program;
mod pacing;
mod process;
mod python_program;
mod recent;
mod sampler;
mod state;
mod switch_limit;
mod task_series;
mod thread;
mod threads;
mod wall_series;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use forkline_formats::model::{Birth, Stack};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::{Dying, Pid, TracerHandle};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashSet;

use self::messages::{Batch, Command, Item, Note};
use self::sampler::Sampler;
use super::cpu::{CpuOptions, CpuSampler};
use super::source::{Sink, Source};
use super::waits::LinkTable;
use crate::logging::OrLog;
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

/// Past this many batches in a queue, sampling waits.
const QUEUED_BATCHES: usize = 256;
/// Naming may have to read large files from a slow disk.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct StackOptions {
    /// How often each thread's state and Python stack are read, in samples a second.
    pub frequency: u32,
    pub python: bool,
    /// `None` for no native stacks.
    pub native: Option<CpuOptions>,
}

pub fn start(clock: Clock, options: StackOptions, tracer: &TracerHandle, links: &LinkTable) -> Result<Box<dyn Source>> {
    let wake = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
    let (commands, inbox) = mpsc::channel();
    let (unnamed, to_name) = mpsc::sync_channel(QUEUED_BATCHES);
    let (named, batches) = mpsc::sync_channel(QUEUED_BATCHES);
    let cpu = options.native.map(|options| CpuSampler::new(options, tracer.clone()));
    let woken = wake.clone();
    let links = links.clone();
    spawn("naming", move || naming::run(&to_name, &named))?;
    spawn("stacks", move || Sampler::new(clock, options, cpu, links, unnamed).run(&inbox, &woken))?;
    Ok(Box::new(StackSource {
        clock,
        commands,
        wake,
        batches,
        early: None,
        ending: FxHashSet::default(),
        new_programs: FxHashSet::default(),
        last_mark: 0,
    }))
}

struct StackSource {
    clock: Clock,
    commands: Sender<Command>,
    wake: Arc<EventFd>,
    batches: Receiver<Batch<Stack>>,
    /// Received, but later than what was asked for.
    early: Option<Batch<Stack>>,
    /// The processes that have ended, and whose last samples are yet to come.
    ending: FxHashSet<ProcessId>,
    /// The live processes with a program that the sampler has not been woken for.
    new_programs: FxHashSet<ProcessId>,
    last_mark: u64,
}

impl StackSource {
    /// The sampler takes the command when it next wakes.
    fn send(&self, command: Command) {
        // The thread ends only when told to, or by a panic, which has been reported.
        let _ = self.commands.send(command);
    }

    fn send_now(&self, command: Command) {
        self.send(command);
        self.wake_sampler();
    }

    fn wake_sampler(&self) {
        self.wake.write(1).or_log("wake the sampler");
    }

    fn take(&mut self, batch: Batch<Stack>, sink: &mut dyn Sink) {
        for report in batch.reports {
            match report.item {
                Item::Note(Note::Done) => {
                    self.ending.remove(&report.id);
                }
                _ => forward::report(report, sink),
            }
        }
    }
}

impl Source for StackSource {
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth) {
        self.send(Command::Birth { id, pid, time: birth.time, origin: birth.origin, parent: birth.parent });
        self.new_programs.insert(id);
    }

    fn on_exec(&mut self, id: ProcessId, _: Pid, time: Time) {
        self.send(Command::Exec { id, time });
        self.new_programs.insert(id);
    }

    /// A short program would be half over by the sampler's next round.
    fn on_caught_up(&mut self) {
        if !self.new_programs.is_empty() {
            self.new_programs.clear();
            self.wake_sampler();
        }
    }

    fn on_dying(&mut self, id: ProcessId, dying: &mut Option<Dying>) {
        if let Some(dying) = dying.take() {
            self.send_now(Command::Dying { id, dying });
        }
    }

    fn on_end(&mut self, id: ProcessId, exit: Option<Time>, _: &mut dyn Sink) {
        self.new_programs.remove(&id);
        self.ending.insert(id);
        self.send(Command::End { id, time: exit.unwrap_or_else(|| self.clock.now()) });
    }

    fn has_more_of(&self, id: ProcessId) -> bool {
        self.ending.contains(&id)
    }

    fn on_window(&mut self, is_open: bool) {
        self.send_now(Command::Window { is_open, time: self.clock.now() });
    }

    fn on_recording_start(&mut self) {
        self.send(Command::ResetTotals);
    }

    fn poll_stacks(&mut self, until: Time, sink: &mut dyn Sink) {
        while let Some(batch) = self.early.take().or_else(|| self.batches.try_recv().ok()) {
            if batch.time > until {
                self.early = Some(batch);
                return;
            }
            self.take(batch, sink);
        }
    }

    fn settle(&mut self, sink: &mut dyn Sink) {
        self.last_mark += 1;
        self.send_now(Command::Mark(self.last_mark));
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        loop {
            let wait = || self.batches.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let Some(batch) = self.early.take().or_else(|| wait().or_log("get the last stacks")) else { return };
            let mark = batch.mark;
            self.take(batch, sink);
            if mark == self.last_mark {
                return;
            }
        }
    }
}

impl Drop for StackSource {
    fn drop(&mut self) {
        self.send_now(Command::Stop);
    }
}
