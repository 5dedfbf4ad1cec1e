//! When to read a process's failed execs, and whose they are.

use forkline_payload::abi::ExecReports;
use nix::unistd::Pid;

use super::event::{Event, Observer};
use super::tracees::Tracees;
use crate::inject::failed_execs::{self, FailedExec, Failures};
use crate::proc::failure::OrLog;
use crate::ptrace::stop::{Plain, Signal, Stopped};
use crate::ptrace::tracee::Tracee;

/// A program that has stopped this often for its failures goes on only to count them.
const MAX_NOTIFICATIONS: u32 = 64;

/// At a signal, which the payload may have sent for this purpose. Such a signal is ignored, so it may be delivered.
pub fn on_signal(stop: &Stopped<Signal>, tracees: &mut Tracees, observer: &mut impl Observer) {
    if !failed_execs::is_notification(stop, stop.signal()) {
        return;
    }
    report_thread(stop, false, tracees, observer);
    if let Some(process) = tracees.process_mut(tracees[stop.tid()].process) {
        process.exec_notifications = process.exec_notifications.saturating_add(1);
        if let Some(mailbox) = process.mailbox.filter(|_| process.exec_notifications >= MAX_NOTIFICATIONS) {
            failed_execs::set_reports(stop, mailbox, ExecReports::Count);
        }
    }
}

/// At an exit stop, which may be that of a vfork child that has made no exec. Any other process gets a snapshot.
pub fn on_exiting(stop: &Stopped<Plain>, tracees: &Tracees, observer: &mut impl Observer) {
    if tracees.process(stop.tid()).is_some_and(|process| process.borrowed_memory.is_some()) {
        report_thread(stop, stop.exit_signal().is_none(), tracees, observer);
    }
}

/// Reports all that is left in the process's own mailbox.
pub fn report_process(tracee: &Tracee, pid: Pid, tracees: &Tracees, observer: &mut impl Observer) {
    let Some(failures) = tracees.process(pid).and_then(|process| Failures::read(tracee, process.mailbox?)) else {
        return;
    };
    for failure in failures.take(None) {
        observer.observe(pid, Event::ExecFailed(Box::new(failure)));
    }
    if let count @ 1.. = failures.take_omitted() {
        observer.observe(pid, Event::FailedExecsOmitted(count));
    }
}

fn report_thread(tracee: &Tracee, with_spawn: bool, tracees: &Tracees, observer: &mut impl Observer) -> Option<()> {
    let pid = tracees[tracee.tid()].process;
    let process = tracees.process(pid)?;
    let borrowed = process.borrowed_memory;
    let failures = Failures::read(tracee, process.mailbox.or(borrowed.map(|memory| memory.mailbox))?)?;
    let thread_pointer = tracee.registers().or_log(tracee.tid(), "read its registers")?.thread_pointer();
    let spawn = if with_spawn { failures.take_spawn(thread_pointer) } else { None };
    // A vfork child also finds what its parent's thread had left before the fork.
    let owner = |failure: &FailedExec| match (borrowed, failure.ticks) {
        (Some(memory), Some(ticks)) if ticks < memory.since_ticks => memory.parent,
        _ => pid,
    };
    for failure in failures.take(Some(thread_pointer)).into_iter().chain(spawn) {
        if tracees.process(owner(&failure)).is_some() {
            observer.observe(owner(&failure), Event::ExecFailed(Box::new(failure)));
        }
    }
    Some(())
}
