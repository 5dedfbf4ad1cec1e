//! The report on sampled Python stacks, by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::call_tree::CallTree;
use crate::analysis::profile::{FunctionTimes, Profile};
use crate::analysis::stats::{Cell, Owner, OwnerColumns, Query, Report, ReportScope, Row, Source, outside_the_top};
use crate::file::Recording;
use crate::model::{Frame, Kind, Language, Process};

pub(super) const REPORT: Report = Report {
    name: "python_sum",
    title: "Time in each Python function",
    tab: "Python",
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: APPENDED, owner_columns: OwnerColumns::All, rows },
};

pub(super) const COLUMNS: &[&str] = &[
    "Running (%)",
    "CPU Time (ns)",
    "Running (ns)",
    "Waiting (ns)",
    "GIL Wait (ns)",
    "Self Time (ns)",
    "Total Time (ns)",
    "Name",
];
pub(super) const APPENDED: &[&str] = &["CPU Time (ns)", "GIL Wait (ns)"];

/// Output for people has this many of the functions that ran most, as many that waited most, and as many by total.
const TOP_FUNCTIONS: usize = 10;

/// The times of Python functions or lines, by owner and name.
#[derive(Default)]
pub(super) struct PythonTimes(BTreeMap<(Owner, String), Entry>);

#[derive(Default)]
struct Entry {
    times: FunctionTimes,
    /// Whether any of its time is from frames stored as events, which tell only running from waiting.
    lacks_states: bool,
}

/// An entry in the units of its row.
struct Figures {
    cpu: u64,
    running: u64,
    waiting: u64,
    gil_wait: u64,
    total: u64,
}

impl Entry {
    /// Rounds to microseconds, which hides the nanoseconds that keep the starts and ends of stored frames apart.
    fn figures(&self) -> Figures {
        let FunctionTimes { own, total } = self.times;
        let [cpu, running, waiting, gil_wait, total] =
            [own.on_cpu, own.running(), own.blocked, own.gil_wait, total.wall()]
                .map(|ns| ns.saturating_add(500) / 1000 * 1000);
        Figures { cpu, running, waiting, gil_wait, total }
    }
}

fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let mut functions = PythonTimes::default();
    for process in query.selection.processes(recording) {
        if recording.has_samples(process) {
            functions.add_samples(recording, query, process, Frame::name)?;
        } else if process.has_python_samples {
            functions.add_events(recording, query, process)?;
        }
    }
    Ok(functions.into_rows(recording, TOP_FUNCTIONS))
}

impl PythonTimes {
    /// Frames that have the same `name` share a row.
    pub fn add_samples(
        &mut self,
        recording: &Recording,
        query: &Query,
        process: &Process,
        name: fn(&Frame) -> String,
    ) -> io::Result<()> {
        let profile = Profile::of_samples(recording, process, query.selection.window(), query.is_by_thread())?;
        let python_name = |frame: &Frame| (frame.language == Language::Python).then(|| name(frame));
        for (tid, name, times) in profile.by_function(python_name) {
            if times.total.wall() > 0 {
                self.0.entry((query.by.owner(process, tid), name)).or_default().times += times;
            }
        }
        Ok(())
    }

    /// Earlier versions stored each Python frame as an event.
    fn add_events(&mut self, recording: &Recording, query: &Query, process: &Process) -> io::Result<()> {
        let tree = CallTree::new(Kind::PythonFrame, query.selection.window(), query.is_by_thread());
        for (tid, name, times) in tree.read(recording, process, &mut |_| {})?.by_function(|frame| Some(frame.name())) {
            let entry = self.0.entry((query.by.owner(process, tid), name)).or_default();
            entry.times += times;
            entry.lacks_states = true;
        }
        Ok(())
    }

    /// Output for people has the `top` rows by CPU time, by waiting and by total.
    pub fn into_rows(self, recording: &Recording, top: usize) -> Vec<Row> {
        let mut entries = Vec::from_iter(self.0.into_iter().map(|(key, it)| (it.figures(), it.lacks_states, key)));
        entries.sort_by_key(|(it, ..)| Reverse((it.cpu, it.running, it.waiting, it.total)));
        let all_running: f64 = entries.iter().map(|(it, ..)| it.running as f64).sum();
        let measures = Vec::from_iter(entries.iter().map(|(it, ..)| [it.cpu, it.waiting, it.total]));
        let mut rows = Vec::new();
        for ((it, lacks_states, (owner, name)), is_minor) in entries.into_iter().zip(outside_the_top(&measures, top)) {
            let if_known = |ns| if lacks_states { Cell::Unknown } else { Cell::Nanoseconds(ns) };
            let mut cells = vec![
                Cell::percent(it.running as f64, all_running),
                if_known(it.cpu),
                Cell::Nanoseconds(it.running),
                Cell::Nanoseconds(it.waiting),
                if_known(it.gil_wait),
                Cell::Nanoseconds(it.running.saturating_add(it.waiting)),
                Cell::Nanoseconds(it.total),
                Cell::Text(name),
            ];
            cells.extend(owner.cells(recording));
            rows.push(Row { is_minor, ..cells.into() });
        }
        rows
    }
}
