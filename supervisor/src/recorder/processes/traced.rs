//! Puts what the tracer reports in the process table.

use forkline_formats::model::{Birth, Origin};
use forkline_formats::{Change, Process, ProcessId, Time};
use forkline_tracer::{self as tracer, AttachedProcess, Event, Exec, Pid};

use super::describe::{self, number};
use super::failed_execs;
use super::table::ProcessTable;
use crate::failure::say;
use crate::sources::waits::describe_channel;

/// Adds the command that forkline has started.
pub fn add_root(table: &mut ProcessTable, pid: Pid) -> ProcessId {
    let cwd = describe::path(&std::env::current_dir().unwrap_or_default());
    let id =
        table.add(Birth { origin: Origin::Root, pid: number(pid), ppid: std::process::id(), cwd, ..Birth::default() });
    table.root = Some(id);
    id
}

/// Fatal signals and the ends of threads and processes are not for this function: the recorder must read rings first.
pub fn apply(table: &mut ProcessTable, pid: Pid, time: Time, event: Event) {
    match (event, table.find(pid)) {
        (Event::Born(birth), _) => add_child(table, pid, time, birth),
        (Event::Attached(arrival), _) => add_attached(table, pid, time, *arrival),
        (event, Some(id)) => update(table, id, time, event),
        (_, None) => {}
    }
}

fn update(table: &mut ProcessTable, id: ProcessId, time: Time, event: Event) {
    match event {
        Event::AwaitsHooks => table.amend_attachment(id, |_| {}),
        Event::HookedAfterAttach => table.amend_attachment(id, |attachment| attachment.hooked_at = Some(time)),
        Event::Exec(exec) => start_program(table, id, time, &exec),
        Event::FailedExecsOmitted(count) => failed_execs::add_omitted(table, id, time, count),
        Event::InjectionFailed(why) => table.change(id, Change::InjectionFailed(why)),
        Event::ThreadStarted { tid, inner_tid, creator } => {
            table[id].thread_ids.add(number(tid), number(inner_tid));
            table.change(id, Change::ThreadStarted { tid: number(tid), time, creator: creator.map(number) });
        }
        Event::ThreadNamed { tid, comm } => {
            let name = table[id].fingerprint.thread_name(&comm);
            table.change(id, Change::ThreadComm { tid: number(tid), name });
        }
        Event::ThreadTimes { tid, totals } => table.note_thread_times(id, number(tid), totals),
        Event::Snapshot(snapshot) => table.note_snapshot(id, time, &snapshot),
        Event::Released(reason) => {
            table.change(id, Change::Released(describe::release(reason)));
            table.untraced.watch(id, table[id].pid);
        }
        Event::Born(_)
        | Event::Attached(_)
        | Event::ExecFailed(_)
        | Event::ThreadEnded { .. }
        | Event::FatalSignal(_)
        | Event::Dying(_)
        | Event::Ended(_)
        | Event::Stopped { .. } => {}
    }
}

fn add_child(table: &mut ProcessTable, pid: Pid, time: Time, birth: tracer::Birth) {
    let parent = table.find(birth.parent);
    let parents_cwd = || Some(table.tree().get(parent?)?.images.last()?.cwd.clone());
    let cwd = birth.cwd.as_deref().map(describe::path).or_else(parents_cwd).unwrap_or_default();
    let id = table.add(Birth {
        time,
        origin: if birth.shares_memory { Origin::Vfork } else { Origin::Fork },
        pid: number(pid),
        inner_pid: (birth.inner_pid != pid).then_some(number(birth.inner_pid)),
        parent,
        ppid: number(birth.parent),
        parent_tid: number(birth.parent_tid),
        cwd,
        ..Birth::default()
    });
    table.set_serial(id, birth.serial);
    table[id].pid_namespace = birth.pid_namespace;
    if let Some(parent) = parent {
        table[id].fingerprint = table[parent].fingerprint.clone();
        table[id].arena = table[parent].arena.clone();
        if birth.shares_memory {
            table.share_memory(id, parent);
        }
    }
}

/// Adds a process that was running before forkline took it.
fn add_attached(
    table: &mut ProcessTable,
    pid: Pid,
    time: Time,
    AttachedProcess { parent, program, refusal }: AttachedProcess,
) {
    let cwd = describe::path(&program.cwd);
    let id = table.add(Birth {
        time,
        origin: Origin::Attached,
        pid: number(pid),
        inner_pid: program.inner_pid.map(number),
        parent: parent.and_then(|parent| table.find(parent)),
        ppid: parent.map_or(0, number),
        parent_tid: parent.map_or(0, number),
        cwd,
        ..Birth::default()
    });
    table.count_cpu_from_now(id);
    table[id].pid_namespace = program.pid_namespace;
    let described = table[id].fingerprint.advance(&program);
    table.start_program(id, time, described, &program);
    match refusal {
        Some(refusal) => {
            say(format_args!("cannot attach to process {pid}: {refusal}"));
            table.untraced.watch(id, number(pid));
        }
        None => table.set_serial(id, program.serial),
    }
}

fn start_program(table: &mut ProcessTable, id: ProcessId, time: Time, exec: &Exec) {
    let process = &mut table[id];
    let program = process.fingerprint.advance(exec);
    (process.arena, process.skew) = (None, 0);
    process.inner_pid = exec.inner_pid.map_or(process.pid, number);
    process.pid_namespace = exec.pid_namespace;
    process.thread_ids.reset(process.pid, exec.inner_pid.map(number));
    table.set_serial(id, exec.serial);
    table.start_program(id, time, program, exec);
    let mut held = Vec::from_iter(exec.channels.iter().map(describe_channel));
    held.dedup();
    let has_open = |process: &Process| process.descriptors.iter().any(|known| known.until.is_none());
    if !held.is_empty() || table.tree().get(id).is_some_and(has_open) {
        table.change(id, Change::Descriptors { time, held });
    }
}
