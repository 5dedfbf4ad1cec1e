//! Folded stacks, which flame graph tools read: a line for each stack, with its time in microseconds.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::error::Error;
use crate::analysis::Selection;
use crate::analysis::call_tree::CallTree;
use crate::analysis::profile::{Profile, Times};
use crate::file::Recording;
use crate::model::{Frame, Kind, Process, Program, StackId, StackTable, text};

/// What a process's stacks are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stacks {
    /// Its push/pop ranges if it has any, and else its samples. Python samples come first if an option asked for them.
    #[default]
    Auto,
    /// Its samples.
    Samples,
    /// Its push/pop ranges.
    Ranges,
    /// The calls that `--python-functions` timed.
    Calls,
}

/// The frame that is added to a stack for each part of its time. That of running time is none.
const LEAVES: [Option<&str>; 4] = [None, Some(Frame::NOT_SAMPLED), Some("[queued]"), Some("[waiting]")];
/// Nanoseconds for each of [`LEAVES`].
type Weights = [u64; LEAVES.len()];

const MAX_RUNS: usize = 16;
/// Once there are this many stacks they are written, and the sums begin anew. Readers add up a stack's lines.
const MAX_STACKS: usize = 100_000;

/// Writes the stacks of each program. A host's runs of one program are added up.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    stacks: Stacks,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut graphs = Graphs { by_root: BTreeMap::new(), held: 0, has_stacks: false, out: BufWriter::new(out) };
    for process in selection.processes(recording) {
        let (runs, host) = (recording.runs_of(process), recording.shown_host(process));
        // Each run reads the process again, so the earliest of very many count under one.
        let (runs, mut from) = (&runs[runs.len().saturating_sub(MAX_RUNS)..], selection.from);
        for run in runs.iter().filter(|run| !run.is_last) {
            let during = Selection { from, to: Some(run.end.min(*selection.window().end())), ..Selection::default() };
            if !during.window().is_empty() {
                let root = (host, run.image.program.invoked_name());
                add_process(&mut graphs, root, recording, &during, process, stacks, &mut |_| {})?;
            }
            from = from.max(Some(run.end));
        }
        let during = Selection { from, to: selection.to, ..Selection::default() };
        if !during.window().is_empty() {
            let root = (host, process.program().map_or("?", Program::invoked_name));
            add_process(&mut graphs, root, recording, &during, process, stacks, progress)?;
        }
    }
    if graphs.has_stacks { Ok(graphs.flush()?) } else { Err(Error::NoStacks) }
}

fn add_process<'a>(
    graphs: &mut Graphs<'a, impl Write>,
    root: Root<'a>,
    recording: &Recording,
    selection: &Selection,
    process: &Process,
    stacks: Stacks,
    progress: &mut dyn FnMut(u64),
) -> io::Result<()> {
    let has_frame_events = process.has_python_samples && !recording.has_samples(process);
    let kind = match stacks {
        Stacks::Auto | Stacks::Samples if has_frame_events => Some(Kind::PythonFrame),
        Stacks::Auto if process.has_python_samples && recording.session_of(process).asked_for_python => None,
        Stacks::Auto | Stacks::Ranges => Some(Kind::PushPop),
        Stacks::Calls => Some(Kind::PythonCall),
        Stacks::Samples => None,
    };
    if let Some(kind) = kind {
        let mut has_events = false;
        CallTree::new(kind, selection.window(), false).read(recording, process, progress, |part| {
            has_events |= !part.times.is_empty();
            graphs.add(root, |graph| graph.add(&part, |_, _, times| [times.on_cpu, 0, 0, times.blocked]))
        })?;
        if has_events || matches!(stacks, Stacks::Ranges | Stacks::Calls) {
            return Ok(());
        }
    } else {
        progress(process.events);
    }
    for profile in Profile::of_each_program(recording, process, selection.window()) {
        let profile = profile?;
        graphs.add(root, |graph| add_samples(graph, &profile))?;
    }
    Ok(())
}

/// Only wall samples have Python frames, so a thread that runs Python takes its running time from those. Any other
/// thread takes it from its CPU samples.
fn add_samples(graph: &mut Graph, profile: &Profile) {
    let python_threads = profile.python_threads();
    let cpu_sampled = profile.times.iter().filter(|(_, times)| times.cpu_sampled > 0);
    let cpu_sampled_threads = FxHashSet::from_iter(cpu_sampled.map(|(&(tid, _), _)| tid));
    graph.add(profile, |tid, stack, times| {
        let is_python = python_threads.contains(&tid);
        let is_cpu_sampled = !is_python && cpu_sampled_threads.contains(&tid);
        let running = if is_cpu_sampled { times.cpu_sampled } else { times.on_cpu };
        match (is_python || is_cpu_sampled) && stack != StackId::EMPTY {
            true => [running, 0, times.queued, times.blocked],
            false => [0, running, times.queued, times.blocked],
        }
    });
}

/// The host, if there are several, and the program.
type Root<'a> = (Option<&'a str>, &'a str);

/// The stacks that are yet to be written.
struct Graphs<'a, W> {
    by_root: BTreeMap<Root<'a>, Graph>,
    held: usize,
    has_stacks: bool,
    out: W,
}

impl<'a, W: Write> Graphs<'a, W> {
    fn add(&mut self, root: Root<'a>, add: impl FnOnce(&mut Graph)) -> io::Result<()> {
        let graph = self.by_root.entry(root).or_default();
        let before = graph.weights.len();
        add(graph);
        self.held += graph.weights.len() - before;
        self.has_stacks |= self.held > 0;
        if self.held > MAX_STACKS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        for ((host, program), graph) in std::mem::take(&mut self.by_root) {
            let roots = Vec::from_iter(host.into_iter().chain([program]).map(escaped));
            // A line that starts with `#` is a comment.
            graph.write(roots.join(";").replace('#', r"\x23"), &mut self.out)?;
        }
        self.held = 0;
        self.out.flush()
    }
}

/// The stacks of one program, whose frames have only names.
#[derive(Default)]
struct Graph {
    stacks: StackTable,
    weights: FxHashMap<StackId, Weights>,
}

impl Graph {
    fn add(&mut self, profile: &Profile, weigh: impl Fn(Option<u32>, StackId, &Times) -> Weights) {
        let by_name = |frame: &Arc<Frame>| self.stacks.intern_frame(Arc::new(Frame::native(frame.name(), "")));
        let frames = Vec::from_iter(profile.stacks.frames().map(by_name));
        let mut stacks = vec![StackId::EMPTY];
        for (callers, frame) in profile.stacks.stacks() {
            stacks.push(self.stacks.intern_stack(stacks[callers.0 as usize], frames[frame.0 as usize]));
        }
        for (&(tid, stack), times) in &profile.times {
            let sums = self.weights.entry(stacks[stack.0 as usize]).or_default();
            for (sum, ns) in sums.iter_mut().zip(weigh(tid, stack, times)) {
                *sum = sum.saturating_add(ns);
            }
        }
    }

    /// Writes each stack before those that it calls, and those in order of name.
    fn write(&self, mut path: String, out: &mut impl Write) -> io::Result<()> {
        let names = Vec::from_iter(self.stacks.frames().map(|frame| escaped(&frame.function)));
        let mut calls = Vec::from_iter(self.stacks.stacks().zip(1..).map(|(call, id)| (call, StackId(id))));
        calls.sort_unstable_by_key(|&((callers, frame), _)| (callers, &self.stacks.frame(frame).function));
        // The stacks yet to write, each with the length of its callers' path.
        let mut pending = vec![(StackId::EMPTY, path.len())];
        while let Some((stack, callers_len)) = pending.pop() {
            path.truncate(callers_len);
            if let Some((_, frame)) = self.stacks.split(stack) {
                path.extend([";", &names[frame.0 as usize]]);
            }
            for (leaf, ns) in LEAVES.iter().zip(self.weights.get(&stack).into_iter().flatten()) {
                match (leaf, ns.saturating_add(500) / 1000) {
                    (_, 0) => {}
                    (Some(leaf), microseconds) => writeln!(out, "{path};{leaf} {microseconds}")?,
                    (None, microseconds) => writeln!(out, "{path} {microseconds}")?,
                }
            }
            let first = calls.partition_point(|&((callers, _), _)| callers < stack);
            let end = calls.partition_point(|&((callers, _), _)| callers <= stack);
            pending.extend(calls[first..end].iter().rev().map(|&(_, callee)| (callee, path.len())));
        }
        Ok(())
    }
}

fn escaped(name: &str) -> String {
    let name = text::printable(name).trim().replace(';', r"\x3b");
    match name.rsplit_once(char::is_whitespace) {
        // Two numbers at the end of a line would be read as the counts of a differential graph.
        Some((words, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.') => format!("{words}_{last}"),
        _ if name.is_empty() => "(unnamed)".to_owned(),
        _ => name,
    }
}
