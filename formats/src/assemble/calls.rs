//! Timed calls: those that blocked, and those to hooked functions.

use std::rc::Rc;

use forkline_wire::hook::Frame;
use forkline_wire::osrt::FUNCTIONS;

use super::labels::Interned;
use super::output::{Attachments, Output};
use super::ranges::Open;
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
        let kept = self.hooked.iter().rposition(|(outer, _)| frame.is_within(*outer)).map_or(0, |index| index + 1);
        self.unwind_to(kept, time, output)
    }

    #[inline(always)]
    fn unwind_to(&mut self, kept: usize, time: Time, output: &mut Output) -> usize {
        let left = self.hooked.len() - kept;
        if left > 0 {
            self.hooked.drain(kept..).rev().for_each(|(_, open)| output.unfinished(&open, time, None));
        }
        left
    }

    #[inline(always)]
    pub fn enter(&mut self, frame: Frame, label: Rc<Interned>, tid: u32, start: Time) {
        let depth = self.hooked.len() as u32;
        self.hooked.push((frame, Open { label, tid, start, depth, attachments: Attachments::default() }));
    }

    /// Returns how many calls have ended: none, if it was the parent of a fork that made this one.
    #[inline(always)]
    pub fn leave(&mut self, frame: Frame, since: std::ops::Range<Time>, output: &mut Output) -> usize {
        let frames = self.hooked.iter().rev().map(|(its, _)| *its);
        let mut within = frames.take_while(|its| its.is_at(frame) || its.is_within(frame));
        let Some(above) = within.position(|its| its.is_at(frame)) else { return 0 };
        let left = self.unwind_to(self.hooked.len() - above, since.start + 1, output);
        let returned = self.hooked.pop().filter(|(_, open)| !self.is_passed_on(&open.label.label));
        returned.inspect(|(_, open)| output.range(open, since.end, None));
        left + 1
    }

    /// One OpenGL library may hand a call to another, and it is still one call.
    #[inline(always)]
    fn is_passed_on(&self, call: &Label) -> bool {
        call.kind == Kind::GlCall && self.hooked.last().is_some_and(|(_, outer)| outer.label.label == *call)
    }

    pub fn hooked(&self) -> usize {
        self.hooked.len()
    }

    pub fn outermost_first(&self) -> impl DoubleEndedIterator<Item = &Open> {
        self.hooked.iter().map(|(_, open)| open).chain(&self.blocked)
    }
}

/// The labels of the [`FUNCTIONS`] that one process has blocked in.
#[derive(Default)]
pub(super) struct BlockingLabels(Vec<(u32, Rc<Interned>)>);

impl BlockingLabels {
    /// Returns `None` if there is no such function.
    pub fn call(&mut self, function: u32, tid: u32, start: Time, result: Option<Value>) -> Option<Open> {
        let name = plain_name(FUNCTIONS.get(function as usize)?);
        let known = self.0.iter().position(|(its, _)| *its == function).unwrap_or_else(|| {
            self.0.push((function, Interned::single(Label::plain(Kind::BlockingCall, name.to_owned()))));
            self.0.len() - 1
        });
        let returns_pointer = ["fgets", "fopen"].contains(&name);
        let attachments = result.filter(|_| !returns_pointer).map(Attachments::from).unwrap_or_default();
        Some(Open { label: self.0[known].1.clone(), tid, start, depth: 0, attachments })
    }
}

/// As the programmer wrote it, before `_FORTIFY_SOURCE` and `_FILE_OFFSET_BITS` had their way.
fn plain_name(symbol: &str) -> &str {
    ["_chk", "_2", "64"].into_iter().fold(symbol.trim_start_matches('_'), str::trim_end_matches)
}
