//! The tree's peak memory, and which process grew in which stacks.

use std::cmp::Reverse;
use std::io;

use crate::analysis::memory::{MIN_GROWTH_BYTES, Memory, ProcessMemory, TreePeak};
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source, outside_the_top};
use crate::file::Recording;
use crate::model::text;

pub(super) const REPORT: Report = Report {
    name: "memory_sum",
    title: "Peak memory, and where it grew",
    tab: "Memory",
    if_empty: "No process's memory was read; widen --from and --to.",
    details: &["Peak At (ns)", "Late Growth (bytes)", "PID"],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::None, rows },
};

const COLUMNS: &[&str] = &[
    "Scope",
    "Peak PSS (bytes)",
    "Peak RSS (bytes)",
    "Peak At (ns)",
    "Growth (bytes)",
    "Late Growth (bytes)",
    "PID",
    "What",
];

/// Output for people has this many processes by growth and as many by peak, with this many stacks of the first.
const TOP: usize = 2;

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let Memory { peak, mut processes } = Memory::read(recording, &query.selection)?;
    processes.retain(|it| it.peak_rss.is_some());
    processes.sort_by_key(|it| Reverse((rank(it), it.peak_rss)));
    let notable_rank = |it: &ProcessMemory| if it.growth >= Some(MIN_GROWTH_BYTES) { rank(it) } else { 0 };
    let measures = Vec::from_iter(processes.iter().map(|it| [notable_rank(it), it.peak_rss.unwrap_or(0)]));
    let mut rows = Vec::from_iter(peak.as_ref().map(tree_row));
    for (memory, is_minor) in processes.iter().zip(outside_the_top(&measures, TOP)) {
        let (pid, process) = (Cell::Id(memory.process.pid()), Some(memory.process.id));
        let cells = vec![
            Cell::Text("process".to_owned()),
            bytes(memory.peak_pss),
            bytes(memory.peak_rss),
            memory.peak_time.map_or(Cell::Unknown, Cell::Nanoseconds),
            bytes(memory.growth),
            bytes(memory.late_growth),
            pid.clone(),
            Cell::Text(recording.label_of(memory.process)),
        ];
        // With no samples, `process_sum` says all that is known.
        rows.push(Row { process, is_minor, is_incidental: peak.is_none(), ..cells.into() });
        let shown_stacks = if rows.len() <= 2 { TOP } else { 1 };
        for (position, (gained, stack)) in memory.stacks.iter().enumerate() {
            let mut cells = vec![Cell::Text("stack".to_owned()), Cell::Unknown, Cell::Unknown, Cell::Unknown];
            cells.extend([Cell::Bytes(*gained), Cell::Unknown, pid.clone(), Cell::Text(stack.clone())]);
            let is_small = *gained < MIN_GROWTH_BYTES.max(memory.growth.unwrap_or(0) / 10);
            rows.push(Row {
                process,
                is_minor: is_minor || is_small || position >= shown_stacks,
                depth: 1,
                ..cells.into()
            });
        }
    }
    Ok(Rows::from_iter(rows))
}

/// What a process gains as it starts counts for a tenth, so that a leak comes before a parent that loads its data.
fn rank(memory: &ProcessMemory) -> u64 {
    let late = memory.late_growth.unwrap_or(0);
    late + memory.growth.unwrap_or(0).saturating_sub(late) / 10
}

fn tree_row(peak: &TreePeak) -> Row {
    let alive = text::counted(peak.alive as u64, "process");
    let what = match peak.without_pss {
        _ if !peak.is_pss => format!("{alive}; with no PSS, shared pages count in each"),
        0 => alive,
        unknown => format!("{alive}, without {} whose PSS is unknown", text::grouped(unknown as u64)),
    };
    let [pss, rss] = [peak.is_pss, !peak.is_pss].map(|is_it| bytes(is_it.then_some(peak.bytes)));
    let mut cells = vec![Cell::Text("tree".to_owned()), pss, rss, Cell::Nanoseconds(peak.time)];
    cells.extend([Cell::Unknown, Cell::Unknown, Cell::Unknown, Cell::Text(what)]);
    cells.into()
}

fn bytes(count: Option<u64>) -> Cell {
    count.map_or(Cell::Unknown, Cell::Bytes)
}
