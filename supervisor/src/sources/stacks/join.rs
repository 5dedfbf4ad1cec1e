//! Makes one stack of a thread's Python frames and its native frames.
//!
//! Each native call of the eval loop gives its place to the Python frames that it runs. The interpreter's other frames
//! are kept only below the innermost Python frame, where they say what it is doing.

use super::messages::{Part, UnnamedStack};
use crate::sources::native::NativeFrame;
use crate::sources::python::{Interpreter, PythonFrame};

pub fn python_only(python: &[PythonFrame]) -> UnnamedStack {
    python.iter().map(|frame| Part::Named(frame.frame.clone())).collect()
}

/// `python` is outermost first and `native` innermost first. `None` if they do not meet.
pub fn join(python: &[PythonFrame], native: &[NativeFrame], interpreter: &Interpreter) -> Option<UnnamedStack> {
    let foreign = |frames: &[NativeFrame]| {
        Part::Native(frames.iter().filter(|frame| !interpreter.is_own_code(frame.pc)).cloned().collect())
    };
    let mut calls = python.chunk_by(|_, next| !next.is_entry).rev();
    let innermost = calls.next()?;
    let at = find_eval(innermost, native, interpreter)?;
    let (mut parts, mut rest) = (vec![Part::Native(native[..at].to_vec())], &native[at + 1..]);
    parts.extend(python_only(innermost).into_iter().rev());
    for call in calls {
        // A native stack may be cut short where the Python one goes on.
        if let Some(at) = find_eval(call, rest, interpreter) {
            parts.push(foreign(&rest[..at]));
            rest = &rest[at + 1..];
        }
        parts.extend(python_only(call).into_iter().rev());
    }
    if interpreter.is_embedded() {
        parts.push(foreign(rest));
    }
    parts.reverse();
    Some(parts)
}

/// The native frame of the eval loop that runs the innermost of `python`.
pub fn innermost_eval(python: &[PythonFrame], native: &[NativeFrame], interpreter: &Interpreter) -> Option<usize> {
    find_eval(python.chunk_by(|_, next| !next.is_entry).next_back()?, native, interpreter)
}

/// The native frame of the eval loop that runs `call`.
fn find_eval(call: &[PythonFrame], native: &[NativeFrame], interpreter: &Interpreter) -> Option<usize> {
    match call.first()?.native_stack_address {
        Some(address) => native.iter().position(|frame| (frame.stack_pointer..frame.cfa).contains(&address)),
        None => native.iter().position(|frame| interpreter.is_eval(frame.pc)),
    }
}
