//! Who waited for whom, on what, and for how long.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::io;

use rustc_hash::FxHashMap;

use crate::analysis::idle_helpers;
use crate::analysis::stats::{Cell, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::analysis::waits::{self, Ending, ThreadId, ThreadWait, Threads};
use crate::file::Recording;
use crate::model::{ObjectKind, WaitObject};

pub(super) const REPORT: Report = Report {
    name: "wait_sum",
    title: "Who waited for whom, and on what",
    tab: "Waits",
    if_empty: "Record with osrt in -t, as by default, or with a lower --osrt-threshold.",
    details: &["Max (ns)", "Waker PID", "Time (%)", "Link"],
    scope: ReportScope::Processes,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::Thread, rows },
};

const COLUMNS: &[&str] =
    &["Time (%)", "Total Time (ns)", "Waits", "Max (ns)", "Link", "Object", "Waker PID", "Waker", "PID", "Process"];
/// Past this many rows, objects go by their kind alone. A server may have a socket for each request.
const MAX_NAMED_ROWS: usize = 100_000;

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    /// A process goes by its first thread.
    waiter: ThreadId,
    waker: Option<ThreadId>,
    link: &'static str,
    object: (ObjectKind, bool, String),
}

#[derive(Default)]
struct Totals {
    ns: u64,
    waits: u64,
    max_ns: u64,
    /// The part of `ns` that is not the waiting of idle helpers.
    weight: u64,
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let (parts, window) = (Threads::of_each_part(recording), query.selection.window());
    let (mut all, mut helpers) = (Vec::new(), FxHashMap::default());
    for threads in &parts {
        let mut groups = FxHashMap::<Key, Totals>::default();
        waits::for_each(threads, &query.selection, |waiter, wait, ending| {
            if let Some(key) = key(threads, query, waiter, wait, ending, groups.len() < MAX_NAMED_ROWS) {
                let ns = wait.end.min(*window.end()).saturating_sub(wait.start.max(*window.start()));
                let totals = groups.entry(key).or_default();
                totals.ns = totals.ns.saturating_add(ns);
                totals.waits += 1;
                totals.max_ns = totals.max_ns.max(ns);
                let life = threads.life(waiter);
                let idle = match helpers.entry(life.process.id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(idle_helpers::threads(recording, life.process)?),
                };
                if !idle.contains(&life.thread.tid) {
                    totals.weight = totals.weight.saturating_add(ns);
                }
            }
            io::Result::Ok(())
        })?;
        all.extend(groups.into_iter().map(|(key, totals)| (threads, key, totals)));
    }
    all.sort_by(|(_, a, a_totals), (_, b, b_totals)| (Reverse(a_totals.ns), a).cmp(&(Reverse(b_totals.ns), b)));
    let whole: f64 = all.iter().map(|(.., totals)| totals.ns as f64).sum();
    let row = |(threads, key, totals): (&Threads, Key, Totals)| {
        let (waiter, (kind, is_for_room, name)) = (threads.life(key.waiter), key.object);
        let waker = key.waker.map(|waker| threads.process(waker));
        let mut cells = vec![
            Cell::percent(totals.ns as f64, whole),
            Cell::Nanoseconds(totals.ns),
            Cell::Count(totals.waits),
            Cell::Nanoseconds(totals.max_ns),
            Cell::Text(key.link.to_owned()),
            Cell::Text(WaitObject { kind, id: 0, name, is_for_room }.to_string()),
            waker.map_or(Cell::Unknown, |waker| Cell::Id(waker.pid())),
            Cell::Text(waker.map(|waker| recording.label_of(waker)).unwrap_or_default()),
            Cell::Id(waiter.process.pid()),
            Cell::Text(recording.label_of(waiter.process)),
        ];
        if query.is_by_thread() {
            cells.extend([
                Cell::Id(waiter.thread.tid),
                Cell::Text(waiter.process.thread_name(waiter.thread).to_owned()),
            ]);
        }
        Row {
            process: Some(waiter.process.id),
            weight: totals.weight,
            is_minor: totals.weight == 0,
            is_incidental: waker.is_none(),
            ..cells.into()
        }
    };
    Ok(all.into_iter().map(row).collect())
}

/// `None` for a call that did not wait.
fn key(
    threads: &Threads,
    query: &Query,
    waiter: ThreadId,
    wait: &ThreadWait,
    ending: Ending,
    has_room: bool,
) -> Option<Key> {
    let waker = match ending {
        Ending::Woken(link) => Some(link.thread),
        Ending::NoWait => return None,
        _ => None,
    };
    let of_process = |thread| threads.main_thread(threads.process(thread));
    let name = if has_room { wait.object.name.clone() } else { String::new() };
    Some(Key {
        waiter: if query.is_by_thread() { waiter } else { of_process(waiter)? },
        waker: waker.and_then(of_process),
        link: ending.name(),
        object: (wait.object.kind, wait.object.is_for_room, name),
    })
}
