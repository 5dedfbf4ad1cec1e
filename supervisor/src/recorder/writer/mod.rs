//! Takes notes and chunks, and while there is a recording, sends them on to its file. Otherwise it drops them.

mod batcher;
mod disk;
mod session_mapping;
mod totals;

use std::io;

use anyhow::Result;
use forkline_formats::analysis::findings::{Code, Finding};
use forkline_formats::file::Chunk;
use forkline_formats::model::{Birth, Window};
use forkline_formats::{Change, Note, Process, ProcessId, Time, Tree};

use self::batcher::Batcher;
pub use self::batcher::Destination;
pub use self::disk::WriteTimer;
pub use self::session_mapping::SessionMapping;
pub use self::totals::Totals;

#[derive(Default)]
pub struct Writer {
    now: Time,
    write_timer: WriteTimer,
    /// `None` between recordings.
    batcher: Option<Batcher>,
    open_window: Option<Window>,
    /// The first process that the file is sure to have, and its pid. Notes on the whole tree are filed under it.
    first_process: Option<(ProcessId, u32)>,
}

impl Writer {
    /// `live` are the processes that are running already, oldest first.
    pub fn open(&mut self, destination: Destination, live: impl Iterator<Item = Process>) -> Result<()> {
        let mut live = live.peekable();
        let batcher = self.batcher.insert(Batcher::start(destination, self.write_timer.clone(), self.now)?);
        self.first_process = live.peek().map(|first| (first.id, first.pid()));
        batcher.note(Note::Session(batcher.session.clone()), self.now);
        for process in live {
            batcher.note(Note::Restated(Box::new(process)), self.now);
        }
        Ok(())
    }

    /// Returns once everything is written, or `None` at once if there is no recording.
    pub fn close(&mut self) -> io::Result<Option<Totals>> {
        self.batcher.take().map(|batcher| batcher.finish(self.now)).transpose()
    }

    pub fn is_open(&self) -> bool {
        self.batcher.is_some()
    }

    /// What is added to our times, to give the recording's.
    pub fn shift(&self) -> i64 {
        self.batcher.as_ref().map_or(0, Batcher::shift)
    }

    pub fn write_timer(&self) -> WriteTimer {
        self.write_timer.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.batcher.as_ref().is_some_and(Batcher::has_failed)
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn note_change(&mut self, id: ProcessId, change: Change) {
        if let Change::Born(birth) = &change {
            self.first_process.get_or_insert((id, birth.pid));
        }
        self.note(Note::Process(id, change));
    }

    pub fn note_window(&mut self, window: Window) {
        self.open_window = window.end.is_none().then_some(window);
        self.note(Note::Window(window));
    }

    fn note(&mut self, note: Note) {
        if let Some(batcher) = &mut self.batcher {
            batcher.note(note, self.now);
        }
    }

    /// For what is known only at the end, when the process that it is filed under may have been retired.
    pub fn note_of_whole_tree(&mut self, change: Change) {
        let Some(((id, pid), batcher)) = self.first_process.zip(self.batcher.as_mut()) else { return };
        batcher.note(Note::Process(id, change.clone()), self.now);
        let mut alone = Tree::default();
        alone.apply(id, Change::Born(Birth { pid, ..Birth::default() }));
        alone.apply(id, change);
        let is_of_tree = |finding: &Finding| {
            matches!(finding.code, Code::HookUnmatched | Code::PythonFunctionUnmatched | Code::CaptureNeverStarted)
        };
        for process in alone.iter() {
            batcher.totals.add_findings(&batcher.session, process, is_of_tree);
        }
    }

    pub fn add_chunks(&mut self, chunks: Vec<Chunk>) {
        if let Some(batcher) = &mut self.batcher {
            batcher.add_chunks(chunks, self.now);
        }
    }

    /// Nothing more will be said about this process, so it goes into the totals.
    pub fn retire(&mut self, process: &Process) {
        let Some(batcher) = &mut self.batcher else { return };
        batcher.totals.add(&batcher.session, process);
        let is_first = self.first_process.is_some_and(|(first, _)| first == process.id);
        if let Some(mapping) = batcher.mapping.as_mut().filter(|_| !is_first) {
            mapping.forget(process.id);
        }
    }

    pub fn is_segment_due(&self, live_processes: usize) -> bool {
        self.batcher.as_ref().is_some_and(|batcher| batcher.is_segment_due(live_processes, self.now))
    }

    /// A segment needs none of those before it, so it begins with the `live` processes, oldest first.
    pub fn start_segment(&mut self, live: impl Iterator<Item = Process>) {
        let Some(batcher) = &mut self.batcher else { return };
        let mut live = live.peekable();
        if batcher.session.keep_ns.is_some() {
            self.first_process = live.peek().map(|first| (first.id, first.pid()));
        }
        let processes = live.map(|process| Note::Restated(Box::new(process)));
        batcher.start_segment(processes.chain(self.open_window.map(Note::Window)), self.now);
    }

    pub fn flush(&mut self) {
        if let Some(batcher) = &mut self.batcher {
            batcher.flush(self.now);
        }
    }
}

#[cfg(test)]
mod tests;
