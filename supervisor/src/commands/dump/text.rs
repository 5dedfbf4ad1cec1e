//! A dump for people: the deadlocks, and then the processes, with alike ones together.

use std::io::{self, Write};

use forkline_formats::model::{Deadlock, DeadlockMember, text};

use super::{fold, stack, words};
use crate::sources::stacks::dump::model::{Dump, ProcessDump};

const MAX_ENDERS: usize = 4;
const MAX_TASK_NAMES: usize = 3;
const MAX_LABELS: usize = 8;
const MAX_LABEL_CHARS: usize = 160;
const STACK_INDENT: &str = "    ";

pub fn write(dump: &Dump, out: &mut impl Write, width: usize) -> io::Result<()> {
    let width = width.saturating_sub(STACK_INDENT.len());
    let deadlocks = dump.deadlocks.iter().map(|it| deadlock(dump, it, width));
    let groups = fold::processes(dump);
    let paragraphs = deadlocks.chain(groups.iter().map(|group| processes(dump, group, width)));
    for (index, lines) in paragraphs.enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        for line in lines {
            writeln!(out, "{}", text::printable(&line))?;
        }
    }
    Ok(())
}

fn deadlock(dump: &Dump, deadlock: &Deadlock, width: usize) -> Vec<String> {
    let mut lines = vec!["Deadlock:".to_owned()];
    for DeadlockMember { pid, tid, waits_on, waits_for } in &deadlock.members {
        let who = words::thread(dump, *tid, None);
        let Some(object) = waits_on else {
            let process = if *pid == 0 || pid == tid { String::new() } else { format!(" of pid {pid}") };
            lines.push(format!("  {who}{process} has ended, and never released what it held"));
            continue;
        };
        let others = Vec::from_iter(waits_for.iter().map(|&other| match other == *tid {
            true => "it".to_owned(),
            false => words::thread(dump, other, Some(*pid)),
        }));
        let others = match others.is_empty() {
            true => "nothing that is left".to_owned(),
            false => format!("only {}", words::alternatives(others, MAX_ENDERS)),
        };
        lines.push(format!("  {who} is waiting on {object}; {others} could end that"));
        if let Some((process, thread)) = dump.thread(*tid) {
            let place = stack::own_frame(thread).map(|frame| format!("at {}, ", stack::name(frame)));
            let place = format!("{}in {}", place.unwrap_or_default(), process.label);
            lines.push(format!("{STACK_INDENT}{}", text::shorten(&place, width.max(MAX_LABEL_CHARS))));
        }
    }
    lines
}

fn processes(dump: &Dump, processes: &[&ProcessDump], width: usize) -> Vec<String> {
    let mut lines = headings(dump, processes);
    lines.extend(processes[0].problem.iter().map(|problem| format!("  {problem}")));
    for group in fold::threads(processes) {
        let (_, thread) = group[0];
        lines.push(format!("  {}: {}", words::subject(&group, processes.len() == 1), words::activity(dump, &group)));
        lines.extend(thread.problem.iter().map(|problem| format!("{STACK_INDENT}    ({problem})")));
        lines.extend(stack::lines(&thread.stack, width).into_iter().map(|line| format!("{STACK_INDENT}{line}")));
    }
    for group in fold::tasks(processes) {
        let names = text::listed(&Vec::from_iter(group.iter().map(|task| &task.name)), MAX_TASK_NAMES);
        let subject =
            if group.len() == 1 { format!("task {names}") } else { format!("{} tasks ({names})", group.len()) };
        lines.push(format!("  {subject}: awaiting"));
        lines.extend(stack::lines(&group[0].stack, width).into_iter().map(|line| format!("{STACK_INDENT}{line}")));
    }
    lines
}

/// A line for each label.
fn headings(dump: &Dump, processes: &[&ProcessDump]) -> Vec<String> {
    let mut sorted = processes.to_vec();
    sorted.sort_by_key(|process| &process.label);
    let mut alike = Vec::from_iter(sorted.chunk_by(|a, b| a.label == b.label));
    alike.sort_by_key(|processes| processes[0].pid);
    let heading = |processes: &[&ProcessDump], label: &str| {
        let pids = words::ids("pid", processes.iter().map(|process| process.pid));
        let has_parent = dump.processes.iter().any(|other| other.pid == processes[0].parent);
        let parents = has_parent.then(|| words::ids("pid", processes.iter().map(|process| process.parent)));
        let parents = parents.map(|parents| format!(", under {parents}")).unwrap_or_default();
        format!("{pids}{parents}: {}", text::shorten(label, MAX_LABEL_CHARS))
    };
    let (shown, rest) = alike.split_at(if alike.len() > MAX_LABELS { MAX_LABELS - 1 } else { alike.len() });
    let mut lines = Vec::from_iter(shown.iter().map(|processes| heading(processes, &processes[0].label)));
    if !rest.is_empty() {
        lines.push(heading(&rest.concat(), &format!("{}, with other arguments", processes[0].program)));
    }
    lines
}
