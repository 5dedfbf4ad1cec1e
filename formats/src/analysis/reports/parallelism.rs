//! How many processes were running over time, and which one when it ran alone.

use std::io;

use rustc_hash::FxHashMap;

use crate::analysis::parallelism::{self, Mode, Stretch};
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;

pub(super) const REPORT: Report = Report {
    name: "parallelism",
    title: "How many processes were running, and who ran alone",
    tab: "Parallelism",
    if_empty: "No process ran in that time; widen --from and --to.",
    details: &["Time (%)", "PID", "Busy CPUs"],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] =
    &["Start (ns)", "Duration (ns)", "Time (%)", "Running", "Busy CPUs", "CPUs", "Mode", "PID", "Process"];

/// A shorter job has too few samples to say much.
const NOTABLE_NS: u64 = 200_000_000;

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let stretches = parallelism::stretches(recording, query)?;
    let length = |stretch: &Stretch| stretch.during.end - stretch.during.start;
    let (whole_ns, cpus) = (stretches.iter().map(length).sum::<u64>(), cpus(recording, query));
    let is_incidental = whole_ns < NOTABLE_NS || query.selection.processes(recording).nth(1).is_none();
    let row = |stretch: &Stretch| {
        let mode = match stretch.mode {
            Mode::Idle => "idle",
            Mode::Alone => "alone",
            Mode::Serial => "serial",
            Mode::Parallel => "parallel",
        };
        let cells = vec![
            Cell::Nanoseconds(stretch.during.start),
            Cell::Nanoseconds(length(stretch)),
            Cell::percent(length(stretch) as f64, whole_ns as f64),
            Cell::Decimal(stretch.running),
            Cell::Decimal(stretch.busy_cpus),
            cpus.map_or(Cell::Unknown, Cell::Count),
            Cell::Text(mode.to_owned()),
            stretch.process.map_or(Cell::Unknown, |process| Cell::Id(process.pid())),
            Cell::Text(stretch.process.map(|process| recording.label_of(process)).unwrap_or_default()),
        ];
        let weight = length(stretch).saturating_mul(if stretch.mode == Mode::Alone { 2 } else { 1 });
        Row { process: stretch.process.map(|process| process.id), weight, is_incidental, ..cells.into() }
    };
    Ok(stretches.iter().map(row).collect())
}

/// The CPUs of the selected processes' hosts. Ranks on one host may share theirs, so the most that any had counts.
fn cpus(recording: &Recording, query: &Query) -> Option<u64> {
    let mut by_host = FxHashMap::<&str, u32>::default();
    for process in query.selection.processes(recording) {
        let most = by_host.entry(recording.host_of(process)).or_default();
        *most = recording.session_of(process).cpus?.max(*most);
    }
    Some(by_host.into_values().map(u64::from).sum())
}
