//! Phrases for threads, and for what they wait on.

use std::collections::BTreeSet;

use forkline_formats::model::{ObjectKind, text};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

use super::fold::ThreadGroup;
use crate::sources::stacks::dump::model::{Dump, Ender, State, Wait};

const MAX_OBJECTS: usize = 4;
const MAX_RANGES: usize = 5;
const MAX_NAMES: usize = 3;

/// `a pipe or a timer`
pub fn objects(wait: &Wait) -> Option<String> {
    let names = Vec::from_iter(BTreeSet::from_iter(wait.objects.iter().map(ToString::to_string)));
    (!names.is_empty()).then(|| alternatives(names, MAX_OBJECTS))
}

/// `a, b or c`
pub fn alternatives(mut items: Vec<String>, max: usize) -> String {
    if items.len() > max {
        let others = items.split_off(max - 1).len();
        items.push(format!("{others} others"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `pid 7`, `pids 7-9, 12`
pub fn ids(noun: &str, ids: impl IntoIterator<Item = u32>) -> String {
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let runs = Vec::from_iter(ids.chunk_by(|a, b| b - a == 1));
    let range = |run: &&[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => Vec::from_iter(run.iter().map(u32::to_string)).join(", "),
    };
    let shown = Vec::from_iter(runs.iter().take(MAX_RANGES).map(range)).join(", ");
    let more = match runs.iter().skip(MAX_RANGES).map(|run| run.len()).sum() {
        0_usize => String::new(),
        count => format!(" and {count} more"),
    };
    format!("{noun}{} {shown}{more}", if ids.len() == 1 { "" } else { "s" })
}

/// How a thread is referred to from elsewhere. `from` is the process that needs no mention.
pub fn thread(dump: &Dump, tid: u32, from: Option<u32>) -> String {
    let Some((process, thread)) = dump.thread(tid) else { return format!("thread {tid}") };
    let name = thread.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    match process.pid {
        pid if from == Some(pid) => format!("thread {tid}{name}"),
        pid if process.threads.len() == 1 => format!("pid {pid}"),
        pid if pid == tid => format!("pid {pid}{name}"),
        pid => format!("thread {tid}{name} of pid {pid}"),
    }
}

/// `thread 7 (MainThread)`, `8 threads in pids 7-14`
pub fn subject(group: &ThreadGroup, is_only_process: bool) -> String {
    let names = BTreeSet::from_iter(group.iter().filter_map(|(_, thread)| thread.name.as_ref()));
    let names = text::listed(&Vec::from_iter(names.iter().map(|name| name.as_str())), MAX_NAMES);
    let place = match is_only_process {
        true => String::new(),
        false => format!(" in {}", ids("pid", group.iter().map(|(process, _)| process.pid))),
    };
    let threads = match &group[..] {
        [(process, thread)] if is_only_process || thread.tid != process.pid => format!("thread {}", thread.tid),
        _ => text::counted(group.len() as u64, "thread"),
    };
    if names.is_empty() { format!("{threads}{place}") } else { format!("{threads}{place} ({names})") }
}

/// `waiting on a pipe; pid 7 could end that`
pub fn activity(dump: &Dump, group: &ThreadGroup) -> String {
    let first = group[0].1;
    let state = match first.state {
        State::Running => return "running".to_owned(),
        State::Stopped => return "stopped by a signal or a tracer".to_owned(),
        State::Sleeping => "waiting",
        State::Uninterruptible => "waiting uninterruptibly",
    };
    let Some((wait, what)) = first.wait.as_ref().and_then(|wait| Some((wait, objects(wait)?))) else {
        return state.to_owned();
    };
    if wait.objects.iter().all(|object| object.kind == ObjectKind::Timer) {
        return "sleeping".to_owned();
    }
    let timeout = if wait.is_timed { ", with a timeout" } else { "" };
    format!("{state} on {what}{timeout}{}", who_could_end(dump, group).unwrap_or_default())
}

fn who_could_end(dump: &Dump, group: &ThreadGroup) -> Option<String> {
    let pid = group[0].0.pid;
    let from = group.iter().all(|(process, _)| process.pid == pid).then_some(pid);
    let waits = || group.iter().filter_map(|(process, thread)| Some((process.pid, thread.wait.as_ref()?)));
    if let Some(holders) = waits().map(|(_, wait)| wait.holder).collect::<Option<BTreeSet<_>>>() {
        let holder = |&tid: &u32| match dump.thread(tid) {
            None if !is_alive(tid) => format!("thread {tid}, which has ended"),
            _ => thread(dump, tid, from),
        };
        return Some(format!(", held by {}", alternatives(holders.iter().map(holder).collect(), MAX_NAMES)));
    }
    let (mut pids, mut tids, mut has_own_threads) = (BTreeSet::new(), BTreeSet::new(), false);
    for (own, wait) in waits() {
        for &Ender { pid, tid } in &wait.enders {
            match tid {
                _ if pid == own && (tid.is_none() || from.is_none()) => has_own_threads = true,
                Some(tid) => {
                    tids.insert(tid);
                }
                None => {
                    pids.insert(pid);
                }
            }
        }
    }
    let mut who = Vec::from_iter(has_own_threads.then(|| "another thread of the process".to_owned()));
    match tids.len() {
        0..=2 => who.extend(tids.iter().map(|&tid| thread(dump, tid, from))),
        _ => who.push(ids("thread", tids)),
    }
    if !pids.is_empty() {
        who.push(ids("pid", pids));
    }
    if waits().any(|(_, wait)| wait.may_end_from_outside) {
        who.push("something outside".to_owned());
    }
    (!who.is_empty()).then(|| format!("; {} could end that", alternatives(who, usize::MAX)))
}

/// A holder may be outside the trees that were asked for.
fn is_alive(tid: u32) -> bool {
    Dir::of(Pid::from_raw(tid as i32)).status().is_ok_and(|status| !status.has_exited())
}
