//! Finds the first crash or failure that reached a command's status.
//!
//! Nothing records what a parent made of its child's status. A child's failure is taken to have been passed on if the
//! parent then did nothing new, and to have been tolerated if the parent went on working.

use std::io;

use super::answer::{Cause, CauseKind};
use super::parties::{Place, Places};
use crate::analysis::code;
use crate::analysis::crash;
use crate::analysis::findings::{failed_execs, killed};
use crate::analysis::signals::{CRASH_SIGNALS, SIGINT, SIGPIPE};
use crate::analysis::waits::Threads;
use crate::model::{
    FailedExec, Language, Measure, ObjectKind, Process, Program, Sender, StackTable, Status, Time, WaitObject, text,
};

const MS: Time = 1_000_000;
/// A parent that passes a child's failure on is done within this time.
const GIVE_UP_NS: u64 = 100 * MS;
/// A parent that passes a child's crash on may take longer.
const SLOW_GIVE_UP_NS: u64 = 1000 * MS;
/// A shell's status for a command that it cannot find.
const NOT_FOUND: i32 = 127;
/// A shell's status for a command that a signal killed is this plus the signal's number.
const SIGNALED: i32 = 128;
/// The status of `xargs` if any of its commands has failed.
const XARGS_COMMAND_FAILED: i32 = 123;

/// Whether the process failed by itself, or was killed other than by forkline or by someone's interrupt.
pub(super) fn has_failed(process: &Process) -> bool {
    let sender = process.signal_source.as_ref().map(|source| &source.sender);
    match process.end.map(|end| end.status) {
        Some(status @ Status::Exited(code)) => code != 0 && !status.is_interrupt(),
        Some(status @ Status::Signaled(_)) => match sender {
            Some(Sender::Forkline | Sender::Terminal) => false,
            Some(Sender::Outsider { .. } | Sender::OutsideNamespace) => !status.is_interrupt(),
            // Python and shells handle Ctrl-C, and then raise it again.
            Some(Sender::Itself) => status != Status::Signaled(SIGINT),
            _ => true,
        },
        Some(Status::Unknown) | None => false,
    }
}

/// The status as a shell would give it.
fn code_of(process: &Process) -> Option<i32> {
    match process.end?.status {
        Status::Exited(code) => Some(code),
        Status::Signaled(signal) => Some(SIGNALED + signal),
        Status::Unknown => None,
    }
}

fn is_death(process: &Process) -> bool {
    process.end.is_some_and(|end| end.status.is_death())
}

fn is_killed_by(child: &Process, parent: &Process) -> bool {
    let sender = child.signal_source.as_ref().map(|source| &source.sender);
    matches!(sender, Some(&Sender::Process { pid, .. }) if pid == parent.pid())
}

/// Whether it runs all its commands and fails if any has, as `make -k` does, and as `xargs` says by its status.
fn keeps_going(process: &Process) -> bool {
    let is_told = process.argv().any(|word| word == "-k" || word == "--keep-going");
    (is_told && !process.has_python_samples) || code_of(process) == Some(XARGS_COMMAND_FAILED)
}

/// The child whose failure `parent` passed on.
fn passed_on<'a>(threads: &Threads<'a>, parent: &Process) -> io::Result<Option<&'a Process>> {
    let end_of = |process: &Process| threads.recording.end_of(process);
    let children = threads.children_from(parent, 0);
    let is_same = |child: &Process| code_of(child) == code_of(parent);
    // A fork server outlives the workers that it starts for the parent.
    let helpers = children.iter().filter(|child| end_of(child) >= end_of(parent));
    let workers = helpers.flat_map(|helper| threads.children_from(helper, 0)).filter(|worker| is_death(worker));
    let failed = children.iter().chain(workers).copied().filter(|child| {
        let is_routine = is_killed_by(child, parent) || code_of(child) == Some(SIGNALED + SIGPIPE);
        has_failed(child) && end_of(child) <= end_of(parent) && (is_same(child) || !(is_routine || is_death(parent)))
    });
    let failed = Vec::from_iter(failed);
    if failed.is_empty() || keeps_going(parent) {
        return Ok(failed.first().copied());
    }
    let (busy_until, last_birth) = (busy_until(threads, parent)?, children.iter().map(|child| child.birth.time).max());
    let last_end = children.iter().map(|child| end_of(child)).filter(|&end| end <= end_of(parent)).max().unwrap_or(0);
    let patience = |child: &Process| if is_death(child) { SLOW_GIVE_UP_NS } else { GIVE_UP_NS };
    let is_final = |child: &&Process| {
        last_birth <= Some(end_of(child)) && busy_until <= last_end.max(end_of(child)) + patience(child)
    };
    let finals = || failed.iter().copied().filter(is_final);
    let first_crash = finals().filter(|child| is_death(child)).min_by_key(|child| end_of(child));
    // A shell has the status of its last command, and a build stops at its first failure.
    let last_alike = || finals().filter(|child| is_same(child)).max_by_key(|child| end_of(child));
    let first = || finals().min_by_key(|child| end_of(child));
    // A status that is kept through a clean-up is known by being unusual, or by how brief the clean-up is.
    let is_kept = |child: &&Process| {
        let (life, clean_up) = (end_of(child) - child.birth.time, busy_until.saturating_sub(end_of(child)));
        is_same(child)
            && (code_of(child) > Some(2) || (clean_up <= GIVE_UP_NS && (code_of(child) > Some(1) || life > clean_up)))
    };
    let kept = || failed.iter().copied().filter(is_kept).max_by_key(|child| end_of(child));
    // Hardly any program expects a crash, so one that fails soon after it has only cleaned up meanwhile.
    let is_unexpected = |child: &&Process| {
        CRASH_SIGNALS.map(|signal| Some(SIGNALED + signal)).contains(&code_of(child))
            && busy_until <= end_of(child) + SLOW_GIVE_UP_NS
    };
    let crash_before_clean_up = || failed.iter().copied().find(is_unexpected);
    Ok(first_crash.or_else(last_alike).or_else(first).or_else(kept).or_else(crash_before_clean_up))
}

/// The failed exec after which the process did nothing new.
fn fatal_exec<'a>(threads: &Threads, process: &'a Process) -> io::Result<Option<&'a FailedExec>> {
    let Some(failure) = process.failed_execs.last() else { return Ok(None) };
    let births = threads.children_from(process, 0).iter().map(|child| child.birth.time);
    let went_on = process.images.iter().map(|image| image.time).chain(births).any(|time| time > failure.time);
    // A child that was forked only to exec has nothing else to fail of, however slow it is to say so.
    let patience = if process.execs().next().is_none() { SLOW_GIVE_UP_NS } else { GIVE_UP_NS };
    Ok((!went_on && busy_until(threads, process)? <= failure.time.saturating_add(patience)).then_some(failure))
}

/// When the process stopped working. Python may take long to exit after the user's code has given up.
fn busy_until(threads: &Threads, process: &Process) -> io::Result<Time> {
    if !process.has_python_samples {
        return Ok(threads.recording.end_of(process));
    }
    let mut until = process.birth.time;
    threads.recording.read_samples(process, &mut StackTable::default(), |stacks, span| {
        let mut frames = stacks.walk(span.stack).map(|frame| stacks.frame(frame));
        let is_main = span.tid == process.pid() && matches!(span.measure, Measure::Wall(_));
        if is_main && frames.any(|frame| frame.language == Language::Python && code::is_users(frame)) {
            until = span.end;
        }
        io::Result::Ok(())
    })?;
    Ok(until)
}

/// `None` unless the command has failed.
pub(crate) fn cause(threads: &Threads, command: &Process) -> io::Result<Option<Cause>> {
    if !has_failed(command) {
        return Ok(None);
    }
    let (mut failed, mut parents) = (command, Vec::new());
    while let Some(child) = passed_on(threads, failed)? {
        parents.insert(0, failed);
        failed = child;
    }
    let end = threads.recording.end_of(failed);
    let crashed = failed.crash_stack.as_deref();
    let thread = crashed.and_then(|stack| threads.find_in(failed, stack.tid, end)).or(threads.main_thread(failed));
    let Some(thread) = thread else { return Ok(None) };
    let place = Place { thread, frames: crashed.map(|stack| stack.frames.clone()).unwrap_or_default() };
    let during = end.saturating_sub(1)..end;
    let waiters = Vec::from_iter(parents.iter().filter_map(|parent| threads.main_thread(parent)));
    let places = Places::read(threads, waiters.iter().map(|&waiter| (waiter, during.clone())).collect())?;
    let waiters = Vec::from_iter(waiters.into_iter().map(|waiter| places.get(waiter, &during)));
    let mut details = crashed.map(crash::brief).unwrap_or_default();
    let (kind, headline, advice) = match (failed.end.map(|end| end.status), fatal_exec(threads, failed)?) {
        (Some(Status::Signaled(signal)), _) => {
            let source = failed.signal_source.as_deref().and_then(|source| killed::describe(source, signal));
            let source = source.map(|it| format!(", {it}")).unwrap_or_default();
            let headline = place.sentence(threads, &format!("was killed by {}", text::signal_name(signal))) + &source;
            (CauseKind::Crash, headline, "`forkline explain` has the whole stack, and what is known of the signal")
        }
        (_, Some(failure)) => {
            details.extend(ending(threads, failed).map(|ending| format!("so {ending}")));
            (CauseKind::Failure, failed_execs::describe(failure), failed_execs::fix(failure))
        }
        _ => {
            details.extend(earlier_failures(threads, failed));
            // A shell looks for a command before any exec, so no failed exec names one that is missing.
            if code_of(failed) == Some(NOT_FOUND) && failed.program().is_some_and(Program::is_shell) {
                details.push("127 is a shell's status for a command that it cannot find".to_owned());
            }
            let headline = format!("{} exited with {}", place.owner(threads), code_of(failed).unwrap_or(0));
            (CauseKind::Failure, headline, "Look for its message in the job's output")
        }
    };
    let nearest_and_command = parents.first().into_iter().chain(parents.iter().skip(1).next_back());
    details.extend(nearest_and_command.filter_map(|parent| Some(format!("then {}", ending(threads, parent)?))));
    let child = WaitObject::new(ObjectKind::Child, 0);
    Ok(Some(Cause {
        kind,
        time_ns: 0,
        culprit: place.party(threads, None),
        function: place.function(),
        is_start_up: false,
        is_import: false,
        during: None,
        waiters: waiters.iter().map(|waiter| waiter.party(threads, Some(&child))).collect(),
        cycle: Vec::new(),
        is_inferred: parents.iter().any(|parent| code_of(parent) != code_of(failed) || code_of(failed) <= Some(1)),
        headline,
        details,
        advice,
    }))
}

/// A program that keeps going after a failure may still fail for it in the end.
fn earlier_failures(threads: &Threads, process: &Process) -> Option<String> {
    let failed = Vec::from_iter(threads.children_from(process, 0).iter().filter(|child| has_failed(child)));
    let first = ending(threads, failed.first()?)?;
    Some(match failed.len() {
        _ if is_killed_by(failed[0], process) => format!("{first}, which it had sent"),
        1 => format!("it went on after {first}"),
        count => format!("it went on after {first}, and after {} more", text::grouped(count as u64 - 1)),
    })
}

/// `ls (pid 12) exited with 2`
pub(super) fn ending(threads: &Threads, process: &Process) -> Option<String> {
    let owner = Place { thread: threads.main_thread(process)?, frames: Vec::new() }.owner(threads);
    Some(match process.end?.status {
        Status::Exited(code) => format!("{owner} exited with {code}"),
        status => format!("{owner} was {status}"),
    })
}
