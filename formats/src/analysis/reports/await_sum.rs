//! The time for which asyncio tasks were suspended, by coroutine and line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use itertools::Itertools;

use crate::analysis::code;
use crate::analysis::event_loops::{Await, EventLoops};
use crate::analysis::stats::{Cell, Owner, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;

pub(super) const REPORT: Report = Report {
    name: "await_sum",
    title: "Time that asyncio tasks awaited at each line",
    tab: "Awaits",
    if_empty: "Record a program that uses asyncio on Python 3.10 or later, without --python-sampling=false or -t none.",
    details: &["Awaits", "Times Seen"],
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::Process, rows },
};

const COLUMNS: &[&str] = &["Total Time (ns)", "Self Time (ns)", "Times Seen", "Longest (ns)", "Awaits", "Name"];

#[derive(Default)]
struct Line {
    total: Await,
    /// The time in which it was the innermost of the user's coroutines.
    own_ns: u64,
    /// What it awaited, with the time of each.
    callees: BTreeMap<String, u64>,
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut lines = BTreeMap::<_, Line>::new();
    for process in query.selection.processes(recording) {
        let EventLoops { stacks, awaits, .. } = EventLoops::read(recording, process, &query.selection.window())?;
        for (stack, awaited) in awaits {
            let frames = code::frames(&stacks, stack);
            for (depth, frame) in code::own_frames(&frames).into_iter().rev().unique().enumerate() {
                let key = (query.by.owner(process, None), frame.name_with_line(), code::is_users(frame));
                let line = lines.entry(key).or_default();
                line.total += awaited;
                line.own_ns = line.own_ns.saturating_add(if depth == 0 { awaited.ns } else { 0 });
                let callee = frames.iter().rposition(|&it| it == frame).and_then(|at| frames.get(at + 1));
                let ns =
                    line.callees.entry(callee.map_or("a future".to_owned(), |it| it.function.clone())).or_default();
                *ns = ns.saturating_add(awaited.ns);
            }
        }
    }
    // A server's own tasks await for as long as it runs.
    let has_users_code = lines.keys().any(|(.., is_users)| *is_users);
    let sorted =
        lines.into_iter().sorted_by_key(|((.., is_users), line)| Reverse((*is_users, line.total.ns, line.own_ns)));
    let row = |((owner, name, is_users), Line { total, own_ns, callees }): ((Owner, String, bool), Line)| {
        let callee = callees.into_iter().max_by_key(|&(_, ns)| ns).map(|(name, _)| name).unwrap_or_default();
        let mut cells = vec![Cell::Nanoseconds(total.ns), Cell::Nanoseconds(own_ns), Cell::Count(total.count)];
        cells.extend([Cell::Nanoseconds(total.longest.0), Cell::Text(callee), Cell::Text(name)]);
        cells.extend(owner.cells(recording));
        Row { weight: total.ns, is_minor: has_users_code && !is_users, is_library: !is_users, ..cells.into() }
    };
    Ok(sorted.map(row).collect())
}
