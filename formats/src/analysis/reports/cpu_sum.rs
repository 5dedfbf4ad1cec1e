//! CPU time in each native function, and in the Python functions that called them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::code;
use crate::analysis::profile::Profile;
use crate::analysis::stats::{
    Cell, Owner, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source, outside_the_top,
};
use crate::file::Recording;
use crate::model::{Frame, Language, Process, Program, StackId};

pub(super) const REPORT: Report = Report {
    name: "cpu_sum",
    title: "CPU time in each function",
    tab: "CPU",
    if_empty: "Record without --sample=none. Where perf events are denied, pass --sample=process-tree.",
    details: &[],
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: &["Module"], owner_columns: OwnerColumns::All, rows },
};

const COLUMNS: &[&str] = &["Self Time (%)", "Self Time (ns)", "Total Time (ns)", "Module", "Name"];

/// Output for people has this many functions by self time, and as many by total.
const TOP_FUNCTIONS: usize = 10;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Function {
    name: String,
    module: String,
    language: Language,
    is_placeholder: bool,
    is_library: bool,
}

impl Function {
    fn of(frame: &Frame, process: &Process) -> Self {
        let module = match frame.language {
            Language::Python => &frame.file,
            Language::Native if frame.function == Frame::NOT_SAMPLED => {
                process.program().map_or("?", Program::invoked_name)
            }
            Language::Native => &frame.module,
        };
        let (language, is_placeholder) = (frame.language, frame.is_placeholder());
        let is_library = match language {
            Language::Python => !code::is_users(frame),
            Language::Native => !code::is_programs_own(frame),
        };
        Self { name: frame.name(), module: module.to_owned(), language, is_placeholder, is_library }
    }
}

/// Self and total nanoseconds.
#[derive(Default)]
struct CpuTimes(BTreeMap<(Owner, Function), [u64; 2]>);

impl CpuTimes {
    fn add(&mut self, owner: Owner, function: Function, own: u64, total: u64) {
        if total > 0 {
            let known = self.0.entry((owner, function)).or_default();
            *known = [known[0].saturating_add(own), known[1].saturating_add(total)];
        }
    }

    fn add_process(&mut self, recording: &Recording, query: &Query, process: &Process) -> io::Result<()> {
        let profile = Profile::of_samples(recording, process, query.selection.window(), query.is_by_thread())?;
        let owner = |tid| query.by.owner(process, tid);
        for (tid, function, times) in profile.by_function(|frame| Some(Function::of(frame, process))) {
            match function.language {
                Language::Native => self.add(owner(tid), function, times.own.cpu_sampled, times.total.cpu_sampled),
                Language::Python => self.add(owner(tid), function, 0, times.total.on_cpu),
            }
        }
        let not_sampled = Function::of(&Frame::native(Frame::NOT_SAMPLED, ""), process);
        for (&(tid, _), times) in profile.times.iter().filter(|((_, stack), _)| *stack == StackId::EMPTY) {
            self.add(owner(tid), not_sampled.clone(), times.cpu_sampled, times.cpu_sampled);
        }
        if profile.times.values().all(|times| times.cpu_sampled == 0)
            && query.selection.covers_whole_life(recording, process)
        {
            let only_tid = if let [thread] = &process.threads[..] { Some(thread.tid) } else { None };
            for run in recording.runs_of(process) {
                let (module, ns) = (run.image.program.invoked_name().to_owned(), run.cpu_ns.unwrap_or(0));
                self.add(owner(only_tid), Function { module, ..not_sampled.clone() }, ns, ns);
            }
        }
        Ok(())
    }
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    if !recording.has_any_samples() {
        return Ok(Rows::default());
    }
    let mut times = CpuTimes::default();
    for process in query.selection.processes(recording) {
        times.add_process(recording, query, process)?;
    }
    let mut entries = Vec::from_iter(times.0);
    entries.sort_by_key(|&(_, ns)| Reverse(ns));
    let measures = Vec::from_iter(entries.iter().map(|&(_, ns)| ns));
    let whole: f64 = measures.iter().map(|&[own, _]| own as f64).sum();
    let mut rows = Vec::new();
    for (((owner, function), [own, total]), is_minor) in
        entries.into_iter().zip(outside_the_top(&measures, TOP_FUNCTIONS))
    {
        let is_incidental = function.is_placeholder || function.language == Language::Python;
        let mut cells = vec![Cell::percent(own as f64, whole), Cell::Nanoseconds(own), Cell::Nanoseconds(total)];
        cells.extend([function.module, function.name].map(Cell::Text));
        cells.extend(owner.cells(recording));
        rows.push(Row {
            weight: if function.is_placeholder { 0 } else { own },
            is_minor,
            is_library: function.is_library,
            is_incidental,
            ..cells.into()
        });
    }
    Ok(Rows::from_iter(rows))
}
