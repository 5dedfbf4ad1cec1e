//! Records the beginning and the end of a call, or of one stretch of a generator.

use core::cell::Cell;

use forkline_wire::python::Frame;
use forkline_wire::{Kind, Record};

use super::function::Function;
use crate::runtime::thread::thread_state;
use crate::runtime::{emit, gate};

/// All zeros is the initial state.
struct Depths {
    /// How many wanted calls the thread is in, less those that it was in when the interpreter was armed.
    depth: Cell<i32>,
    /// No call deeper than this is being recorded. A call that began in a window is recorded to its end.
    recorded: Cell<i32>,
}

thread_state!("forkline_python_depths": Depths);

/// Whether the interpreter should go on reporting calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Continues,
    Ended,
}

/// `frame` is the address of the call's frame. `kind` is what the record is if the function can be suspended.
#[inline(always)]
pub fn enter(function: Function, frame: usize, kind: Kind) -> Interest {
    let Depths { depth, recorded } = Depths::current();
    depth.set(depth.get().wrapping_add(1));
    let kind = if function.can_suspend() { kind } else { Kind::PythonCall };
    let arg = Frame::new(frame, function.is_coroutine()).0;
    if gate::is_open() && emit::event(Record { arg, text: function.name(), ..Record::new(kind) }) {
        recorded.set(depth.get());
        return Interest::Continues;
    }
    interest()
}

#[inline(always)]
pub fn leave(function: Function, frame: usize, kind: Kind) -> Interest {
    let Depths { depth, recorded } = Depths::current();
    let was_recorded = depth.get() <= recorded.get();
    depth.set(depth.get().wrapping_sub(1));
    recorded.set(recorded.get().min(depth.get()));
    if was_recorded && emit::record(Record { arg: Frame::new(frame, function.is_coroutine()).0, ..Record::new(kind) }) {
        return Interest::Continues;
    }
    interest()
}

/// A program that outlives its recording must get its speed back.
#[inline(always)]
pub fn interest() -> Interest {
    if gate::is_abandoned() { Interest::Ended } else { Interest::Continues }
}
