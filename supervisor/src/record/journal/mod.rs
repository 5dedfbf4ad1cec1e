//! Keeps the tree of live processes, and while there is a recording, tells it of every change and event.

mod disk;
mod output_file;
mod share;
mod sink;
mod totals;

use std::io;

use anyhow::Result;
use forkline_formats::capture::Window;
use forkline_formats::file::Chunk;
use forkline_formats::findings::{Code, Finding};
use forkline_formats::process::Birth;
use forkline_formats::{Change, Note, ProcessId, Time, Tree};

pub use self::disk::Stall;
pub use self::output_file::{OutputFile, has_header};
pub use self::share::Share;
pub use self::sink::Destination;
use self::sink::Sink;
pub use self::totals::Totals;

#[derive(Default)]
pub struct Journal {
    /// Only the live processes.
    tree: Tree,
    now: Time,
    pruned_at: Time,
    stall: Stall,
    sink: Option<Sink>,
    open_window: Option<Window>,
    /// The first process that the file is sure to have, and its pid. It carries what concerns the whole tree.
    spokesman: Option<(ProcessId, u32)>,
    nvtx_filter: Option<String>,
}

impl Journal {
    /// Every recording's session gets the `nvtx_filter`.
    pub fn new(nvtx_filter: Option<String>) -> Self {
        Self { nvtx_filter, ..Self::default() }
    }

    pub fn open(&mut self, mut destination: Destination) -> Result<()> {
        destination.session.nvtx_filter = self.nvtx_filter.clone();
        let sink = self.sink.insert(Sink::start(destination, self.stall.clone(), self.now)?);
        sink.note(Note::Session(sink.session.clone()), self.now);
        present(&mut self.tree).for_each(|note| sink.note(note, self.now));
        self.choose_spokesman();
        Ok(())
    }

    /// Returns once everything is written, or `None` at once if there is no recording.
    pub fn close(&mut self) -> Option<io::Result<Totals>> {
        Some(self.sink.take()?.finish(self.now))
    }

    pub fn is_open(&self) -> bool {
        self.sink.is_some()
    }

    /// What is added to our times, to give the recording's.
    pub fn shift(&self) -> i64 {
        self.sink.as_ref().map_or(0, Sink::shift)
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn stall(&self) -> Stall {
        self.stall.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.sink.as_ref().is_some_and(Sink::has_failed)
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn change(&mut self, id: ProcessId, change: Change) {
        if let Change::Born(birth) = &change {
            self.spokesman.get_or_insert((id, birth.pid));
        }
        self.note(|| Note::Process(id, change.clone()));
        self.tree.apply(id, change);
    }

    pub fn note_window(&mut self, window: Window) {
        self.open_window = window.end.is_none().then_some(window);
        self.note(|| Note::Window(window));
    }

    fn note(&mut self, note: impl FnOnce() -> Note) {
        if let Some(sink) = &mut self.sink {
            sink.note(note(), self.now);
        }
    }

    pub fn add_chunks(&mut self, chunks: Vec<Chunk>) {
        if let Some(sink) = &mut self.sink {
            sink.add_chunks(chunks, self.now);
        }
    }

    /// Nothing more will be said about this process.
    pub fn forget(&mut self, id: ProcessId, events: u64) {
        let Some((mut process, sink)) = self.tree.remove(id).zip(self.sink.as_mut()) else { return };
        process.events = events;
        sink.totals.add(&sink.session, &process);
        if self.spokesman.is_none_or(|(spokesman, _)| spokesman != id) {
            sink.share.iter_mut().for_each(|share| share.forget(id));
        }
    }

    fn choose_spokesman(&mut self) {
        self.spokesman = self.tree.iter().next().map(|first| (first.id, first.pid()));
    }

    /// For what is known only at the end, when the process that is to carry it may have been forgotten.
    pub fn report_of_whole_tree(&mut self, change: Change) {
        let Some(((id, pid), sink)) = self.spokesman.zip(self.sink.as_mut()) else { return };
        sink.note(Note::Process(id, change.clone()), self.now);
        let mut alone = Tree::default();
        [Change::Born(Birth { pid, ..Birth::default() }), change]
            .into_iter()
            .for_each(|change| alone.apply(id, change));
        for process in alone.iter() {
            let is_of_tree =
                |finding: &Finding| matches!(finding.code, Code::HookUnmatched | Code::CaptureNeverStarted);
            sink.totals.add_findings(&sink.session, process, is_of_tree);
        }
    }

    /// Returns whether it did, in which case open ranges need restating too.
    pub fn start_segment_if_due(&mut self) -> bool {
        let (processes, now) = (self.tree.len(), self.now);
        let Some(sink) = self.sink.as_mut().filter(|sink| sink.is_segment_due(processes, now)) else { return false };
        sink.start_segment(present(&mut self.tree).chain(self.open_window.map(Note::Window)), now);
        if sink.session.keep_ns.is_some() {
            self.choose_spokesman();
        }
        true
    }

    pub fn flush(&mut self) {
        match &mut self.sink {
            Some(sink) => sink.flush(self.now),
            // No segment begins, so nothing else would rid the tree of its ended threads.
            None if self.now >= self.pruned_at + sink::SEGMENT_NS => {
                self.pruned_at = self.now;
                present(&mut self.tree).for_each(drop);
            }
            None => {}
        }
    }
}

fn present(tree: &mut Tree) -> impl Iterator<Item = Note> {
    let ids: Vec<_> = tree.iter().map(|process| process.id).collect();
    ids.into_iter().map(|id| Note::Restated(Box::new(tree.restate(id))))
}

#[cfg(test)]
mod tests;
