//! Notes each process's pipes and sockets, and the tree's deadlocks.

mod deadlocks;
mod descriptors;
mod watcher;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use forkline_formats::model::{Birth, Deadlock, Origin};
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::Pid;
use forkline_tracer::proc::FileId;

use self::deadlocks::{DeadlockChange, DeadlockWatch};
use self::descriptors::MIN_AGE;
pub use self::descriptors::describe_channel;
use self::watcher::{Command, Report, Scan, Watcher};
use super::link_table::LinkTable;
use crate::logging::OrLog;
use crate::sources::source::{Sink, Source};
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

/// A read of `/proc` can hang on a process that is stuck in the kernel.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct WaitOptions {
    /// The pipes and sockets that forkline was started with.
    pub inherited: Vec<FileId>,
}

pub fn start(clock: Clock, options: &WaitOptions, links: &LinkTable) -> Result<Box<dyn Source>> {
    let (commands, inbox) = mpsc::channel();
    let (outbox, reports) = mpsc::channel();
    let (links, inherited) = (links.clone(), options.inherited.clone());
    let run = move || Watcher::new(clock, DeadlockWatch::new(clock, links, inherited), outbox).run(&inbox);
    let watcher = spawn("waits", run)?.thread().clone();
    Ok(Box::new(WaitSource {
        commands,
        watcher,
        woken_for: None,
        reports,
        scans: Vec::new(),
        deadlocks: Vec::new(),
        last_mark: 0,
    }))
}

struct WaitSource {
    commands: Sender<Command>,
    watcher: Thread,
    /// The start of the last program that the watcher was woken for.
    woken_for: Option<Time>,
    reports: Receiver<Report>,
    /// These wait until any exec that came before them has been reported.
    scans: Vec<Scan>,
    /// Those that are not over, each with the processes of its live members.
    deadlocks: Vec<(Deadlock, Vec<ProcessId>)>,
    last_mark: u64,
}

impl WaitSource {
    fn send(&self, command: Command) {
        // The thread ends only once we have gone, or by a panic, which has been reported.
        let _ = self.commands.send(command);
    }

    fn start_program(&mut self, id: ProcessId, pid: Pid, time: Time) {
        self.send(Command::Program { id, pid, time });
        if self.woken_for.is_none_or(|last| time >= last + MIN_AGE) {
            self.woken_for = Some(time);
            self.watcher.unpark();
        }
    }

    fn take(&mut self, report: Report, sink: &mut dyn Sink) {
        match report {
            Report::Descriptors(scan) => self.scans.push(scan),
            Report::Deadlock(DeadlockChange::Found(deadlock, ids)) => {
                note_deadlock(deadlock.clone(), &ids, sink);
                self.deadlocks.push((deadlock, ids));
            }
            Report::Deadlock(DeadlockChange::Over(over)) => {
                for (_, ids) in self.deadlocks.extract_if(.., |(known, _)| known.found == over.found) {
                    note_deadlock(over.clone(), &ids, sink);
                }
            }
            Report::Mark(_) => {}
        }
    }

    fn note_scans(&mut self, is_due: impl Fn(&Scan) -> bool, sink: &mut dyn Sink) {
        for Scan { id, time, held } in self.scans.extract_if(.., |scan| is_due(scan)) {
            let Some(process) = sink.process(id) else { continue };
            let noted =
                Vec::from_iter(process.descriptors.iter().filter(|it| it.until.is_none()).map(|it| &it.descriptor));
            let is_same = noted.len() == held.len() && held.iter().all(|descriptor| noted.contains(&descriptor));
            if !is_same && process.images.last().is_none_or(|image| image.time <= time) {
                sink.change(id, Change::Descriptors { time, held });
            }
        }
    }
}

fn note_deadlock(deadlock: Deadlock, ids: &[ProcessId], sink: &mut dyn Sink) {
    if let Some(&first) = ids.first() {
        sink.change(first, Change::Deadlock(Box::new(deadlock)));
    }
}

impl Source for WaitSource {
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth) {
        // Until its exec, the root is a copy of forkline.
        if birth.origin != Origin::Root {
            self.start_program(id, pid, birth.time);
        }
    }

    fn on_exec(&mut self, id: ProcessId, pid: Pid, time: Time) {
        self.start_program(id, pid, time);
    }

    fn on_end(&mut self, id: ProcessId, exit: Option<Time>, sink: &mut dyn Sink) {
        self.send(Command::End(id));
        self.note_scans(|scan| scan.id == id, sink);
        let Some(exit) = exit else { return };
        for (deadlock, ids) in self.deadlocks.extract_if(.., |(_, ids)| ids.contains(&id)) {
            note_deadlock(Deadlock { ended: Some(exit.max(deadlock.found)), ..deadlock }, &ids, sink);
        }
    }

    fn on_window(&mut self, is_open: bool) {
        self.send(Command::Window(is_open));
        self.watcher.unpark();
    }

    fn poll(&mut self, sink: &mut dyn Sink) {
        while let Ok(report) = self.reports.try_recv() {
            self.take(report, sink);
        }
    }

    fn poll_stacks(&mut self, until: Time, sink: &mut dyn Sink) {
        self.poll(sink);
        self.note_scans(|scan| scan.time <= until, sink);
    }

    fn take_last_look(&mut self, sink: &mut dyn Sink) {
        self.on_window(false);
        self.settle(sink);
    }

    fn settle(&mut self, sink: &mut dyn Sink) {
        self.last_mark += 1;
        self.send(Command::Mark(self.last_mark));
        self.watcher.unpark();
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        let left = || deadline.saturating_duration_since(Instant::now());
        while let Some(report) = self.reports.recv_timeout(left()).or_log("take a last look for deadlocks") {
            match report {
                Report::Mark(mark) if mark == self.last_mark => break,
                report => self.take(report, sink),
            }
        }
        self.note_scans(|_| true, sink);
    }
}
