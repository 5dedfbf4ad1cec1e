//! Joins the path's work into causes: equal work in sibling workers or in runs of one program is one.
//!
//! Work goes by the user's innermost function and its caller. What is too small that way goes by the function alone,
//! and what is still too small to its caller, and so on out to the program. A tool's work goes by its runs instead.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::answer::CauseKind;
use super::tools::Tools;
use super::work::{Amount, Attributed, Work, take_out};
use crate::analysis::code::{self, Topic, frames};
use crate::analysis::waits::Threads;
use crate::model::{Frame, Process, ProcessId, StackId, StackTable};

/// A function with less than this fraction of the wall time is no cause by itself.
const MIN_SHARE: u64 = 33;
/// A run of a tool is a cause by itself if it has this fraction, and this many times the time of the median run.
const MIN_RUN_SHARE: u64 = 20;
const OUTLIER_FACTOR: u64 = 2;
/// Synchronisations that have this fraction come before launches.
const MIN_SYNC_SHARE: u64 = 20;
/// A program is started many times if this many of its runs on the path last at most [`BRIEF_RUN_NS`].
const MIN_SPAWNS: usize = 10;
const BRIEF_RUN_NS: u64 = 50_000_000;

/// A function at any of its lines.
pub(super) type Function<'a> = (&'a str, &'a str);

pub(super) struct Group<'a> {
    pub kind: CauseKind,
    pub topic: Option<Topic>,
    /// Whether it is the work of a tool, whose functions are not the user's.
    pub is_tool: bool,
    /// The function that all of it is in or under.
    pub function: Option<Function<'a>>,
    pub work: Vec<(Work, Amount)>,
    pub ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Family<'a> {
    kind: CauseKind,
    program: &'a str,
    topic: Option<Topic>,
}

pub(super) fn function(frame: &Frame) -> Function<'_> {
    (&frame.function, &frame.file)
}

/// The groups, the largest first, and the work that is not explained.
pub(super) fn group<'a>(
    threads: &Threads<'a>,
    stacks: &'a StackTable,
    attributed: Attributed,
    wall_ns: u64,
) -> (Vec<Group<'a>>, Vec<(Work, Amount)>) {
    let (spawned, tools) = (spawned(threads, &attributed), Tools::of(threads));
    let (mut families, mut unexplained) = (BTreeMap::<Family, Vec<_>>::new(), Vec::new());
    for (mut work, amount) in attributed {
        let process = threads.process(work.thread);
        let is_overhead = !matches!(work.kind, Some(CauseKind::Sleep | CauseKind::Outside));
        let run = [work.child, Some(process.id)].into_iter().flatten().find(|id| is_overhead && spawned.contains(id));
        let family = match (run.and_then(|id| threads.recording.tree().get(id)), work.kind) {
            (Some(run), _) => {
                work.child = work.child.filter(|&child| child == run.id);
                Family { kind: CauseKind::Spawn, program: threads.recording.main_program_of(run), topic: None }
            }
            (None, Some(CauseKind::Cpu)) if code::is_in_gpu_wait(stacks, work.stack) => {
                Family { kind: CauseKind::Gpu, program: threads.recording.main_program_of(process), topic: None }
            }
            (None, Some(kind @ (CauseKind::Cpu | CauseKind::Io))) => {
                let is_python = process.has_python_samples && threads.main_thread(process) == Some(work.thread);
                let is_python =
                    is_python && work.stack != StackId::EMPTY && kind == CauseKind::Cpu && is_interpreter(process);
                let topic = code::topic(&frames(stacks, work.stack), is_python);
                let topic = topic.filter(|&topic| kind == CauseKind::Cpu || topic == Topic::Imports);
                Family {
                    kind: if topic.is_some() { CauseKind::Cpu } else { kind },
                    program: threads.recording.main_program_of(process),
                    topic,
                }
            }
            (None, Some(kind)) => Family { kind, program: threads.recording.main_program_of(process), topic: None },
            (None, None) => {
                unexplained.push((work, amount));
                continue;
            }
        };
        families.entry(family).or_default().push((work, amount));
    }
    let mut groups = Vec::new();
    for (Family { kind, topic, .. }, work) in families {
        let is_tool = work.iter().all(|(work, _)| tools.includes(threads.process(work.thread)));
        let parts = match kind {
            _ if topic.is_some() => vec![(None, work)],
            CauseKind::Spawn | CauseKind::Queued | CauseKind::Launch => vec![(None, work)],
            _ if is_tool => by_run(threads, work, wall_ns / MIN_RUN_SHARE),
            _ => by_function(stacks, work, wall_ns / MIN_SHARE),
        };
        groups.extend(parts.into_iter().map(|(function, work)| Group {
            kind,
            topic,
            is_tool,
            function,
            ns: total(&work),
            work,
        }));
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.ns));
    // Any GPU job pays for its launches, but synchronisations keep those from running ahead of the GPU.
    let position = |kind| groups.iter().position(|group| group.kind == kind && group.ns >= wall_ns / MIN_SYNC_SHARE);
    if let Some((launch, sync)) = position(CauseKind::Launch).zip(position(CauseKind::Sync)).filter(|(a, b)| a < b) {
        groups[launch..=sync].rotate_right(1);
    }
    (groups, unexplained)
}

fn is_interpreter(process: &Process) -> bool {
    process.program().is_some_and(|program| program.executable.contains("python"))
}

pub(super) fn total(work: &[(Work, Amount)]) -> u64 {
    work.iter().map(|(_, amount)| amount.ns).sum()
}

/// The brief runs on the path of the programs that have many.
fn spawned(threads: &Threads, attributed: &Attributed) -> FxHashSet<ProcessId> {
    let mut by_program = FxHashMap::<&str, FxHashSet<ProcessId>>::default();
    for process in attributed.keys().map(|work| threads.process(work.thread)) {
        if process.end.is_some_and(|end| end.time.saturating_sub(process.birth.time) <= BRIEF_RUN_NS) {
            by_program.entry(threads.recording.main_program_of(process)).or_default().insert(process.id);
        }
    }
    by_program.into_values().filter(|runs| runs.len() >= MIN_SPAWNS).flatten().collect()
}

type Part<'a> = (Option<Function<'a>>, Vec<(Work, Amount)>);

fn by_run<'a>(threads: &Threads, work: Vec<(Work, Amount)>, min_ns: u64) -> Vec<Part<'a>> {
    let mut runs = BTreeMap::<ProcessId, Vec<_>>::new();
    for (work, amount) in work {
        runs.entry(threads.process(work.thread).id).or_default().push((work, amount));
    }
    let mut runs = Vec::from_iter(runs.into_values());
    runs.sort_by_cached_key(|work| total(work));
    let least_ns = min_ns.max(OUTLIER_FACTOR * total(&runs[(runs.len() - 1) / 2]));
    let outliers = runs.split_off(runs.partition_point(|work| total(work) <= least_ns));
    outliers.into_iter().chain([runs.into_iter().flatten().collect()]).map(|work| (None, work)).collect()
}

fn by_function<'a>(stacks: &'a StackTable, work: Vec<(Work, Amount)>, min_ns: u64) -> Vec<Part<'a>> {
    // A tree of the user's calls, in which a node is its caller's position and its function. Callers come first.
    let mut nodes = IndexSet::<(Option<usize>, Function), FxBuildHasher>::default();
    let mut node_of = FxHashMap::<StackId, Option<usize>>::default();
    let mut rest = BTreeMap::<Option<usize>, Vec<_>>::new();
    for (work, amount) in work {
        let node = *node_of.entry(work.stack).or_insert_with(|| {
            let mut own = Vec::from_iter(code::own_frames(&frames(stacks, work.stack)).into_iter().map(function));
            own.dedup();
            own.into_iter().fold(None, |caller, function| Some(nodes.insert_full((caller, function)).0))
        });
        rest.entry(node).or_default().push((work, amount));
    }
    let function_of = |node: Option<usize>| Some(nodes[node?].1);
    let mut parts = Vec::new();
    for is_by_caller in [true, false] {
        let key =
            |node: Option<usize>| Some((function_of(node)?, function_of(nodes[node?].0).filter(|_| is_by_caller)));
        let mut totals = FxHashMap::<_, u64>::default();
        for (&node, work) in &rest {
            *totals.entry(key(node)).or_default() += total(work);
        }
        let mut large = BTreeMap::<_, Vec<_>>::new();
        for (node, work) in take_out(&mut rest, |&node| node.is_some() && totals[&key(node)] >= min_ns) {
            large.entry(key(node)).or_default().extend(work);
        }
        parts.extend(large.into_iter().map(|(key, work)| (key.map(|(function, _)| function), work)));
    }
    while let Some((node, work)) = rest.pop_last() {
        match node.filter(|_| total(&work) < min_ns) {
            Some(node) => rest.entry(nodes[node].0).or_default().extend(work),
            None => match parts.iter_mut().find(|(function, _)| *function == function_of(node)) {
                Some((_, known)) => known.extend(work),
                None => parts.push((function_of(node), work)),
            },
        }
    }
    parts
}
