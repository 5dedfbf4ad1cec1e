//! Puts a group of work into words, as a cause.

use rustc_hash::FxHashMap;

use super::answer::{Cause, CauseKind, Party};
use super::details::{context, waiter_lines};
use super::group::{self, Group};
use super::headline::headline;
use super::parties::{Place, Places};
use super::segments::{ChainId, Segments};
use super::waiters::TypicalWait;
use super::work::{Work, heaviest, totals};
use crate::analysis::code::{self, Topic};
use crate::analysis::waits::ThreadId;
use crate::model::{Frame, Language, StackId, StackTable, Time};

/// A callee is part of a cause's stack if it has this fraction of the cause's time.
const CALLEE_SHARE: f64 = 0.4;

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
        // Frames are interned, and comparing their names would take most of the time in a compiler's deep stacks.
        let mut callees = FxHashMap::<*const Frame, (&Frame, u64)>::default();
        for (frame, ns) in rest.iter().filter_map(|(frames, ns)| Some((*frames.get(typical.len())?, ns))) {
            callees.entry(frame).or_insert((frame, 0)).1 += ns;
        }
        let is_large = |&(_, ns): &(&Frame, u64)| whole_ns.is_none_or(|whole| ns as f64 >= CALLEE_SHARE * whole as f64);
        let Some((frame, ns)) = callees.into_values().max_by_key(|&(frame, ns)| (ns, frame)).filter(is_large) else {
            return typical;
        };
        rest.retain(|(frames, _)| frames.get(typical.len()).is_some_and(|&other| std::ptr::eq(other, frame)));
        whole_ns = whole_ns.or((group.function == Some(group::function(frame))).then_some(ns));
        typical.push(frame.clone());
    }
}
