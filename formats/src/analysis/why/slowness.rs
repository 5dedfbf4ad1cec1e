//! Puts a group of work into words, as a cause.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{Cause, CauseKind, Party};
use super::attribute::{Amount, Work};
use super::group::{self, Group};
use super::parties::{Place, Places, name};
use super::segments::{ChainId, Segments};
use super::waiters::TypicalWait;
use crate::analysis::code::{self, Topic};
use crate::analysis::crash::describe;
use crate::analysis::event_loops;
use crate::analysis::waits::{ThreadId, Threads};
use crate::model::{Frame, Language, ObjectKind, StackId, StackTable, Time, WaitObject, text};

/// A callee is part of a cause's stack if it has this fraction of the cause's time.
const CALLEE_SHARE: f64 = 0.4;
const MAX_SHOWN_WAITERS: usize = 2;

fn totals<K: Ord>(work: &[(Work, Amount)], key: impl Fn(&Work) -> Option<K>) -> BTreeMap<K, u64> {
    let mut totals = BTreeMap::<K, u64>::new();
    for (key, ns) in work.iter().filter_map(|(work, amount)| Some((key(work)?, amount.ns))) {
        *totals.entry(key).or_default() += ns;
    }
    totals
}

/// The key that has most of the work's time.
pub(super) fn heaviest<K: Ord>(work: &[(Work, Amount)], key: impl Fn(&Work) -> Option<K>) -> Option<K> {
    totals(work, key).into_iter().max_by_key(|&(_, ns)| ns).map(|(key, _)| key)
}

/// How many keys have more than a trace of the group's time.
fn notable<K: Ord>(group: &Group, key: impl Fn(&Work) -> Option<K>) -> u64 {
    let totals = totals(&group.work, key);
    let most = totals.values().max().copied().unwrap_or(0);
    totals.values().filter(|&&ns| ns > most / 10).count() as u64
}

/// The thread that did most of the work, and the chain that waited for most of that.
pub(super) fn culprit(group: &Group) -> (ThreadId, ChainId) {
    let is_own = |work: &Work| match group.kind {
        CauseKind::Spawn => work.child.is_none(),
        CauseKind::Launch => work.stack != StackId::EMPTY,
        _ => true,
    };
    let thread = heaviest(&group.work, |work| is_own(work).then_some(work.thread)).unwrap_or(group.work[0].0.thread);
    (thread, heaviest(&group.work, |work| (work.thread == thread).then_some(work.chain)).flatten())
}

/// From the first start to the last end of some of the group's work.
pub(super) fn span(group: &Group, includes: impl Fn(&Work) -> bool) -> Option<(Time, Time)> {
    let stretches = group.work.iter().filter(|(work, _)| includes(work)).filter_map(|(_, amount)| amount.during);
    stretches.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

pub(super) fn cause(
    group: &Group,
    waits: &[TypicalWait],
    segments: &Segments,
    stacks: &StackTable,
    places: &Places,
) -> Cause {
    let threads = places.threads();
    let (thread, chain) = culprit(group);
    let frames = if group.kind == CauseKind::Spawn { Vec::new() } else { typical_stack(group, stacks) };
    let place = Place { thread, frames };
    let object = heaviest(&group.work, |work| work.object).map(|object| &*segments.objects[object as usize]);
    let object = object.filter(|_| group.topic.is_none() && group.kind != CauseKind::Spawn);
    // A tool's threads mean no more to the user than its functions do.
    let as_process =
        |thread| Place { thread: threads.main_thread(threads.process(thread)).unwrap_or(thread), frames: Vec::new() };
    let tool = group.is_tool.then(|| as_process(thread));
    let (headline, advice) = headline(group, tool.as_ref().unwrap_or(&place), object, threads);
    let mut details = Vec::from_iter(context(group, &place));
    let waiters = Vec::from_iter(waits.iter().map(|wait| (places.get(wait.thread, &wait.during), &*wait.object)));
    if group.is_tool {
        let others = waiters.iter().filter(|(place, _)| threads.process(place.thread).id != threads.process(thread).id);
        let is_python = |place: &Place| place.frames.iter().any(|frame| frame.language == Language::Python);
        let others = others
            .map(|(place, object)| (if is_python(place) { place.clone() } else { as_process(place.thread) }, *object));
        details.extend(waiter_lines(threads, &Vec::from_iter(others), thread));
    } else {
        details.extend(waiter_lines(threads, &waiters, thread));
    }
    Cause {
        kind: group.kind,
        time_ns: group.ns,
        culprit: place.party(threads, object),
        function: place
            .function()
            .filter(|_| !group.is_tool && group.topic.is_none() && group.kind != CauseKind::Launch),
        is_start_up: group.work[0].0.is_start_up,
        is_import: group.topic == Some(Topic::Imports),
        during: span(group, |work| work.thread == thread).map(|(start, end)| start..end),
        waiters: waiters.iter().map(|(place, object)| place.party(threads, Some(object))).collect::<Vec<Party>>(),
        cycle: Vec::new(),
        is_inferred: segments.waiters(chain).any(|(waiter, _)| waiter.is_inferred),
        headline,
        details,
        advice,
    }
}

/// From the outermost frame in, the callee with most of the time: as far as the group's function, and then for as long
/// as that callee has a good part of it.
fn typical_stack(group: &Group, stacks: &StackTable) -> Vec<Frame> {
    // A backward pass is launched by a thread that has no stack.
    let by_stack = totals(&group.work, |work| Some(work.stack));
    let with_stack: u64 = by_stack.iter().filter(|(stack, _)| **stack != StackId::EMPTY).map(|(_, ns)| ns).sum();
    let group_ns = if group.kind == CauseKind::Launch { with_stack } else { group.ns };
    let mut rest = Vec::from_iter(by_stack.into_iter().map(|(stack, ns)| (code::frames(stacks, stack), ns)));
    let (mut typical, mut whole_ns) = (Vec::<Frame>::new(), group.function.is_none().then_some(group_ns));
    loop {
        let mut callees = BTreeMap::<&Frame, u64>::new();
        for (frame, ns) in rest.iter().filter_map(|(frames, ns)| Some((*frames.get(typical.len())?, ns))) {
            *callees.entry(frame).or_default() += ns;
        }
        let is_large = |&(_, ns): &(&Frame, u64)| whole_ns.is_none_or(|whole| ns as f64 >= CALLEE_SHARE * whole as f64);
        let Some((frame, ns)) = callees.into_iter().max_by_key(|&(_, ns)| ns).filter(is_large) else { return typical };
        rest.retain(|(frames, _)| frames.get(typical.len()) == Some(&frame));
        whole_ns = whole_ns.or((group.function == Some(group::function(frame))).then_some(ns));
        typical.push(frame.clone());
    }
}

fn headline(group: &Group, place: &Place, object: Option<&WaitObject>, threads: &Threads) -> (String, &'static str) {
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
        (CauseKind::Queued, ..) if waits > 0 && group.ns / waits < 200_000 => of_verb(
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

/// Whether the stack is in a library's imports or the like, whose functions mean nothing to the user.
fn is_summed(place: &Place) -> bool {
    code::topic(&Vec::from_iter(&place.frames), false).is_some()
}

/// What the user's function had called, and what had called it.
fn context(group: &Group, place: &Place) -> Option<String> {
    let own = place.own_frames();
    if group.topic.is_none() && is_summed(place) {
        return None;
    }
    if group.is_tool {
        return own.last().map(|frame| format!("much of it in {}", name(frame)));
    }
    if group.topic.is_some() || group.kind == CauseKind::Launch {
        return own
            .last()
            .filter(|frame| code::is_users(frame))
            .map(|frame| format!("most of it under {}", name(frame)));
    }
    let is_running = matches!(group.kind, CauseKind::Cpu | CauseKind::Gil);
    let is_foreign = |frame: &&Frame| {
        let is_interpreters = frame.module.contains("python") && !frame.module.contains(".cpython");
        frame.language == Language::Native
            && code::is_named(frame)
            && !is_interpreters
            && frame.module != "[vdso]"
            && !own.contains(frame)
            && (is_running || code::is_own_native(frame))
    };
    let native = place.frames.iter().rev().take_while(|frame| !own.contains(frame)).find(is_foreign);
    let callees = place.callee().into_iter().chain(native.filter(|_| !own.is_empty()));
    let callees = Vec::from_iter(callees.map(|frame| describe(frame, 60)));
    let inside = (!callees.is_empty()).then(|| format!("in {}", callees.join(" → ")));
    let parts = Vec::from_iter(inside.into_iter().chain(place.callers(if callees.is_empty() { 2 } else { 1 })));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A line for the nearest waiters in the user's Python, or else for the nearest in other processes. The rest only pass
/// the wait on.
fn waiter_lines(threads: &Threads, waiters: &[(Place, &WaitObject)], culprit: ThreadId) -> Vec<String> {
    let users_frame =
        |place: &Place| place.own_frames().last().filter(|frame| code::is_users(frame)).map(|&it| it.clone());
    let is_python = |place: &Place| users_frame(place).is_some_and(|frame| frame.language == Language::Python);
    // Two stages of a pipeline wait for each other in turn.
    let waiters = waiters.iter().take_while(|(place, _)| place.thread != culprit);
    let mut shown = Vec::from_iter(waiters.clone().filter(|(place, _)| is_python(place)));
    if shown.is_empty() {
        shown.extend(waiters);
        shown.dedup_by_key(|(place, _)| threads.process(place.thread).id);
    }
    let mut awaited = threads.process(culprit);
    let line = |(position, (place, object)): (usize, &(Place, &WaitObject))| {
        let (process, frame) = (threads.process(place.thread), users_frame(place));
        let whom = if position == 0 { "it" } else { "that" };
        let how = match (place.callee().filter(|_| frame.is_some()), object.kind) {
            (Some(callee), kind) if kind != ObjectKind::Gil => format!(" in {}", text::shorten(&callee.function, 40)),
            (_, ObjectKind::Child | ObjectKind::Thread) => " to end".to_owned(),
            (_, ObjectKind::Timer) => " by polling".to_owned(),
            (_, ObjectKind::Descriptors | ObjectKind::Signal | ObjectKind::Unknown) => String::new(),
            _ => format!(" on {object}"),
        };
        let is_same_process = std::mem::replace(&mut awaited, process).id == process.id;
        // A shell's own function says nothing of the script that it runs.
        match frame.filter(|frame| frame.language == Language::Python || is_same_process) {
            Some(frame) if is_same_process => format!("{} waited for {whom}{how}", name(&frame)),
            Some(frame) => format!("{} waited for {whom}{how}, in pid {}", name(&frame), process.pid()),
            None => format!("{} waited for {whom}{how}", place.owner(threads)),
        }
    };
    shown.into_iter().take(MAX_SHOWN_WAITERS).enumerate().map(line).collect()
}
