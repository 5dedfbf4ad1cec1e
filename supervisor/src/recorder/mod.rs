//! Makes a recording out of what the tracer, the rings and the sources report.
//!
//! ```text
//! tracer ─ messages ─▶ process table ─ changes ─▶ sources, writer
//! rings ─▶ ring reader ─┬─▶ timelines ─ chunks ─▶ writer ─ bounded queue ─▶ disk thread ─▶ file
//! sources ─ counters ───┘                         ▲
//!         └ samples ─▶ stacks ─ chunks ───────────┘
//! ```
//!
//! [`drain`] runs the recorder on a thread of its own, one *round* at a time. The tracer never waits for the drain, and
//! the drain waits for the disk only when the queue is full.

pub mod arenas;
mod bit_set;
pub mod capture;
mod drain;
pub mod message;
mod metadata;
mod poll_interval;
pub mod processes;
mod rings;
pub mod running;
mod source_list;
mod stacks;
pub mod thread;
mod timelines;
mod unmatched;
pub mod writer;

use std::io;

use anyhow::Result;
use forkline_formats::assemble::Assembler;
use forkline_formats::model::Status;
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::{Event, FatalSignal, Pid};

use self::arenas::{AnnouncedRing, Announcements, Arenas};
use self::processes::identity::Evidence;
use self::processes::{LiveProcess, ProcessTable, describe, identity, senders, traced, untraced};
use self::rings::{ReadProgress, RingReader};
use self::source_list::SourceList;
use self::timelines::Timelines;
use self::unmatched::Unmatched;
use self::writer::{Destination, Totals, Writer};
use crate::sys::clock::Clock;

/// What has become of a program whose rings are closed. One that runs on still has them mapped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    Gone,
    RunsOn,
}

/// Keeps its parts in step. Above all, whatever a thread or a program has published is read before it is ended.
struct Recorder {
    clock: Clock,
    processes: ProcessTable,
    arenas: Arenas,
    announcements: Announcements,
    rings: RingReader,
    sources: SourceList,
    timelines: Timelines,
    writer: Writer,
    unmatched: Unmatched,
    /// When the round before this one began.
    previous_round: Time,
}

impl Recorder {
    fn apply(&mut self, pid: Pid, time: Time, event: Event) {
        if matches!(event, Event::Born(_) | Event::Exec(_)) {
            // A reading of all rings that came before this report could not open the new program's.
            self.processes.senders.rings_read_at = self.processes.senders.rings_read_at.min(time);
        }
        if let Some(id) = self.processes.find(pid) {
            if let Event::Dying(dying) = event {
                return self.sources.offer_dying(id, *dying);
            }
            match &event {
                // The pid was that of an untraced process, which must have exited unseen.
                Event::Born(_) => self.end_process(id, time, Some(Status::Unknown)),
                Event::Attached(arrival) if arrival.refusal.is_some() => return,
                Event::Attached(_) => self.end_process(id, time, None),
                Event::Exec(_) => {
                    self.open_rings_of(id, Evidence::Serial);
                    self.close_rings(id, time, Program::Gone);
                }
                &Event::ThreadEnded { tid } => self.end_thread(id, describe::number(tid), time),
                Event::FatalSignal(signal) => self.note_fatal_signal(id, time, signal),
                &Event::Ended(status) => self.end_process(id, time, Some(describe::status(status))),
                Event::Snapshot(snapshot) => {
                    if let Some(lost @ 1..) = snapshot.payload.as_ref().map(|payload| payload.lost) {
                        self.timelines.get_or_create(&self.processes[id]).losses().without_ring = lost;
                    }
                }
                _ => {}
            }
        }
        traced::apply(&mut self.processes, pid, time, event);
        self.publish_changes();
    }

    fn note_fatal_signal(&mut self, id: ProcessId, time: Time, signal: &FatalSignal) {
        if senders::may_be_in_ring(&self.processes, id, time, signal) {
            self.processes.senders.rings_read_at = self.clock.now();
            self.catch_up();
        }
        senders::note_fatal_signal(&mut self.processes, id, time, signal, self.clock.now());
    }

    fn publish_changes(&mut self) {
        for (id, change) in self.processes.take_changes() {
            self.sources.notify(id, &change, &self.processes);
            self.writer.note_change(id, change);
        }
    }

    /// Opens the rings that were announced before this round's messages, which must have been applied.
    fn open_due_rings(&mut self) {
        let is_of_unknown_process = |ring: &AnnouncedRing| {
            ring.is_due && !ring.from.serial_is_own && identity::find(&self.processes, &ring.from).is_none()
        };
        // A scan ends the processes that are gone, so it must come while their rings can still be found.
        if self.announcements.rings().iter().any(is_of_unknown_process) {
            self.scan_untraced();
        }
        for ring in self.announcements.take_rings(|ring| ring.is_due) {
            match identity::find(&self.processes, &ring.from) {
                Some(id) => self.open_ring(id, ring),
                None if ring.from.serial_is_own => log::debug!("ignored a ring with a serial that no process has"),
                None => {
                    let id = untraced::add_announcer(&mut self.processes, &ring.from, self.previous_round);
                    self.publish_changes();
                    self.open_ring(id, ring);
                }
            }
        }
    }

    /// Opens one process's new rings now, for when they cannot wait for the end of the round.
    fn open_rings_of(&mut self, id: ProcessId, enough: Evidence) {
        let (table, process) = (&self.processes, &self.processes[id]);
        self.announcements.poll(process.arena.as_ref().unwrap_or(self.arenas.main()));
        let is_its = |from| identity::may_be(process, &from, enough) && identity::find(table, &from) == Some(id);
        for ring in self.announcements.take_rings(|ring| is_its(ring.from)) {
            self.open_ring(id, ring);
        }
    }

    fn open_ring(&mut self, announcer: ProcessId, ring: AnnouncedRing) {
        let id = self.processes.memory_owner(announcer);
        if !ring.from.serial_is_own {
            if let Some(time) = untraced::note_announcement(&mut self.processes, id, &ring.from, self.previous_round) {
                self.close_rings(id, time, Program::Gone);
            }
            self.processes[id].arena = Some(ring.arena.clone());
        }
        let process = &self.processes[id];
        self.rings.open(process, ring, self.timelines.get_or_create(process));
    }

    fn scan_untraced(&mut self) {
        let scan = untraced::scan(&mut self.processes, self.clock, self.previous_round);
        self.publish_changes();
        for (id, time, status) in scan.exited {
            self.end_process(id, time, Some(status));
        }
        for id in scan.running {
            let has_exited = |&tid: &u32| untraced::has_thread_exited(&self.processes[id], tid);
            for tid in self.rings.tids(id).filter(has_exited).collect::<Vec<_>>() {
                self.end_thread(id, tid, self.clock.now());
            }
        }
    }

    /// Gives a turn to every ring that may have records. `elapsed` is how many rounds have been merged into this one.
    fn visit_rings(&mut self, elapsed: u64) -> ReadProgress {
        let mut progress = ReadProgress::default();
        for visit in self.rings.begin_round(elapsed) {
            self.assemble(visit.id, |rings, process, assembler| progress += rings.visit(&visit, process, assembler));
        }
        progress
    }

    /// Reads everything that has been published, in every ring that has been announced.
    fn catch_up(&mut self) {
        for id in self.processes.ids() {
            self.open_rings_of(id, Evidence::Serial);
            self.assemble(id, RingReader::read_all);
        }
    }

    /// If the process has an assembler, runs `feed` on it, and passes on the chunks and the metadata that come out.
    fn assemble(&mut self, id: ProcessId, feed: impl FnOnce(&mut RingReader, &LiveProcess, &mut Assembler)) {
        let Some((process, assembler)) = self.processes.get(id).zip(self.timelines.get_mut(id)) else { return };
        feed(&mut self.rings, process, assembler);
        assembler.write_pending_cuda(|inner| process.thread_ids.translate(inner));
        self.writer.add_chunks(assembler.take_chunks());
        for item in assembler.take_metadata() {
            metadata::apply(item, id, &mut self.processes, &mut self.unmatched, self.previous_round);
        }
        self.publish_changes();
    }

    fn poll_sources(&mut self) {
        self.sources.poll(&mut self.processes, &mut self.timelines);
        self.publish_changes();
    }

    /// Waits for the sources' last samples, and gives those to the writer with every process that has ended.
    fn settle_sources(&mut self) {
        self.sources.settle(&mut self.processes, &mut self.timelines);
        self.publish_changes();
        self.sources.retire(true, &mut self.writer);
    }

    fn end_thread(&mut self, id: ProcessId, tid: u32, time: Time) {
        self.open_rings_of(id, Evidence::Serial);
        self.assemble(id, |rings, process, assembler| rings.end_thread(process, tid, time, assembler));
        self.processes.end_thread(id, tid, time);
        self.publish_changes();
    }

    /// Reads the process's rings for the last time, and ends what its program has left open.
    fn close_rings(&mut self, id: ProcessId, time: Time, program: Program) {
        let is_memory_in_use = self.processes.leave_memory(id);
        self.assemble(id, |rings, process, assembler| {
            rings.close(process, time, program == Program::Gone && !is_memory_in_use, assembler);
            assembler.end_program(time);
        });
    }

    /// With no status, the process lives on and only its recording ends.
    fn end_process(&mut self, id: ProcessId, time: Time, status: Option<Status>) {
        self.poll_sources();
        self.open_rings_of(id, Evidence::PidAlone);
        self.close_rings(id, time, if status.is_some() { Program::Gone } else { Program::RunsOn });
        self.sources.remove(id, status.map(|_| time), &mut self.processes, &mut self.timelines);
        if status.is_none() {
            self.processes.take_snapshot(id, time);
        }
        let events = self.timelines.remove(id, &mut self.processes, &mut self.writer);
        let process = self.processes.remove(id, time, status);
        self.publish_changes();
        if let Some(mut process) = process {
            process.events = events;
            self.sources.keep_ended(process);
        }
    }

    /// Hands everything so far to the writer, and begins a new segment if one is due.
    fn flush(&mut self) {
        self.sources.poll_stacks(self.previous_round, &mut self.processes, &mut self.timelines);
        self.poll_sources();
        self.sources.retire(false, &mut self.writer);
        self.sources.stacks.flush(&mut self.writer);
        self.processes.senders.oom.read_if_due(self.clock.now());
        if self.writer.is_segment_due(self.processes.tree().len()) {
            self.writer.start_segment(self.processes.restate().chain(self.sources.restate_ended()));
            self.timelines.restate();
            self.sources.stacks.restate(self.previous_round);
            self.sources.stacks.flush(&mut self.writer);
        }
        self.timelines.flush(&mut self.processes, &mut self.writer);
        self.publish_changes();
        self.writer.flush();
    }

    /// Tells the sources whether a window is open.
    fn set_sampling(&mut self, is_on: bool) {
        if self.sources.is_sampling() != is_on {
            self.poll_sources();
            self.sources.set_sampling(is_on);
        }
    }

    /// Begins a recording of a tree that is running already.
    fn start_recording(&mut self, destination: Destination) -> Result<()> {
        // A recording is still under way if its `stop` timed out. The disk thread has reported any error in it.
        let _ = self.stop_recording();
        self.processes.reset_counters();
        self.publish_changes();
        self.writer.open(destination, self.processes.restate())?;
        self.sources.start_recording(self.writer.shift());
        self.timelines.begin_recording(self.writer.shift());
        self.arenas.set_shut(false);
        self.set_sampling(true);
        Ok(())
    }

    /// Ends the recording, and keeps the processes for another. Returns once the file has everything.
    fn stop_recording(&mut self) -> io::Result<Option<Totals>> {
        self.catch_up();
        self.set_sampling(false);
        self.settle_sources();
        let now = self.clock.now();
        for id in self.processes.ids() {
            if self.writer.is_open() {
                self.processes.take_snapshot(id, now);
            }
            self.assemble(id, |_, _, assembler| assembler.end_recording(now));
        }
        self.writer.set_time(now);
        self.flush();
        self.report_unmatched_patterns();
        self.writer.close()
    }

    /// Ends the recording of whatever is still running, for good. The writer is left open.
    fn finish(&mut self) {
        self.sources.take_last_look(&mut self.processes, &mut self.timelines);
        self.publish_changes();
        self.arenas.close();
        self.announcements.poll_all(self.arenas.all());
        self.open_due_rings();
        let status = untraced::are_all_foreign(&self.processes).then_some(Status::Unknown);
        for id in self.processes.ids() {
            self.assemble(id, RingReader::read_all);
            self.end_process(id, self.clock.now(), status);
        }
        self.settle_sources();
        self.writer.set_time(self.clock.now());
        self.report_unmatched_patterns();
    }

    fn report_unmatched_patterns(&mut self) {
        if !self.writer.is_open() {
            return;
        }
        let (hooks, functions) = (self.unmatched.hooks.unmatched(), self.unmatched.python.unmatched());
        if !hooks.is_empty() {
            self.writer.note_of_whole_tree(Change::HooksUnmatched(hooks));
        }
        if !functions.is_empty() {
            self.writer.note_of_whole_tree(Change::PythonFunctionsUnmatched(functions));
        }
    }
}
