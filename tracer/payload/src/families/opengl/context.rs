//! What is kept for one context: its debug groups, and its part in the present frame.

use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use forkline_wire::opengl::Timing;
use forkline_wire::{Kind, Record, Text, bytes_of};

use super::api::Api;
use super::timer::{FRAME_LEVEL, LEVELS, Storage, Timer};
use crate::runtime::{config, emit, gate};
use crate::sys::libc;

const DEBUG_SOURCE_THIRD_PARTY: u32 = 0x8249;
const DEBUG_SOURCE_APPLICATION: u32 = 0x824A;
const MAX_DEBUG_GROUP_STACK_DEPTH: u32 = 0x826C;
const MAX_DEBUG_MESSAGE_LENGTH: u32 = 0x9143;
/// A context that is released may be about to be destroyed, so its results are waited for. But some programs release
/// theirs in every frame, so the waiting stops after this many times.
const WAITS_ON_LEAVING: u32 = 3;

static CONTEXTS: AtomicU32 = AtomicU32::new(0);
static GROUPS: AtomicU64 = AtomicU64::new(0);

/// Whether a frame or a group that begins now is to be recorded.
pub fn is_wanted() -> bool {
    gate::is_open() && config::get().opengl
}

/// A stretch of the target's calls in which the payload must make no query.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// From `glBegin` to `glEnd` a query is an error.
    Primitive,
    /// From `glNewList` to `glEndList` a query would become part of the list.
    DisplayList,
}

/// Every method needs the context to be current.
pub struct Context {
    pub number: u32,
    timer: Option<Timer>,
    pauses: [bool; 2],
    waits_left: u32,
    /// The latest frame that the context worked on: the tick at which it began, and whether that beginning has a query.
    frame: (u64, Timing),
    /// For each open group, its number (0 if it is not recorded), and whether its beginning has a query.
    groups: [(u64, Timing); LEVELS - 1],
    depth: usize,
    /// OpenGL refuses a push beyond these limits, which then opens no group. Both are 0 without `KHR_debug`.
    stack_limit: usize,
    name_limit: usize,
}

impl Context {
    pub fn new(api: Option<Api>, storage: &'static mut Storage) -> Self {
        let number = CONTEXTS.fetch_add(1, Relaxed).wrapping_add(1);
        let has_groups =
            |api: &Api| api.is_desktop_from((4, 3)) || api.is_embedded_from((3, 2)) || api.has(b"GL_KHR_debug");
        let with_groups = api.filter(has_groups);
        let limit = |name| with_groups.map_or(0, |api| api.integer(name).max(0) as usize);
        Self {
            number,
            timer: api.and_then(|api| Timer::new(api, number, storage)),
            pauses: [false; 2],
            waits_left: WAITS_ON_LEAVING,
            frame: (0, Timing::NoTimer),
            groups: [(0, Timing::NoTimer); LEVELS - 1],
            depth: 0,
            stack_limit: limit(MAX_DEBUG_GROUP_STACK_DEPTH),
            name_limit: limit(MAX_DEBUG_MESSAGE_LENGTH),
        }
    }

    pub fn pause(&mut self, pause: Pause, is_paused: bool) {
        self.pauses[pause as usize] = is_paused;
    }

    /// `None` if the context has no timer, or during a [`Pause`].
    pub fn timer(&mut self) -> Option<&mut Timer> {
        self.timer.as_mut().filter(|_| self.pauses == [false; 2])
    }

    fn begin(&mut self, level: usize) -> Timing {
        self.timer().map_or(Timing::NoTimer, |timer| timer.stamp(level, 0))
    }

    fn end(&mut self, level: usize, number: u64, beginning: Timing) -> Timing {
        match beginning {
            Timing::Queued => self.timer().map_or(Timing::NoTimer, |timer| timer.stamp(level, number)),
            untimed => untimed,
        }
    }

    /// Starts the context's work on the frame that began at tick `began`, unless that work has started already.
    pub fn join_frame(&mut self, began: u64) {
        if self.frame.0 != began {
            self.frame = (began, self.begin(FRAME_LEVEL));
        }
    }

    pub fn end_frame(&mut self, number: u64) -> Timing {
        let beginning = core::mem::replace(&mut self.frame.1, Timing::NoTimer);
        self.end(FRAME_LEVEL, number, beginning)
    }

    /// # Safety
    /// The arguments are those of a call to `glPushDebugGroup` that has returned.
    pub unsafe fn push(&mut self, source: u32, length: i32, name: *const c_char) {
        if !matches!(source, DEBUG_SOURCE_APPLICATION | DEBUG_SOURCE_THIRD_PARTY) || self.depth + 1 >= self.stack_limit
        {
            return;
        }
        // SAFETY: OpenGL has read these bytes: up to a terminator, or as many as a length that it accepts.
        let text = unsafe {
            match usize::try_from(length) {
                Ok(length) if length >= self.name_limit => return,
                Ok(length) if !name.is_null() => Text::narrow(core::slice::from_raw_parts(name.cast(), length)),
                _ => libc::narrow_text(name),
            }
        };
        if text.bytes.len() >= self.name_limit {
            return;
        }
        let depth = self.depth;
        self.depth += 1;
        if !is_wanted() {
            if let Some(group) = self.groups.get_mut(depth) {
                *group = (0, Timing::NoTimer);
            }
            return;
        }
        if depth >= self.groups.len() {
            return emit::count_lost();
        }
        let number = GROUPS.fetch_add(1, Relaxed) + 1;
        let fields = [depth as u64];
        emit::event(Record { text, fields: bytes_of(&fields), ..self.record(Kind::GlPush, number) });
        self.groups[depth] = (number, self.begin(depth + 1));
    }

    pub fn pop(&mut self) {
        let Some(depth) = self.depth.checked_sub(1) else { return };
        self.depth = depth;
        if let Some(&(number @ 1.., beginning)) = self.groups.get(depth) {
            let timing = self.end(depth + 1, number, beginning);
            emit::record(Record { fields: bytes_of(&[timing as u64]), ..self.record(Kind::GlPop, number) });
        }
    }

    fn record(&self, kind: Kind, number: u64) -> Record<'static> {
        Record { arg: self.number, id: Some(number), ..Record::new(kind) }
    }

    /// Collects results before the context stops being current, after which they cannot be read.
    pub fn leave(&mut self) {
        let may_wait = self.waits_left > 0;
        let Some(timer) = self.timer() else { return };
        timer.collect();
        if may_wait && timer.has_pending_ends() {
            timer.drain();
            self.waits_left -= 1;
        }
    }
}
