//! Writes answers for people and for scripts.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::json;

use super::answer::{Answer, Cause, CauseKind, LoopCause, LoopCauseKind, SteadyPhase};
use crate::model::text;

/// The lines that fit a screen.
const SCREEN_LINES: usize = 24;
const MAX_CAUSES: usize = 5;
const MAX_HEADLINES: usize = 3;
/// The share that a cause needs to be shown.
const SHOWN_PERCENT: f64 = 2.0;
/// The share that a cause needs to be shown with its details.
const DETAILED_PERCENT: f64 = 10.0;
/// Nobody asks why a shorter command was slow.
const NOTABLE_NS: u64 = 100_000_000;
/// The width of a share and a time.
const MARGIN: usize = 15;

fn percent(ns: u64, wall_ns: u64) -> f64 {
    100.0 * ns as f64 / wall_ns.max(1) as f64
}

fn margin(ns: u64, wall_ns: u64) -> String {
    format!("{:3.0}%  {:>7}  ", percent(ns, wall_ns), text::duration(ns))
}

fn indented(line: &str) -> String {
    format!("{:MARGIN$}{line}", "")
}

fn first_line(cause: &Cause, wall_ns: u64) -> String {
    match cause.time_ns {
        0 => format!("{:MARGIN$}{}", "  failed", marked_headline(cause)),
        ns => format!("{}{}", margin(ns, wall_ns), marked_headline(cause)),
    }
}

pub(crate) fn marked_headline(cause: &Cause) -> String {
    format!("{}{}", cause.headline, if cause.is_inferred { " [inferred]" } else { "" })
}

fn heading(answer: &Answer) -> String {
    format!("{} (pid {}) {}.", answer.command.process, answer.command.pid, answer.outcome)
}

/// The causes that share one stretch of time.
struct Phase<'a> {
    title: Option<String>,
    causes: &'a [Cause],
    wall_ns: u64,
    unexplained_ns: u64,
    unexplained: Option<&'a str>,
}

/// The whole time, or else the steady phase and then the rest.
fn phases(answer: &Answer) -> Vec<Phase<'_>> {
    let (wall_ns, unexplained_ns) = (answer.wall_ns, answer.unexplained_ns);
    let whole = Phase { title: None, causes: &answer.causes, wall_ns, unexplained_ns, unexplained: None };
    let Some(SteadyPhase { time_ns, gpu_busy_ns, unexplained_ns: steady_unexplained_ns }) = answer.steady else {
        return vec![Phase { unexplained: answer.unexplained.as_deref(), ..whole }];
    };
    let (steady, start_up) = answer.causes.split_at(answer.causes.partition_point(|cause| !cause.is_start_up));
    let (time, busy, rest_ns) = (text::duration(time_ns), percent(gpu_busy_ns, time_ns), wall_ns - time_ns);
    let steady_unexplained_ns = steady_unexplained_ns.min(unexplained_ns);
    vec![
        Phase {
            title: Some(format!("After start-up it ran for {time}, with the GPU busy for {busy:.0}% of that:")),
            causes: steady,
            wall_ns: time_ns,
            unexplained_ns: steady_unexplained_ns,
            ..whole
        },
        Phase {
            title: Some(format!("Start-up and exit took {}:", text::duration(rest_ns))),
            causes: start_up,
            wall_ns: rest_ns,
            unexplained_ns: unexplained_ns - steady_unexplained_ns,
            ..whole
        },
    ]
}

/// The heading, and a line for each of the first few causes.
pub(crate) fn headlines(answer: &Answer) -> Vec<String> {
    let mut lines = vec![heading(answer)];
    for (phase, count) in phases(answer).into_iter().zip([MAX_HEADLINES, 1]) {
        let is_notable =
            |cause: &&Cause| cause.kind.is_fault() || percent(cause.time_ns, phase.wall_ns) >= SHOWN_PERCENT;
        lines.extend(phase.title.clone());
        lines.extend(phase.causes.iter().filter(is_notable).take(count).map(|it| first_line(it, phase.wall_ns)));
        if percent(phase.unexplained_ns, phase.wall_ns) >= DETAILED_PERCENT {
            lines.push(unexplained_line(&phase));
        }
    }
    lines.extend(worst_stall(answer).map(loop_line));
    lines
}

fn worst_stall(answer: &Answer) -> Option<&LoopCause> {
    answer.loop_causes.first().filter(|cause| cause.kind == LoopCauseKind::Stall)
}

fn loop_line(cause: &LoopCause) -> String {
    format!("{:>13}  {}", text::duration(cause.time_ns), cause.headline)
}

fn loop_lines(answer: &Answer, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let has_room_for_details = 2 * answer.loop_causes.len() <= room / 2;
    for same_kind in answer.loop_causes.chunk_by(|a, b| a.kind == b.kind) {
        for (rank, cause) in same_kind.iter().enumerate().take((room / 8).max(1)) {
            lines.push(loop_line(cause));
            let has_detail = !cause.detail.is_empty() && (rank == 0 || has_room_for_details);
            lines.extend(has_detail.then(|| indented(&cause.detail)));
            if rank == 0 && cause.kind == LoopCauseKind::Stall {
                lines.push(indented("→ Await this work, or move it to a thread or a process."));
            }
        }
    }
    if !lines.is_empty() {
        lines.splice(0..0, [String::new(), "In its event loops:".to_owned()]);
    }
    lines
}

fn unexplained_line(phase: &Phase) -> String {
    format!("{}not explained by the recording", margin(phase.unexplained_ns, phase.wall_ns))
}

/// Several answers share a screen, down to a few lines each. Lines that are longer than `width` are wrapped.
pub fn write(answers: &[Answer], mut out: impl Write, width: usize) -> io::Result<()> {
    if answers.is_empty() {
        return writeln!(out, "No process ran in that time.");
    }
    for (index, answer) in answers.iter().enumerate() {
        writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, text::printable(&heading(answer)))?;
        let blank = (answers.len() == 1).then(String::new);
        let room = SCREEN_LINES / answers.len();
        let of_loops = loop_lines(answer, room);
        for line in blank.into_iter().chain(cause_lines(answer, room.saturating_sub(of_loops.len()))).chain(of_loops) {
            writeln!(out, "{}", wrapped(&line, width))?;
        }
    }
    Ok(())
}

/// A line that is safe for a terminal, with what is past `width` under the headlines.
pub(crate) fn wrapped(line: &str, width: usize) -> String {
    let indent = " ".repeat(MARGIN + 2);
    let options = textwrap::Options::new(width.max(2 * MARGIN)).subsequent_indent(&indent).break_words(false);
    textwrap::fill(&text::printable(line), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

fn cause_lines(answer: &Answer, room: usize) -> Vec<String> {
    /// What a start-up gets of the room.
    const START_UP_LINES: usize = 7;
    let (phases, mut all) = (phases(answer), Vec::new());
    let rooms = [room.saturating_sub(START_UP_LINES * (phases.len() - 1)), START_UP_LINES.min(room / 3) + 3];
    for (phase, room) in phases.iter().zip(rooms) {
        all.extend((!all.is_empty()).then(String::new));
        all.extend(phase.title.clone().into_iter().chain(lines(phase, room)));
    }
    all
}

fn lines(phase: &Phase, room: usize) -> Vec<String> {
    let (wall_ns, mut lines) = (phase.wall_ns, Vec::new());
    let mut shown_ns = phase.unexplained_ns;
    let has_fault = phase.causes.first().is_some_and(|cause| cause.kind.is_fault());
    for (rank, cause) in phase.causes.iter().enumerate().take(MAX_CAUSES) {
        let share = percent(cause.time_ns, wall_ns);
        let is_first = (rank == 0 && cause.time_ns >= phase.unexplained_ns) || cause.kind.is_fault();
        // The heading and the last lines take room too.
        let free = room.saturating_sub(lines.len() + 5);
        if has_fault && !is_first && wall_ns < NOTABLE_NS {
            return lines;
        }
        if !is_first && (share < SHOWN_PERCENT || free == 0) {
            break;
        }
        lines.push(first_line(cause, wall_ns));
        shown_ns += cause.time_ns;
        if is_first || (!has_fault && share >= DETAILED_PERCENT && free > cause.details.len() + 2) {
            lines.extend(cause.details.iter().map(|line| indented(line)));
            lines.push(indented(&format!("→ {}.", cause.advice)));
        }
    }
    let rest_ns = wall_ns.saturating_sub(shown_ns);
    if percent(rest_ns, wall_ns) >= SHOWN_PERCENT {
        lines.push(format!("{}smaller causes", margin(rest_ns, wall_ns)));
    }
    if percent(phase.unexplained_ns, wall_ns) >= 1.0 {
        let wait = phase.unexplained.iter().map(|it| indented(&format!("{it}; nothing shows who was to end that")));
        let is_largest = phase.causes.iter().all(|it| !it.kind.is_fault() && it.time_ns < phase.unexplained_ns);
        let position = if is_largest { 0 } else { lines.len() };
        lines.splice(position..position, [unexplained_line(phase)].into_iter().chain(wait));
    }
    lines
}

/// The first cause in a line or two, unless it says nothing new: the command itself failed, was over in an instant, or
/// has more time that is unexplained. The worst stall of an event loop follows.
pub fn brief(answer: &Answer) -> Vec<String> {
    let stall =
        worst_stall(answer).map(|it| format!("for up to {} at a time, {}", text::duration(it.longest_ns), it.headline));
    first_cause(answer).into_iter().chain(stall).collect()
}

fn first_cause(answer: &Answer) -> Vec<String> {
    let phase = phases(answer).remove(0);
    let is_telling = |cause: &&Cause| match cause.kind {
        CauseKind::Deadlock => true,
        CauseKind::Crash | CauseKind::Failure => !cause.waiters.is_empty(),
        _ => phase.wall_ns >= NOTABLE_NS && cause.time_ns > phase.unexplained_ns,
    };
    let Some(cause) = phase.causes.first().filter(is_telling) else { return Vec::new() };
    match cause.kind.is_fault() {
        true => vec![marked_headline(cause)],
        false => {
            let (share, wall) = (percent(cause.time_ns, phase.wall_ns), text::duration(phase.wall_ns));
            let when = if answer.steady.is_some() { " after start-up" } else { "" };
            vec![format!("{share:.0}% of the {wall}{when} went to this:"), format!("  {}", cause.headline)]
        }
    }
}

/// With several answers, the wall time is the longest one's, and `causes` has those of all.
pub fn write_json(answers: &[Answer], mut out: impl Write) -> io::Result<()> {
    let longest = answers.iter().max_by_key(|answer| answer.wall_ns);
    let wall_ns = longest.map_or(0, |answer| answer.wall_ns);
    let all = answers.iter().enumerate().flat_map(|(index, answer)| answer.causes.iter().map(move |it| (index, it)));
    let mut causes = Vec::from_iter(all);
    if answers.len() > 1 {
        causes.sort_by_key(|(_, it)| (!it.kind.is_fault()).then_some((it.is_start_up, Reverse(it.time_ns))));
    }
    let cause = |(command, cause): (usize, &Cause)| {
        json!({
            "kind": cause.kind,
            "share": cause.time_ns as f64 / wall_ns.max(1) as f64,
            "time_ns": cause.time_ns,
            "pid": cause.culprit.pid,
            "tid": cause.culprit.tid,
            "process": cause.culprit.process,
            "stack": cause.culprit.stack,
            "waits_on": cause.culprit.waits_on,
            "waiters": cause.waiters,
            "cycle": cause.cycle,
            "inferred": cause.is_inferred,
            "start_up": cause.is_start_up,
            "text": cause.headline,
            "command": command,
        })
    };
    let command = |answer: &Answer| {
        json!({
            "pid": answer.command.pid,
            "process": answer.command.process,
            "wall_ns": answer.wall_ns,
            "unexplained_ns": answer.unexplained_ns,
            "steady": answer.steady,
        })
    };
    let whole = json!({
        "wall_ns": wall_ns,
        "unexplained_ns": longest.map_or(0, |answer| answer.unexplained_ns),
        "causes": Vec::from_iter(causes.into_iter().map(cause)),
        "event_loops": Vec::from_iter(answers.iter().flat_map(|answer| &answer.loop_causes)),
        "commands": Vec::from_iter(answers.iter().map(command)),
    });
    writeln!(out, "{}", text::printable_json(&whole.to_string()))
}
