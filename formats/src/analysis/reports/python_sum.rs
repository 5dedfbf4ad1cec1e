//! The report on sampled Python stacks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use crate::analysis::call_tree::{Builder, Forest};
use crate::analysis::stats::{Cell, Query, Report, ReportScope, Row, Source, process_cells};
use crate::file::Recording;
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "python_sum",
    title: "Time in each Python function",
    tab: "Python",
    scope: ReportScope::OtherEvents,
    source: Source::Custom { columns: COLUMNS, adds_process_columns: true, rows },
};

const COLUMNS: &[&str] = &["Running (%)", "Running (ns)", "Waiting (ns)", "Self Time (ns)", "Total Time (ns)", "Name"];

/// Output for people has this many of the functions that ran most, as many that waited most, and as many by total.
const TOP_FUNCTIONS: usize = 10;

#[derive(Default)]
struct Function {
    running_ns: u64,
    waiting_ns: u64,
    total_ns: u64,
    /// Whether the walk of the call tree is inside the function, so that recursion counts once in the total.
    is_entered: bool,
}

impl Function {
    /// Rounds to microseconds, which hides the nanoseconds that keep the starts and ends of frames apart.
    fn round(&mut self) {
        for ns in [&mut self.running_ns, &mut self.waiting_ns, &mut self.total_ns] {
            *ns = ns.saturating_add(500) / 1000 * 1000;
        }
    }
}

fn rows(recording: &Recording, query: &Query) -> io::Result<Vec<Row>> {
    let mut groups: BTreeMap<_, BTreeMap<Rc<str>, Function>> = BTreeMap::new();
    for process in query.selection.processes(recording).filter(|process| process.has_python_samples) {
        let mut builder = Builder::new(Kind::PythonFrame, query.selection.window());
        recording.read_window(process, query.selection.window(), |batch| {
            builder.add(batch);
            io::Result::Ok(())
        })?;
        add_up(&builder.finish(), groups.entry(query.by_process.then_some(process.id)).or_default());
    }
    for function in groups.values_mut().flat_map(BTreeMap::values_mut) {
        function.round();
    }
    let mut functions = Vec::new();
    for (&id, group) in &groups {
        functions.extend(group.iter().map(|named| (id, named)));
    }
    functions.sort_by_key(|(_, (_, function))| Reverse((function.running_ns, function.waiting_ns, function.total_ns)));
    let all = || functions.iter().map(|(_, (_, function))| *function);
    let all_running: f64 = all().map(|function| function.running_ns as f64).sum();
    let mut is_minor = vec![true; functions.len()];
    let measures: [fn(&Function) -> u64; 3] =
        [|function| function.running_ns, |function| function.waiting_ns, |function| function.total_ns];
    for measure in measures {
        let mut ranked = Vec::from_iter(all().map(measure).enumerate().filter(|(_, ns)| *ns > 0));
        ranked.sort_by_key(|&(_, ns)| Reverse(ns));
        for &(index, _) in ranked.iter().take(TOP_FUNCTIONS) {
            is_minor[index] = false;
        }
    }
    let rows = functions.iter().zip(is_minor).map(|(&(id, (name, function)), is_minor)| {
        let Function { running_ns, waiting_ns, total_ns, .. } = *function;
        let mut cells = vec![Cell::percent(running_ns as f64, all_running)];
        cells.extend([running_ns, waiting_ns, running_ns.saturating_add(waiting_ns), total_ns].map(Cell::Nanoseconds));
        cells.push(Cell::Text(name.to_string()));
        cells.extend(process_cells(recording, id));
        Row { is_minor, ..cells.into() }
    });
    Ok(rows.collect())
}

fn add_up(forest: &Forest, functions: &mut BTreeMap<Rc<str>, Function>) {
    for (name, node) in &forest.roots {
        let function = functions.entry(name.clone()).or_default();
        function.running_ns = function.running_ns.saturating_add(node.running_ns);
        function.waiting_ns = function.waiting_ns.saturating_add(node.waiting_ns);
        let is_recursive = std::mem::replace(&mut function.is_entered, true);
        if !is_recursive {
            function.total_ns = function.total_ns.saturating_add(node.total_ns);
        }
        add_up(&node.children, functions);
        functions.entry(name.clone()).or_default().is_entered = is_recursive;
    }
}
