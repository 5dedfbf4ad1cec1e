//! Reports the last state of a thread or a process, while its memory is still there.

use nix::unistd::Pid;

use super::event::{Event, Observer, Snapshot};
use super::failed_execs;
use super::tracees::Tracees;
use crate::inject::report::PayloadReport;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::tracee::Tracee;

/// Reports the stopped thread's name, and a snapshot of its process `pid`.
pub fn report(tracee: &Tracee, pid: Pid, tracees: &Tracees, observer: &mut impl Observer) {
    let (tid, dir) = (tracee.tid(), Dir::of(tracee.tid()));
    let status = dir.status_or_empty();
    if let Some(name) = status.field("Name") {
        observer.observe(pid, Event::ThreadNamed { tid, comm: name.into() });
    }
    let payload = tracees.process(pid).and_then(|process| PayloadReport::read(tracee, process.mailbox?));
    if payload.as_ref().is_some_and(|payload| payload.has_failed_execs) {
        failed_execs::report_process(tracee, pid, tracees, observer);
    }
    let snapshot = Snapshot { payload, ..Snapshot::from_proc(pid, &dir, &status) };
    observer.observe(pid, Event::Snapshot(Box::new(snapshot)));
}

/// Reports the name of a thread of the process `pid`.
pub fn report_name(tid: Pid, pid: Pid, observer: &mut impl Observer) {
    if let Some(comm) = Dir::of(tid).comm().or_log(tid, "read its name") {
        observer.observe(pid, Event::ThreadNamed { tid, comm });
    }
}

/// Reports what the scheduler has counted for a thread of the process `pid`.
pub fn report_times(tid: Pid, pid: Pid, observer: &mut impl Observer) {
    if let Some(totals) = Dir::of(tid).schedstat() {
        observer.observe(pid, Event::ThreadTimes { tid, totals });
    }
}
