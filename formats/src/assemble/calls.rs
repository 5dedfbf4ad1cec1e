//! Timed calls: those that blocked, and those to hooked functions.

use std::rc::Rc;

use forkline_wire::hook::Frame;
use forkline_wire::osrt::FUNCTIONS;

use super::labels::Interned;
use super::open::{Attachments, Open};
use super::output::Output;
use crate::{Kind, Label, Time, Value};

/// One thread's calls that have yet to return.
#[derive(Default)]
pub(super) struct Calls {
    hooked: Vec<(Frame, Open)>,
    pub blocked: Option<Open>,
}

impl Calls {
    /// Ends the calls that an exception or a jump has left, as one at `frame` shows. Returns how many they were.
    #[inline(always)]
    pub fn unwind_for_call(&mut self, frame: Frame, time: Time, output: &mut Output) -> usize {
        let before = self.hooked.len();
        while self.hooked.last().is_some_and(|(outer, _)| !frame.is_within(*outer)) {
            self.abandon_innermost(time, output);
        }
        before - self.hooked.len()
    }

    #[cold]
    fn abandon_innermost(&mut self, time: Time, output: &mut Output) {
        if let Some((_, open)) = self.hooked.pop() {
            output.unfinished(&open, time, None);
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, frame: Frame, label: Rc<Interned>, tid: u32, start: Time) {
        let depth = self.hooked.len() as u32;
        self.hooked.push((frame, Open { label, tid, start, depth, attachments: Attachments::default() }));
    }

    /// Returns how many calls have ended: none, if it was the parent of a fork that made this one.
    #[inline(always)]
    pub fn leave(&mut self, frame: Frame, since: std::ops::Range<Time>, output: &mut Output) -> usize {
        let before = self.hooked.len();
        if !self.hooked.last().is_some_and(|(its, _)| its.is_at(frame)) {
            let Some(inner) = self.calls_within(frame) else { return 0 };
            (0..inner).for_each(|_| self.abandon_innermost(since.start + 1, output));
        }
        let Some(((_, open), outer)) = self.hooked.split_last() else { return 0 };
        if !is_passed_on(&open.label.label, outer) {
            output.range(open, since.end, None);
        }
        self.hooked.truncate(outer.len());
        before - self.hooked.len()
    }

    /// How many open calls lie within the one at `frame`, if that is open.
    #[cold]
    fn calls_within(&self, frame: Frame) -> Option<usize> {
        let frames = self.hooked.iter().rev().map(|(its, _)| *its);
        frames.take_while(|its| its.is_at(frame) || its.is_within(frame)).position(|its| its.is_at(frame))
    }

    pub fn hooked(&self) -> usize {
        self.hooked.len()
    }

    pub fn outermost_first(&self) -> impl DoubleEndedIterator<Item = &Open> {
        self.hooked.iter().map(|(_, open)| open).chain(&self.blocked)
    }
}

/// One OpenGL library may hand a call to another, and it is still one call.
#[inline(always)]
fn is_passed_on(call: &Label, outer: &[(Frame, Open)]) -> bool {
    call.kind == Kind::GlCall && outer.last().is_some_and(|(_, outer)| outer.label.label == *call)
}

/// The labels of the [`FUNCTIONS`] that one process has blocked in.
#[derive(Default)]
pub(super) struct BlockingLabels(Vec<(u32, Rc<Interned>)>);

impl BlockingLabels {
    /// Returns `None` if there is no such function.
    pub fn call(&mut self, function: u32, tid: u32, start: Time, result: Option<Value>) -> Option<Open> {
        let name = plain_name(str::from_utf8(FUNCTIONS.get(function as usize)?.name.bytes()).ok()?);
        let known = self.0.iter().position(|(its, _)| *its == function).unwrap_or_else(|| {
            self.0.push((function, Interned::single(Label::plain(Kind::BlockingCall, name.to_owned()))));
            self.0.len() - 1
        });
        let returns_pointer = ["fgets", "fgets_unlocked", "fopen"].contains(&name);
        let attachments = result.filter(|_| !returns_pointer).map(Attachments::from).unwrap_or_default();
        Some(Open { label: self.0[known].1.clone(), tid, start, depth: 0, attachments })
    }
}

/// As the programmer wrote it, before `_FORTIFY_SOURCE` and `_FILE_OFFSET_BITS` had their way.
fn plain_name(symbol: &str) -> &str {
    match symbol {
        "preadv64v2" => "preadv2",
        "pwritev64v2" => "pwritev2",
        _ => ["_chk", "_2", "64"].into_iter().fold(symbol.trim_start_matches('_'), str::trim_end_matches),
    }
}
