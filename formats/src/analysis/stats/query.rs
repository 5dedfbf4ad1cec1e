//! What a report is asked about.

use super::row::Cell;
use crate::analysis::selection::Selection;
use crate::file::Recording;
use crate::model::ProcessId;

/// The columns that `--by process` adds at the end of a table.
pub(super) const PROCESS_COLUMNS: [&str; 2] = ["PID", "Process"];

/// The options of `forkline stats` that decide a report's rows.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// An event or a process that overlaps the window counts whole, as it does in an export.
    pub selection: Selection,
    /// Keeps processes apart, in the reports that would add them up.
    pub by_process: bool,
}

/// The cells under [`PROCESS_COLUMNS`] for a row that is about one process, and none for any other row.
pub(crate) fn process_cells(recording: &Recording, id: Option<ProcessId>) -> impl Iterator<Item = Cell> {
    let process = id.and_then(|id| recording.tree().get(id));
    process.into_iter().flat_map(|process| [Cell::Id(process.pid()), Cell::Text(recording.label_of(process))])
}
