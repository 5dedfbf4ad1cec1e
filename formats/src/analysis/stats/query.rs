//! What a report is asked about.

use serde::{Deserialize, Serialize};

use super::row::Cell;
use crate::analysis::selection::Selection;
use crate::file::Recording;
use crate::model::{Process, ProcessId};

pub(super) const PROCESS_COLUMNS: [&str; 2] = ["PID", "Process"];
pub(super) const THREAD_COLUMNS: [&str; 2] = ["TID", "Thread"];

/// The options of `forkline stats` that decide a report's rows.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// An event or a process that overlaps the window counts whole, as it does in an export. Samples are cut to it.
    pub selection: Selection,
    /// What to keep apart, in the reports that would add it up.
    pub by: GroupBy,
}

impl Query {
    pub(crate) fn is_by_thread(&self) -> bool {
        self.by == GroupBy::Thread
    }
}

/// What gets rows of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupBy {
    /// All processes are added up.
    #[default]
    Nothing,
    /// Each process.
    Process,
    /// Each thread, or each process in a report on work that belongs to no thread.
    Thread,
}

impl GroupBy {
    /// The owner of the row that something in this process and thread counts towards.
    pub(crate) fn owner(self, process: &Process, tid: Option<u32>) -> Owner {
        match self {
            Self::Nothing => Owner::All,
            Self::Process => Owner::Process(process.id),
            Self::Thread => Owner::Thread(process.id, tid),
        }
    }
}

/// What a row is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Owner {
    All,
    Process(ProcessId),
    /// With no tid, time that is known only for the process as a whole.
    Thread(ProcessId, Option<u32>),
}

impl Owner {
    pub fn process(self) -> Option<ProcessId> {
        match self {
            Self::All => None,
            Self::Process(id) | Self::Thread(id, _) => Some(id),
        }
    }

    /// The same as [`Self::cells`] for a row that is nobody's.
    pub fn unknown_cells(by: GroupBy) -> Vec<Cell> {
        let count = match by {
            GroupBy::Nothing => 0,
            GroupBy::Process => PROCESS_COLUMNS.len(),
            GroupBy::Thread => PROCESS_COLUMNS.len() + THREAD_COLUMNS.len(),
        };
        vec![Cell::Unknown; count]
    }

    /// The cells under [`PROCESS_COLUMNS`] and [`THREAD_COLUMNS`], as far as the row has those.
    pub fn cells(self, recording: &Recording) -> Vec<Cell> {
        let Some(process) = self.process().and_then(|id| recording.tree().get(id)) else { return Vec::new() };
        let mut cells = vec![Cell::Id(process.pid()), Cell::Text(recording.label_of(process))];
        if let Self::Thread(_, tid) = self {
            let name = tid.and_then(|tid| process.thread(tid)).map_or("", |thread| process.thread_name(thread));
            cells.extend([tid.map_or(Cell::Unknown, Cell::Id), Cell::Text(name.to_owned())]);
        }
        cells
    }
}
