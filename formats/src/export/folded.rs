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
}

/// The frame that is added to a stack for each part of its time. That of running time is none.
const LEAVES: [Option<&str>; 4] = [None, Some(Frame::NOT_SAMPLED), Some("[queued]"), Some("[waiting]")];
/// Nanoseconds for each of [`LEAVES`].
type Weights = [u64; LEAVES.len()];

const MAX_RUNS: usize = 16;

/// Writes the stacks of each program. A host's runs of one program are added up.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    stacks: Stacks,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut programs: BTreeMap<_, Graph> = BTreeMap::new();
    for process in selection.processes(recording) {
        let runs = recording.runs_of(process);
        // Each run reads the process again, so the earliest of very many count under one.
        let (runs, mut from) = (&runs[runs.len().saturating_sub(MAX_RUNS)..], selection.from);
        for run in runs.iter().filter(|run| !run.is_last) {
            let graph = programs.entry((recording.shown_host(process), run.image.program.invoked_name())).or_default();
            let during = Selection { from, to: Some(run.end.min(*selection.window().end())), ..Selection::default() };
            if !during.window().is_empty() {
                add_process(graph, recording, &during, process, stacks, &mut |_| {})?;
            }
            from = from.max(Some(run.end));
        }
        let name = process.program().map_or("?", Program::invoked_name);
        let graph = programs.entry((recording.shown_host(process), name)).or_default();
        let during = Selection { from, to: selection.to, ..Selection::default() };
        if !during.window().is_empty() {
            add_process(graph, recording, &during, process, stacks, progress)?;
        }
    }
    if programs.values().all(|graph| graph.weights.is_empty()) {
        return Err(Error::NoStacks);
    }
    let mut out = BufWriter::new(out);
    for (&(host, program), graph) in &programs {
        let roots = Vec::from_iter(host.into_iter().chain([program]).map(escaped));
        // A line that starts with `#` is a comment.
        graph.write(roots.join(";").replace('#', r"\x23"), &mut out)?;
    }
    Ok(out.flush()?)
}

fn add_process(
    graph: &mut Graph,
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
        Stacks::Samples => None,
    };
    if let Some(kind) = kind {
        let profile = CallTree::new(kind, selection.window(), false).read(recording, process, progress)?;
        if !profile.times.is_empty() || stacks == Stacks::Ranges {
            graph.add(&profile, |_, _, times| [times.on_cpu, 0, 0, times.blocked]);
            return Ok(());
        }
    } else {
        progress(process.events);
    }
    for profile in Profile::of_each_program(recording, process, selection.window()) {
        add_samples(graph, &profile?);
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
