//! The code that held an event loop, by the user's innermost line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::code;
use crate::analysis::event_loops::{EventLoops, Hold, callback_frames};
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;

pub(super) const REPORT: Report = Report {
    name: "event_loop_sum",
    title: "Code that held an asyncio event loop",
    tab: "Event loops",
    if_empty: "Record a Python program that uses asyncio, without --python-sampling=false or -t none.",
    details: &["Worst At (ns)", "Called By"],
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::All, rows },
};

const COLUMNS: &[&str] =
    &["Held (%)", "Held (ns)", "Stalled (ns)", "Stalls", "Worst Stall (ns)", "Worst At (ns)", "Called By", "Name"];

/// A line with no stall is minor if it has less than one part in this many of all the time.
const MINOR_SHARE: u64 = 50;

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut lines = BTreeMap::<_, Hold>::new();
    for process in query.selection.processes(recording) {
        let EventLoops { stacks, holds, .. } = EventLoops::read(recording, process, &query.selection.window())?;
        for ((tid, stack), hold) in holds {
            let own = code::own_frames(&callback_frames(&stacks, stack).unwrap_or_default());
            let [callers @ .., frame] = &own[..] else { continue };
            let caller = callers.last().map(|frame| frame.name_with_line()).unwrap_or_default();
            let key = (query.by.owner(process, Some(tid)), frame.name_with_line(), caller, code::is_users(frame));
            *lines.entry(key).or_default() += hold;
        }
    }
    let whole = lines.values().fold(0, |sum: u64, hold| sum.saturating_add(hold.ns));
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, hold)| Reverse((hold.stalled_ns, hold.ns)));
    let mut rows = Vec::new();
    for ((owner, name, caller, is_users), Hold { ns, stalled_ns, stalls, worst }) in lines {
        let if_stalled = |ns| if stalls > 0 { Cell::Nanoseconds(ns) } else { Cell::Unknown };
        let mut cells =
            vec![Cell::percent(ns as f64, whole as f64), Cell::Nanoseconds(ns), Cell::Nanoseconds(stalled_ns)];
        cells.extend([
            Cell::Count(stalls),
            if_stalled(worst.0),
            if_stalled(worst.1),
            Cell::Text(caller),
            Cell::Text(name),
        ]);
        cells.extend(owner.cells(recording));
        let is_minor = stalls == 0 && ns < whole / MINOR_SHARE;
        rows.push(Row { weight: ns.saturating_add(stalled_ns), is_minor, is_library: !is_users, ..cells.into() });
    }
    Ok(Rows::from_iter(rows))
}
