//! GPU time by the line of Python that launched it.
//!
//! Few launches meet a sample. Those that do decide how all the time of their kernel is divided.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::code;
use crate::analysis::gpu::{Activity, MAX_SAMPLE_NS, Mode};
use crate::analysis::launches::{Call, Join, Launchers};
use crate::analysis::stats::{Cell, GroupBy, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::{Event, Label, Language, Measure, Process, StackId, StackTable, Time};

pub(super) const REPORT: Report = Report {
    name: "gpu_python_sum",
    title: "GPU time by the Python line that launched it",
    tab: "GPU by line",
    if_empty: "Record a Python program that uses CUDA, with cuda in -t and Python sampling on, as by default.",
    details: &["Link"],
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::Process, rows },
};

const COLUMNS: &[&str] = &["Time (%)", "GPU Time (ns)", "Link", "Line", "Operation"];
/// A sample shows a launch that is this near to it.
const NEAR_NS: u64 = 200_000;
/// A sample that is no further away than this suggests where a launch was.
const FAR_NS: u64 = 5_000_000;

struct Span {
    during: Range<Time>,
    stack: StackId,
    is_launching: bool,
    is_blocked: bool,
}

/// The time of one kernel's launches, by whether a sample saw them and by the stack that held then.
type Evidence = BTreeMap<(bool, StackId), u64>;

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut lines = BTreeMap::<_, u64>::new();
    for process in query.selection.processes(recording).filter(|it| it.has_python_samples && it.cuda.is_some()) {
        let mut stacks = StackTable::default();
        for (operation, evidence) in read_evidence(recording, process, query, &mut stacks)? {
            let rank = |&(is_seen, stack): &(bool, StackId)| (is_seen, stack != StackId::EMPTY);
            let (is_seen, has_stack) = evidence.keys().map(rank).max().unwrap_or_default();
            let best = evidence.iter().filter(|(key, _)| rank(key) == (is_seen, has_stack));
            let scale = evidence.values().sum::<u64>() as f64 / best.clone().map(|(_, &ns)| ns as f64).sum::<f64>();
            for (&(_, stack), &ns) in best {
                let own = code::own_frames(&code::frames(&stacks, stack));
                let line = own.last().filter(|it| it.language == Language::Python).map(|it| it.name_with_line());
                let link = if line.is_none() {
                    "unknown"
                } else if is_seen {
                    "seen"
                } else {
                    "inferred"
                };
                let owner = query.by.min(GroupBy::Process).owner(process, None);
                let key = (link, line.unwrap_or_default(), operation.clone(), owner);
                *lines.entry(key).or_default() += (ns as f64 * scale).round() as u64;
            }
        }
    }
    let whole: f64 = lines.values().map(|&ns| ns as f64).sum();
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|&(_, ns)| Reverse(ns));
    let mut rows = Vec::new();
    for ((link, line, operation, owner), ns) in lines {
        let mut cells = vec![Cell::percent(ns as f64, whole), Cell::Nanoseconds(ns)];
        cells.extend([link.to_owned(), line, operation].map(Cell::Text).into_iter().chain(owner.cells(recording)));
        rows.push(Row { weight: ns, kernel_column: Some(COLUMNS.len() - 1), ..cells.into() });
    }
    Ok(Rows::from_iter(rows))
}

/// By the name of each operation.
fn read_evidence(
    recording: &Recording,
    process: &Process,
    query: &Query,
    stacks: &mut StackTable,
) -> io::Result<Vec<(String, Evidence)>> {
    let Some(activity) = Activity::read(recording, process)? else { return Ok(Vec::new()) };
    let (spans, mut launchers) = (read_spans(recording, process, &activity, stacks)?, Launchers::default());
    for operation in activity.operations.iter().filter(|operation| operation.tid != 0) {
        launchers.count(operation.tid);
    }
    let (backward, join) = (launchers.backward_pass(process), Join::new(recording, process, |_| {})?);
    let (mut names, mut all) = (IndexSet::<String, FxBuildHasher>::default(), BTreeMap::<usize, Evidence>::new());
    let keep = |label: &Label, event: &Event| {
        query.selection.overlaps(event.start, event.end).then(|| {
            (
                names.get_index_of(&label.name).unwrap_or_else(|| names.insert_full(label.name.clone()).0),
                event.duration(),
            )
        })
    };
    join.run(recording, process, keep, |call, operation| {
        let Some((name, ns)) = operation else { return };
        let found = call.and_then(|call| {
            let owner = backward.owner_of(call.tid);
            stack_at(spans.get(&owner)?, call, owner != call.tid)
        });
        *all.entry(name).or_default().entry(found.unwrap_or((false, StackId::EMPTY))).or_default() += ns;
    })?;
    Ok(names.into_iter().zip(all.into_values()).collect())
}

/// Each thread's wall samples.
fn read_spans(
    recording: &Recording,
    process: &Process,
    activity: &Activity,
    stacks: &mut StackTable,
) -> io::Result<FxHashMap<u32, Vec<Span>>> {
    let mut spans = FxHashMap::<u32, Vec<Span>>::default();
    recording.read_samples(process, stacks, |_, span| {
        if let Measure::Wall(state) = span.measure {
            let is_waiting = activity.mode_at(span.tid, span.start) == Some(Mode::Waiting);
            let (is_launching, is_blocked) = (state.is_running() && !is_waiting, !state.is_running());
            let during = span.start..span.end;
            spans.entry(span.tid).or_default().push(Span { during, stack: span.stack, is_launching, is_blocked });
        }
        io::Result::Ok(())
    })?;
    Ok(spans)
}

/// Whether a sample saw the launch, and the stack. `is_delegated` says that the thread only waited for the launcher.
fn stack_at(spans: &[Span], call: Call, is_delegated: bool) -> Option<(bool, StackId)> {
    let next = spans.partition_point(|span| span.during.start <= call.start);
    // A span that goes on for long after the call has had the same sample again and again.
    let distance = |span: &&Span| match span.during.start <= call.start && call.end + MAX_SAMPLE_NS <= span.during.end {
        true => 0,
        false => span.during.start.abs_diff(call.start),
    };
    let span =
        spans[next.saturating_sub(1)..].iter().take(2).min_by_key(distance).filter(|it| distance(it) <= FAR_NS)?;
    let is_seen = distance(&span) <= NEAR_NS && if is_delegated { span.is_blocked } else { span.is_launching };
    (span.stack != StackId::EMPTY).then_some((is_seen, span.stack))
}
