//! A dump for programs, as docs/dump.md describes it.

use std::io::{self, Write};

use forkline_formats::model::{DeadlockMember, Stack, text};
use serde::Serialize;

use super::words;
use crate::sources::stacks::dump::model::{Dump, Ender, ProcessDump, State, ThreadDump};

#[derive(Serialize)]
struct Output<'a> {
    deadlocks: Vec<Deadlock<'a>>,
    processes: Vec<Process<'a>>,
}

#[derive(Serialize)]
struct Deadlock<'a> {
    cycle: Vec<Member<'a>>,
}

#[derive(Serialize)]
struct Party<'a> {
    pid: u32,
    tid: u32,
    process: Option<&'a str>,
    stack: Vec<String>,
    waits_on: Option<String>,
}

#[derive(Serialize)]
struct Member<'a> {
    #[serde(flatten)]
    party: Party<'a>,
    waits_for: &'a [u32],
}

#[derive(Serialize)]
struct Process<'a> {
    pid: u32,
    parent: u32,
    process: &'a str,
    problem: Option<&'a str>,
    threads: Vec<Thread<'a>>,
    tasks: Vec<Task<'a>>,
}

#[derive(Serialize)]
struct Task<'a> {
    name: &'a str,
    stack: Vec<String>,
}

#[derive(Serialize)]
struct Thread<'a> {
    #[serde(flatten)]
    party: Party<'a>,
    name: Option<&'a str>,
    state: State,
    timed: bool,
    holder: Option<u32>,
    could_end: &'a [Ender],
    outside: bool,
    problem: Option<&'a str>,
}

pub fn write(dump: &Dump, out: &mut impl Write) -> io::Result<()> {
    let cycles = dump.deadlocks.iter().map(|deadlock| deadlock.members.iter().map(|it| member(dump, it)).collect());
    let output = Output {
        deadlocks: cycles.map(|cycle| Deadlock { cycle }).collect(),
        processes: dump.processes.iter().map(process).collect(),
    };
    writeln!(out, "{}", text::printable_json(&serde_json::to_string(&output)?))
}

fn member<'a>(dump: &'a Dump, member: &'a DeadlockMember) -> Member<'a> {
    let party = Party {
        pid: member.pid,
        tid: member.tid,
        process: dump.processes.iter().find(|process| process.pid == member.pid).map(|process| &*process.label),
        stack: dump.thread(member.tid).map(|(_, thread)| stack(&thread.stack)).unwrap_or_default(),
        waits_on: member.waits_on.as_ref().map(ToString::to_string),
    };
    Member { party, waits_for: &member.waits_for }
}

fn process(process: &ProcessDump) -> Process<'_> {
    Process {
        pid: process.pid,
        parent: process.parent,
        process: &process.label,
        problem: process.problem.as_deref(),
        threads: process.threads.iter().map(|it| thread(process, it)).collect(),
        tasks: process.tasks.iter().map(|it| Task { name: &it.name, stack: stack(&it.stack) }).collect(),
    }
}

fn thread<'a>(process: &'a ProcessDump, thread: &'a ThreadDump) -> Thread<'a> {
    let wait = thread.wait.as_ref();
    let waits_on = wait.and_then(words::objects);
    Thread {
        party: Party {
            pid: process.pid,
            tid: thread.tid,
            process: Some(&process.label),
            stack: stack(&thread.stack),
            waits_on,
        },
        name: thread.name.as_deref(),
        state: thread.state,
        timed: wait.is_some_and(|wait| wait.is_timed),
        holder: wait.and_then(|wait| wait.holder),
        could_end: wait.map_or(&[], |wait| &wait.enders),
        outside: wait.is_some_and(|wait| wait.may_end_from_outside),
        problem: thread.problem.as_deref(),
    }
}

fn stack(frames: &Stack) -> Vec<String> {
    frames.iter().rev().map(|frame| frame.name_with_line()).collect()
}
