//! The calls of Python functions, and the whole spans of generators and coroutines.

mod calls;
mod spans;

pub(super) use self::calls::PythonCalls;
pub(super) use self::spans::Spans;
