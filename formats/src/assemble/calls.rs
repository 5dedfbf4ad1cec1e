//! Timed calls: those that blocked, and those to hooked functions.

use std::rc::Rc;

use forkline_wire::hook::Frame;
use forkline_wire::osrt::FUNCTIONS;

use super::labels::InternedLabel;
use super::open::{BoxedExtras, OpenEvent};
use super::output::Output;
use crate::model::{Kind, Label, Time, Value};

/// One thread's calls that have yet to return.
#[derive(Default)]
pub(super) struct Calls {
    hooked: Vec<(Frame, OpenEvent)>,
    pub blocked: Option<OpenEvent>,
}

impl Calls {
    /// Ends the calls that a new call at `frame` is not within: an exception or a jump has left them. Returns how many
    /// they were.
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
    pub fn enter(&mut self, frame: Frame, label: Rc<InternedLabel>, tid: u32, start: Time) {
        let depth = self.hooked.len() as u32;
        self.hooked.push((frame, OpenEvent { label, tid, start, depth, extras: BoxedExtras::default() }));
    }

    /// Ends the call at `frame`, and returns how many calls ended with it. That is 0 if the call began before a fork,
    /// in the parent.
    #[inline(always)]
    pub fn leave(&mut self, frame: Frame, since: std::ops::Range<Time>, output: &mut Output) -> usize {
        let before = self.hooked.len();
        if !self.hooked.last().is_some_and(|(open_frame, _)| open_frame.is_at(frame)) {
            let Some(inner) = self.calls_within(frame) else { return 0 };
            for _ in 0..inner {
                self.abandon_innermost(since.start + 1, output);
            }
        }
        let Some(((_, open), outer)) = self.hooked.split_last() else { return 0 };
        if !is_forwarded(&open.label.label, outer) {
            output.range(open, since.end, None);
        }
        self.hooked.truncate(outer.len());
        before - self.hooked.len()
    }

    /// How many open calls lie within the one at `frame`, if that is open.
    #[cold]
    fn calls_within(&self, frame: Frame) -> Option<usize> {
        let frames = self.hooked.iter().rev().map(|(open_frame, _)| *open_frame);
        frames
            .take_while(|open_frame| open_frame.is_at(frame) || open_frame.is_within(frame))
            .position(|open_frame| open_frame.is_at(frame))
    }

    pub fn hooked(&self) -> usize {
        self.hooked.len()
    }

    pub fn outermost_first(&self) -> impl DoubleEndedIterator<Item = &OpenEvent> {
        self.hooked.iter().map(|(_, open)| open).chain(&self.blocked)
    }
}

/// One OpenGL library may hand a call to another, and it is still one call.
#[inline(always)]
fn is_forwarded(call: &Label, outer: &[(Frame, OpenEvent)]) -> bool {
    call.kind == Kind::GlCall && outer.last().is_some_and(|(_, outer)| outer.label.label == *call)
}

/// The labels of the [`FUNCTIONS`] that one process has blocked in.
#[derive(Default)]
pub(super) struct BlockingLabels(Vec<BlockingFunction>);

struct BlockingFunction {
    id: u32,
    label: Rc<InternedLabel>,
    /// Such a result means nothing outside the process.
    returns_pointer: bool,
}

impl BlockingLabels {
    /// A call to the entry `id` of [`FUNCTIONS`], or `None` if there is no such entry.
    pub fn call(&mut self, id: u32, tid: u32, start: Time, result: Option<Value>) -> Option<OpenEvent> {
        let function = match self.0.iter().find(|known| known.id == id) {
            Some(known) => known,
            None => self.add(id)?,
        };
        let extras = result.filter(|_| !function.returns_pointer).map(BoxedExtras::from).unwrap_or_default();
        Some(OpenEvent { label: function.label.clone(), tid, start, depth: 0, extras })
    }

    fn add(&mut self, id: u32) -> Option<&BlockingFunction> {
        let name = plain_name(str::from_utf8(FUNCTIONS.get(id as usize)?.name.bytes()).ok()?);
        let label = InternedLabel::new(Label::plain(Kind::BlockingCall, name.to_owned()));
        let returns_pointer = ["fgets", "fgets_unlocked", "fopen"].contains(&name);
        self.0.push(BlockingFunction { id, label, returns_pointer });
        self.0.last()
    }
}

/// A function's name as in the source, without what `_FORTIFY_SOURCE` and `_FILE_OFFSET_BITS` add.
fn plain_name(symbol: &str) -> &str {
    match symbol {
        "preadv64v2" => "preadv2",
        "pwritev64v2" => "pwritev2",
        _ => ["_chk", "_2", "64"].into_iter().fold(symbol.trim_start_matches('_'), str::trim_end_matches),
    }
}
