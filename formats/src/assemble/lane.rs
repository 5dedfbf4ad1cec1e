//! What the assembler remembers of one thread's lane between its records.

use forkline_wire::osrt::InFlight;

use super::calls::Calls;
use super::open::OpenEvent;
use super::python::PythonCalls;
use super::ranges::RangeStacks;
use crate::model::Time;

/// A lane of one [`Assembler`](super::Assembler).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(pub(super) usize);

#[derive(Default)]
pub(super) struct Lane {
    pub tid: u32,
    /// The time of its latest record. The next one is at least a nanosecond later, so times alone settle the nesting.
    pub last_time: Time,
    /// When its latest OpenGL frame ended.
    pub last_swap: Time,
    pub stacks: RangeStacks,
    pub calls: Calls,
    pub python_calls: PythonCalls,
    /// The status word that names the blocking call which the thread was last seen in.
    pub in_flight: InFlight,
}

impl Lane {
    /// The ranges and the calls that its thread is in, each kind from the outermost.
    pub fn open_events(&self) -> impl Iterator<Item = &OpenEvent> {
        self.stacks.outermost_first().chain(self.calls.outermost_first()).chain(self.python_calls.outermost_first())
    }
}
