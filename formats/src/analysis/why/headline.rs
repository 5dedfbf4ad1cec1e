//! The sentence that states a cause, and the advice that goes with it.

use std::collections::BTreeSet;

use super::answer::CauseKind;
use super::details::is_summed;
use super::group::Group;
use super::parties::Place;
use super::work::{Work, totals};
use crate::analysis::code::Topic;
use crate::analysis::event_loops;
use crate::analysis::waits::Threads;
use crate::model::{ObjectKind, WaitObject, text};

/// If a woken thread waits less than this for a CPU on average, the cost is in the wake-ups and not in a lack of CPUs.
const WAKE_UP_NS: u64 = 200_000;

pub(super) fn headline(
    group: &Group,
    place: &Place,
    object: Option<&WaitObject>,
    threads: &Threads,
) -> (String, &'static str) {
    let waits: u64 = group.work.iter().map(|(_, amount)| amount.waits).sum();
    let times = if waits > 1 { format!(", {} times", text::grouped(waits)) } else { String::new() };
    let and_others =
        |all: u64| if all > 1 { format!(" and {}", text::counted(all - 1, "other")) } else { String::new() };
    let process = |work: &Work| Some(threads.process(work.thread).id);
    // Many brief runs of a tool may have most of the time.
    let others =
        and_others(if group.is_tool { totals(&group.work, process).len() as u64 } else { notable(group, process) });
    let of_topic = |what, advice| (format!("{what}, in {}{others}", place.owner(threads)), advice);
    let of_verb = |verb: String, advice| match place.own_frames().is_empty() || is_summed(place) {
        true => (format!("{}{others} {verb}", place.owner(threads)), advice),
        false => (place.sentence(threads, &verb) + &others, advice),
    };
    let more = and_others(notable(group, |work| work.object));
    match (group.kind, group.topic, object) {
        (_, Some(Topic::Imports), _) => of_topic("importing modules", "Import less, or only where it is needed"),
        (_, Some(Topic::Pickling), _) => of_topic(
            "pickling and unpickling",
            "Send less between processes: pass names or shared memory, not the data",
        ),
        (_, Some(Topic::GarbageCollection), _) => of_topic(
            "collecting garbage",
            "Keep fewer objects alive, or try gc.freeze() or a higher gc.set_threshold()",
        ),
        (_, Some(Topic::Interpreter), _) => of_topic("starting and ending Python", "Start fewer interpreters"),
        (CauseKind::Spawn, ..) => {
            let runs =
                BTreeSet::from_iter(group.work.iter().map(|(it, _)| it.child.unwrap_or(threads.process(it.thread).id)));
            let (runs, process) = (runs.len() as u64, threads.process(place.thread));
            let program = threads.recording.main_program_of(process);
            let (count, each) = (text::grouped(runs), text::duration(group.ns / runs));
            let mut headline = format!("{program} ran {count} times, for {each} each");
            // A subshell that ends in an exec is labelled as that other program.
            if threads.recording.runs_of(process).last().is_some_and(|last| last.name == program) {
                headline += &format!(", as in {}", place.owner(threads));
            }
            (headline, "Start it once for many items, or do without a new process")
        }
        (CauseKind::Queued, ..) if waits > 0 && group.ns / waits < WAKE_UP_NS => of_verb(
            format!("waited for a CPU after it was woken{times}"),
            "Hand work from thread to thread less often, in larger pieces",
        ),
        (CauseKind::Queued, ..) => {
            of_verb("waited for a CPU".into(), "Run fewer threads and processes at once, or use more CPUs")
        }
        (CauseKind::Gil, ..) => {
            of_verb("held the GIL".into(), "Move this work to another process, or into code that releases the GIL")
        }
        (CauseKind::Gpu, ..) => of_verb(
            format!("waited for the GPU{times}"),
            "Make the GPU's work faster: stats -r cuda_gpu_kern_sum,gpu_python_sum lists it",
        ),
        (CauseKind::Launch, ..) => of_topic(
            "launching GPU work",
            "Launch fewer and larger operations: a larger batch, fused kernels, or a CUDA graph",
        ),
        (CauseKind::Sync, ..) => of_verb(
            "kept synchronising with the GPU".into(),
            "Fetch results less often: gather them on the GPU, and copy them once",
        ),
        (CauseKind::Sleep, ..) if is_idle_event_loop(place) => (
            format!("the event loop had nothing to run, in {}{others}", place.owner(threads)),
            "See what its tasks awaited: stats -r await_sum",
        ),
        (CauseKind::Sleep, _, Some(object)) if object.kind != ObjectKind::Timer => of_verb(
            format!("waited out a timeout on {object}{times}"),
            "Shorten the timeout, or find out why nothing ends the wait",
        ),
        (CauseKind::Sleep, ..) => of_verb(format!("slept{times}"), "Sleep less, or do other work meanwhile"),
        (CauseKind::Io, _, object) => of_verb(
            format!("was in I/O on {}{more}{times}", object.map_or("a disk".into(), WaitObject::to_string)),
            "Read, write or sync less, in larger pieces, or on a faster disk",
        ),
        (CauseKind::Outside, _, Some(object)) => of_verb(
            format!("waited on {object}{more}, outside the tree{times}"),
            "Speed up what is at the other end, or do other work meanwhile",
        ),
        (CauseKind::Outside, _, None) => of_verb("was stopped".into(), "Find out who stops it"),
        _ if group.is_tool => of_verb("ran".into(), "Give this step less to do, divide it, or run it beside others"),
        _ => of_verb("ran".into(), "Make this code do less, or divide its work among more CPUs"),
    }
}

fn is_idle_event_loop(place: &Place) -> bool {
    event_loops::called_by_loop(place.frames.iter().collect()).is_some_and(|callback| callback.is_empty())
}

/// How many keys have more than a trace of the group's time.
fn notable<K: Ord>(group: &Group, key: impl Fn(&Work) -> Option<K>) -> u64 {
    let totals = totals(&group.work, key);
    let most = totals.values().max().copied().unwrap_or(0);
    totals.values().filter(|&&ns| ns > most / 10).count() as u64
}
