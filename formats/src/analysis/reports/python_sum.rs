//! The report on sampled Python stacks, by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::call_tree::CallTree;
use crate::analysis::code;
use crate::analysis::profile::{FunctionTimes, Profile};
use crate::analysis::stats::{Cell, Owner, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::naming::RESOURCE_TRACKER;
use crate::model::{Frame, Kind, Language, Process, Program};

pub(super) const REPORT: Report = Report {
    name: "python_sum",
    title: "Time in each Python function",
    tab: "Python",
    if_empty: "Record a Python program without --python-sampling=false or -t none.",
    details: DETAILS,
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
pub(super) const DETAILS: &[&str] = &["Running (ns)", "Self Time (ns)", "GIL Wait (ns)"];

/// A function is minor if it has less than one part in this many of what the heaviest has.
const MINOR_SHARE: u64 = 200;

/// The times of Python functions or lines, by owner and name.
#[derive(Default)]
pub(super) struct PythonTimes(BTreeMap<(Owner, String), Entry>);

#[derive(Default)]
struct Entry {
    times: FunctionTimes,
    /// Whether any of its time is from frames stored as events, which tell only running from waiting.
    lacks_states: bool,
    is_library: bool,
    /// The time in which it was the innermost of the user's functions, or of a first thread that has none of theirs.
    attributed_ns: u64,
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

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut functions = PythonTimes::default();
    for process in query.selection.processes(recording) {
        if recording.has_samples(process) {
            functions.add_samples(recording, query, process, Frame::name)?;
        } else if process.has_python_samples {
            functions.add_events(recording, query, process)?;
        }
    }
    Ok(functions.into_rows(recording))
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
        let profile = Profile::of_samples(recording, process, query.selection.window(), true)?;
        let is_started_by_library = process.program().is_some_and(Program::is_helper);
        let is_users = |frame: &Frame| code::is_users(frame) && !(is_started_by_library && frame.file == "<string>");
        let python_name = |frame: &Frame| (frame.language == Language::Python).then(|| (name(frame), is_users(frame)));
        for (tid, (name, is_users), times) in profile.by_function(python_name) {
            if times.total.wall() > 0 {
                let entry = self.0.entry((query.by.owner(process, tid), name)).or_default();
                entry.times += times;
                entry.is_library = !is_users;
            }
        }
        for (&(tid, stack), times) in &profile.times {
            let frames = code::own_frames(&code::frames(&profile.stacks, stack));
            // Libraries keep threads and processes that only wait for work.
            let is_helper = tid != Some(process.pid()) || process.name() == RESOURCE_TRACKER;
            if let Some(frame) = frames.last().filter(|frame| is_users(frame) || !is_helper)
                && let Some(entry) = self.0.get_mut(&(query.by.owner(process, tid), name(frame)))
            {
                entry.attributed_ns = entry.attributed_ns.saturating_add(times.wall());
            }
        }
        Ok(())
    }

    /// Earlier versions stored each Python frame as an event.
    fn add_events(&mut self, recording: &Recording, query: &Query, process: &Process) -> io::Result<()> {
        let tree = CallTree::new(Kind::PythonFrame, query.selection.window(), query.is_by_thread());
        tree.read(recording, process, &mut |_| {}, |part| {
            for (tid, name, times) in part.by_function(|frame| Some(frame.name())) {
                let entry = self.0.entry((query.by.owner(process, tid), name)).or_default();
                entry.times += times;
                (entry.lacks_states, entry.attributed_ns) = (true, entry.times.own.wall());
            }
            Ok(())
        })
    }

    pub fn into_rows<'a>(self, recording: &Recording) -> Rows<'a> {
        let has_users_code = self.0.values().any(|entry| !entry.is_library);
        let weight = |entry: &Entry| match entry.is_library {
            // What a library does for the user's code counts there too, and its waits only there.
            true if has_users_code => entry.times.own.running() / 2,
            _ => entry.attributed_ns.max(entry.times.own.running()),
        };
        let least = self.0.values().map(weight).max().unwrap_or(0) / MINOR_SHARE;
        let mut entries = Vec::from_iter(self.0.into_iter().map(|(key, entry)| (entry.figures(), entry, key)));
        entries.sort_by_key(|(it, ..)| Reverse((it.cpu, it.running, it.waiting, it.total)));
        let all_running: f64 = entries.iter().map(|(it, ..)| it.running as f64).sum();
        let mut rows = Vec::new();
        for (it, entry, (owner, name)) in entries {
            let Entry { lacks_states, is_library, .. } = entry;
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
            // The user's callers are of some interest too.
            let is_minor = weight(&entry) <= least && (is_library || it.total <= least);
            rows.push(Row { weight: weight(&entry), is_minor, is_library, ..cells.into() });
        }
        Rows::from_iter(rows)
    }
}
