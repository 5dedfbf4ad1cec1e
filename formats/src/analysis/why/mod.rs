//! `forkline why`: the few causes that set a command's wall time, or made it fail or deadlock.
//!
//! ```text
//! path ─steps─▶ segments ─samples─▶ attribute ─work─▶ group ─▶ waiters ─▶ slowness ─┐
//! notes ─────────────────────────────────────▶ deadlock, failure ───────────────────┼─▶ Answer ─▶ render
//! samples ───────────────────────────────────▶ event_loops ─────────────────────────┘
//! ```

mod answer;
mod attribute;
mod deadlock;
mod details;
mod event_loops;
mod failure;
pub(crate) mod gpu_idle;
mod group;
mod headline;
mod parties;
mod phases;
mod render;
mod segments;
mod slowness;
mod tools;
mod unsampled;
mod waiters;
mod work;

use std::io;
use std::ops::Range;

pub use self::answer::{Answer, Cause, CauseKind, LoopCause, LoopCauseKind, Party, SteadyPhase};
pub(crate) use self::failure::cause as failure_of;
use self::parties::{Place, Places};
pub use self::render::{brief, write, write_json};
pub(crate) use self::render::{headlines, marked_headline, wrapped};
use self::segments::Segments;
use self::work::{Amount, Work};
use super::path::{self, Command};
use super::waits::{Threads, WaitLog};
use super::{Selection, code};
use crate::file::Recording;
use crate::model::{Deadlock, StackTable, Status, Time, text};

const MAX_CAUSES: usize = 20;
/// A cause has at least this fraction of the wall time.
const MIN_SHARE: u64 = 200;

/// An answer for each selected process. With none selected, one for each part's command.
pub fn answers(recording: &Recording, selection: &Selection) -> io::Result<Vec<Answer>> {
    let (parts, window) = (Threads::of_each_part(recording), selection.window());
    let mut answers = Vec::new();
    for (part, threads) in parts.iter().enumerate() {
        let subjects = if selection.pids.is_empty() && selection.ids.is_empty() {
            vec![path::commands(&parts[part..=part], &window)]
        } else {
            let chosen = threads.processes.iter().filter(|process| selection.includes(recording, process));
            chosen.map(|process| Vec::from_iter(Command::new(&parts, part, process, &window))).collect()
        };
        for commands in subjects.iter().filter(|commands| !commands.is_empty()) {
            answers.extend(answer(threads, commands)?);
        }
    }
    Ok(answers)
}

/// `commands` ran one after another, and are the latest first.
fn answer(threads: &Threads, commands: &[Command]) -> io::Result<Option<Answer>> {
    let last = &commands[0];
    let span = commands[commands.len() - 1].span().start..last.span().end;
    let Some(main_thread) = threads.main_thread(last.process) else { return Ok(None) };
    let mut log = WaitLog::open(threads, span.start..=span.end)?;
    let steady = phases::steady(threads, &log.gpu, commands);
    let (mut segments, mut inferred) = (Segments::new(steady.clone()), None);
    for command in commands {
        path::follow(&mut log, command, |step| {
            if inferred.is_none() {
                inferred = deadlock::inferred(threads, &step);
            }
            segments.add(step);
        })?;
    }
    let gpu = log.into_gpu();
    let (wall_ns, mut stacks) = (commands.iter().map(Command::wall_ns).sum(), StackTable::default());
    let (mut attributed, moments) = attribute::attribute(threads, &gpu, &segments, wall_ns, &mut stacks)?;
    let steady_ns = steady.as_ref().map_or(wall_ns, |steady| phases::time_in(commands, steady));
    let start_up = work::take_out(&mut attributed, |work| work.is_start_up);
    let (mut groups, mut unexplained) = (Vec::new(), Vec::new());
    let (mut explained_ns, mut steady_explained_ns) = (0, 0);
    for (work, phase_ns, is_steady) in [(attributed, steady_ns, true), (start_up, wall_ns - steady_ns, false)] {
        let (all, rest) = group::group(threads, &stacks, work, phase_ns);
        let ns: u64 = all.iter().map(|group| group.ns).sum();
        explained_ns += ns;
        if is_steady {
            steady_explained_ns = ns;
        }
        groups.extend(all.into_iter().take(MAX_CAUSES).filter(|group| group.ns > phase_ns / MIN_SHARE));
        unexplained.extend(rest);
    }

    let end = last.process.end.filter(|end| end.time <= span.end);
    let has_succeeded = end.is_some_and(|end| end.status == Status::Exited(0));
    let unexplained_ns = group::total(&unexplained);
    let mut causes = deadlocks(threads, inferred.as_ref(), &segments, &mut unexplained, &span, has_succeeded)?;
    let deadlocked_ns = unexplained_ns - group::total(&unexplained);
    if end.is_some() {
        causes.extend(failure::cause(threads, last.process)?);
    }
    let waits = waiters::typical_waits(threads, &groups, &segments, &moments)?;
    let places = Places::read(threads, waits.iter().flatten().map(|it| (it.thread, it.during.clone())).collect())?;
    for (group, waits) in groups.iter().zip(&waits) {
        causes.push(slowness::cause(group, waits, &segments, &stacks, &places));
    }
    Ok(Some(Answer {
        command: Place { thread: main_thread, frames: Vec::new() }.party(threads, None),
        outcome: outcome(last, wall_ns),
        wall_ns,
        steady: steady.map(|steady| SteadyPhase {
            time_ns: steady_ns,
            gpu_busy_ns: phases::busy_ns(threads, &gpu, commands, &steady),
            unexplained_ns: steady_ns.saturating_sub(steady_explained_ns),
        }),
        causes,
        loop_causes: event_loops::causes(threads, last.process, span.start..=span.end)?,
        unexplained_ns: wall_ns.saturating_sub(explained_ns + deadlocked_ns),
        path: segments.by_process(threads, wall_ns / 1000),
        unexplained: largest_wait(threads, &segments, &stacks, &unexplained),
    }))
}

/// The deadlocks that the path went through, and for a command that did not succeed any other of that time. Their
/// members' waits are taken out of `unexplained`.
fn deadlocks(
    threads: &Threads,
    inferred: Option<&Deadlock>,
    segments: &Segments,
    unexplained: &mut Vec<(Work, Amount)>,
    span: &Range<Time>,
    has_succeeded: bool,
) -> io::Result<Vec<Cause>> {
    let mut causes = Vec::new();
    let noted = threads.deadlocks.iter().copied().filter(|it| it.ended.is_none_or(|ended| ended > span.start));
    let is_new =
        |it: &&Deadlock| noted.clone().all(|other| other.members.iter().all(|member| member.tid != it.members[0].tid));
    for deadlock in noted.clone().chain(inferred.filter(is_new)) {
        let is_member = |work: &Work| work.object.is_some() && threads.is_member(work.thread, deadlock);
        let waits = Vec::from_iter(unexplained.extract_if(.., |(work, _)| is_member(work)));
        let lasted_ns = deadlock.ended.unwrap_or(span.end).min(span.end).saturating_sub(deadlock.found.max(span.start));
        // The last look at a window comes just after its end.
        let is_in_span = deadlock.found <= span.end || span.end >= threads.part().end;
        if (!waits.is_empty() || (!has_succeeded && is_in_span)) && causes.len() < MAX_CAUSES {
            let time_ns = if waits.is_empty() { lasted_ns } else { group::total(&waits) };
            let chain = work::heaviest(&waits, |work| Some(work.chain)).flatten();
            causes.extend(deadlock::cause(threads, deadlock, time_ns, segments, chain)?);
        }
    }
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.time_ns));
    Ok(causes)
}

/// The wait that has most of the unexplained time, if one has.
fn largest_wait(
    threads: &Threads,
    segments: &Segments,
    stacks: &StackTable,
    work: &[(Work, Amount)],
) -> Option<String> {
    let key = |work: &Work| Some((work.thread, work.stack, work.object?));
    let (thread, stack, object) = work::heaviest(work, key)?;
    let its = work.iter().filter(|(work, _)| key(work) == Some((thread, stack, object)));
    let place = Place { thread, frames: code::frames(stacks, stack).into_iter().cloned().collect() };
    let verb = format!("waited on {}", segments.objects[object as usize]);
    (2 * its.map(|(_, amount)| amount.ns).sum::<u64>() > group::total(work)).then(|| place.sentence(threads, &verb))
}

fn outcome(command: &Command, wall_ns: u64) -> String {
    let (process, span, wall) = (command.process, command.span(), text::duration(wall_ns));
    let end = process.end.filter(|end| end.time <= span.end);
    let ending = match end.map(|end| end.status) {
        Some(Status::Exited(0) | Status::Unknown) => String::new(),
        Some(Status::Exited(code)) => format!(", and exited with {code}"),
        Some(status) => format!(", and was {status}"),
        None => ", and was still running".to_owned(),
    };
    match span.start == process.birth.time && command.stretches.len() == 1 {
        true if end.is_some() => format!("took {wall}{ending}"),
        true => format!("was still running after {wall}"),
        false => {
            let [from, to] = [span.start, span.end].map(|time| text::instant(time, wall_ns));
            format!("ran for {wall} between {from} and {to}{ending}")
        }
    }
}
