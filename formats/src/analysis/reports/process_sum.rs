//! What each program cost, which needs no annotations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::idle_helpers;
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::naming::RESOURCE_TRACKER;
use crate::model::{Kind, Process, Run, Thread, ThreadTimes};

pub(super) const REPORT: Report = Report {
    name: "process_sum",
    title: "Time and memory of each program",
    tab: "Programs",
    if_empty: "No process ran in that time; widen --from and --to.",
    details: &["Blocked (ns)", "Queued (ns)", "PID", "Peak RSS (bytes)"],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: APPENDED, owner_columns: OwnerColumns::Thread, rows },
};

const COLUMNS: &[&str] = &[
    "Program",
    "Count",
    "Wall Time (ns)",
    "CPU Time (ns)",
    "Queued (ns)",
    "Blocked (ns)",
    "Peak RSS (bytes)",
    "Longest (ns)",
    "PID",
    "Command",
];
const APPENDED: &[&str] = &["Queued (ns)", "Blocked (ns)"];

/// The sums over some runs of one program.
#[derive(Default)]
struct Totals<'a> {
    count: u64,
    wall_ns: u64,
    cpu_ns: Option<u64>,
    queued_ns: Option<u64>,
    blocked_ns: Option<u64>,
    peak_rss_bytes: Option<u64>,
    longest: Option<(&'a Process, Run<'a>)>,
    /// The time that the program took by itself, and not by waiting for children.
    own_ns: u64,
}

fn add_if_known(sum: &mut Option<u64>, ns: Option<u64>) {
    *sum = ns.map(|ns| ns.saturating_add(sum.unwrap_or(0))).or(*sum);
}

impl<'a> Totals<'a> {
    fn add_run(&mut self, process: &'a Process, run: Run<'a>) {
        self.count += 1;
        self.wall_ns = self.wall_ns.saturating_add(run.wall_ns());
        add_if_known(&mut self.cpu_ns, run.cpu_ns);
        if self.longest.is_none_or(|(_, longest)| run.wall_ns() >= longest.wall_ns()) {
            self.longest = Some((process, run));
        }
    }

    fn add_thread(&mut self, times: ThreadTimes, wall_ns: u64) {
        add_if_known(&mut self.queued_ns, Some(times.queued_ns));
        add_if_known(&mut self.blocked_ns, Some(wall_ns.saturating_sub(times.cpu_ns).saturating_sub(times.queued_ns)));
    }

    fn row(&self, recording: &Recording) -> (u64, Row) {
        let (process, longest) = self.longest.expect("totals have a run");
        let if_known = |ns: Option<u64>| ns.map_or(Cell::Unknown, Cell::Nanoseconds);
        let cells = vec![
            Cell::Text(longest.name.to_owned()),
            Cell::Count(self.count),
            Cell::Nanoseconds(self.wall_ns),
            if_known(self.cpu_ns),
            if_known(self.queued_ns),
            if_known(self.blocked_ns),
            self.peak_rss_bytes.map_or(Cell::Unknown, Cell::Bytes),
            Cell::Nanoseconds(longest.wall_ns()),
            Cell::Id(process.pid()),
            Cell::command(recording, process, Some(longest.image), recording.label_of_run(process, &longest)),
        ];
        let is_minor = longest.name == RESOURCE_TRACKER;
        (self.wall_ns, Row { process: Some(process.id), weight: self.own_ns, is_minor, ..cells.into() })
    }
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut rows = if query.is_by_thread() { thread_rows(recording, query)? } else { program_rows(recording, query)? };
    rows.sort_by_key(|&(wall, _)| Reverse(wall));
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// Each row with its wall time.
fn program_rows(recording: &Recording, query: &Query) -> io::Result<Vec<(u64, Row)>> {
    let (mut groups, children) = (BTreeMap::<_, Totals>::new(), recording.tree().children());
    for process in query.selection.processes(recording) {
        let runs = recording.runs_of(process);
        let births =
            Vec::from_iter(children.get(&Some(process.id)).into_iter().flatten().map(|child| child.birth.time));
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| query.selection.overlaps(run.start, run.end)) {
            let totals = groups.entry((run.name, query.by.owner(process, None))).or_default();
            totals.add_run(process, *run);
            if let (Some(before), Some(after)) = run.first_thread {
                let end = process.threads.first().map_or(run.end, |first| recording.end_of_thread(process, first));
                totals.add_thread(after.since(before), end.min(run.end).saturating_sub(run.start));
            }
            for thread in process.threads.iter().skip(1).filter(|thread| run_of(&runs, thread) == index) {
                if let Some(times) = thread.times {
                    totals.add_thread(times, recording.end_of_thread(process, thread) - thread.start);
                }
            }
            totals.peak_rss_bytes = totals.peak_rss_bytes.max(peak_rss_bytes(recording, process, run)?);
            let is_parent = births.iter().any(|birth| (run.start..=run.end).contains(birth));
            let own_ns = run.cpu_ns.unwrap_or(0).max(if is_parent { 0 } else { run.wall_ns() });
            totals.own_ns = totals.own_ns.saturating_add(own_ns);
        }
    }
    Ok(groups.values().map(|totals| totals.row(recording)).collect())
}

/// The index of the run that started the thread.
fn run_of(runs: &[Run], thread: &Thread) -> usize {
    runs.partition_point(|run| !run.is_last && run.end <= thread.start)
}

/// The kernel forgets a program's peak at an exec, so that of an earlier one is the highest that was sampled.
fn peak_rss_bytes(recording: &Recording, process: &Process, run: &Run) -> io::Result<Option<u64>> {
    if run.is_last {
        return Ok(process.snapshot.peak_rss_bytes);
    }
    let mut peak = run.image.seen_peak_rss_bytes;
    recording.read_window(process, run.start..=run.end, |batch| {
        let samples = batch.events.iter().filter(|event| batch.label(event).kind == Kind::Rss);
        peak = peak.max(samples.filter_map(|event| Some(event.value?.as_f64() as u64)).max());
        io::Result::Ok(())
    })?;
    Ok(peak)
}

/// The first thread has a row for each program.
fn thread_rows(recording: &Recording, query: &Query) -> io::Result<Vec<(u64, Row)>> {
    let mut rows = Vec::new();
    for process in query.selection.processes(recording) {
        let (runs, helpers) = (recording.runs_of(process), idle_helpers::threads(recording, process)?);
        let mut add = |thread: &Thread, run: &Run, (start, end): (u64, u64), times: Option<ThreadTimes>| {
            if !query.selection.overlaps(start, end) {
                return;
            }
            let peak_rss_bytes = if run.is_last { process.snapshot.peak_rss_bytes } else { None };
            let cpu_ns = times.map(|times| times.cpu_ns);
            let mut totals = Totals { peak_rss_bytes, own_ns: cpu_ns.unwrap_or(0), ..Totals::default() };
            totals.add_run(process, Run { start, end, cpu_ns, ..*run });
            if let Some(times) = times {
                totals.add_thread(times, end - start);
            }
            let (wall_ns, mut row) = totals.row(recording);
            let name = if thread.tid == process.pid() && !run.is_last { run.name } else { process.thread_name(thread) };
            row.cells.extend([Cell::Id(thread.tid), Cell::Text(name.to_owned())]);
            row.is_minor = helpers.contains(&thread.tid);
            rows.push((wall_ns, row));
        };
        for (index, thread) in process.threads.iter().enumerate() {
            let end = recording.end_of_thread(process, thread);
            if index == 0 {
                for run in &runs {
                    let times = run.first_thread.0.zip(run.first_thread.1).map(|(before, after)| after.since(before));
                    add(thread, run, (run.start, end.clamp(run.start, run.end)), times);
                }
            } else if let Some(run) = runs.get(run_of(&runs, thread)) {
                add(thread, run, (thread.start, end), thread.times);
            }
        }
    }
    Ok(rows)
}
