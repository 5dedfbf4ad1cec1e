//! The lines under a cause's headline: its callers and callees, and who waited for it.

use super::answer::CauseKind;
use super::group::Group;
use super::parties::{FRAME_CHARS, Place, name};
use crate::analysis::code::{self, describe};
use crate::analysis::waits::{ThreadId, Threads};
use crate::model::{Frame, Language, ObjectKind, WaitObject, text};

const MAX_SHOWN_WAITERS: usize = 2;
const CALLEE_CHARS: usize = 40;

/// Whether the stack is in a library's imports or the like, whose functions mean nothing to the user.
pub(super) fn is_summed(place: &Place) -> bool {
    code::topic(&Vec::from_iter(&place.frames), false).is_some()
}

/// What the user's function had called, and what had called it.
pub(super) fn context(group: &Group, place: &Place) -> Option<String> {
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
    let callees = Vec::from_iter(callees.map(|frame| describe(frame, FRAME_CHARS)));
    let inside = (!callees.is_empty()).then(|| format!("in {}", callees.join(" → ")));
    let parts = Vec::from_iter(inside.into_iter().chain(place.callers(if callees.is_empty() { 2 } else { 1 })));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A line for the nearest waiters in the user's Python, or else for the nearest in other processes. The rest only pass
/// the wait on.
pub(super) fn waiter_lines(threads: &Threads, waiters: &[(Place, &WaitObject)], culprit: ThreadId) -> Vec<String> {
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
    let mut lines = Vec::new();
    for (position, (place, object)) in shown.into_iter().take(MAX_SHOWN_WAITERS).enumerate() {
        let (process, frame) = (threads.process(place.thread), users_frame(place));
        let whom = if position == 0 { "it" } else { "that" };
        let how = match (place.callee().filter(|_| frame.is_some()), object.kind) {
            (Some(callee), kind) if kind != ObjectKind::Gil => {
                format!(" in {}", text::shorten(&callee.function, CALLEE_CHARS))
            }
            (_, ObjectKind::Child | ObjectKind::Thread) => " to end".to_owned(),
            (_, ObjectKind::Timer) => " by polling".to_owned(),
            (_, ObjectKind::Descriptors | ObjectKind::Signal | ObjectKind::Unknown) => String::new(),
            _ => format!(" on {object}"),
        };
        let is_same_process = awaited.id == process.id;
        awaited = process;
        // A shell's own function says nothing of the script that it runs.
        lines.push(match frame.filter(|frame| frame.language == Language::Python || is_same_process) {
            Some(frame) if is_same_process => format!("{} waited for {whom}{how}", name(&frame)),
            Some(frame) => format!("{} waited for {whom}{how}, in pid {}", name(&frame), process.pid()),
            None => format!("{} waited for {whom}{how}", place.owner(threads)),
        });
    }
    lines
}
