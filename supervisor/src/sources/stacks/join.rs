//! Makes one stack of a thread's Python frames and its native frames.
//!
//! Each native call of the eval loop gives its place to the Python frames that it runs. The interpreter's other frames
//! are kept only below the innermost Python frame, where they say what it is doing.

use std::ops::Range;

use super::messages::{Part, UnnamedStack};
use crate::sources::native::NativeFrame;
use crate::sources::python::{Interpreter, PythonFrame};

/// A return address and the registers that a function saves next to it.
const SAVED_BYTES: u64 = 56;
const MAX_FINGERPRINT_BYTES: u64 = 4096;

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

/// The stack memory that tells the native call that `python` is making from any other: the innermost eval loop's frame,
/// and the start of the two frames that it has called. `None` if `native` is not in such a call.
pub fn fingerprint(python: &[PythonFrame], native: &[NativeFrame], interpreter: &Interpreter) -> Option<Range<u64>> {
    let at = find_eval(python.chunk_by(|_, next| !next.is_entry).next_back()?, native, interpreter)?;
    let callees = &native[..at];
    if callees.iter().any(|frame| interpreter.is_eval(frame.pc)) {
        return None;
    }
    let deepest = callees.get(at.saturating_sub(2))?;
    let range = deepest.cfa.saturating_sub(SAVED_BYTES).max(deepest.stack_pointer)..native[at].cfa;
    Some(range.start.max(range.end.saturating_sub(MAX_FINGERPRINT_BYTES))..range.end)
}

/// The native frame of the eval loop that runs `call`.
fn find_eval(call: &[PythonFrame], native: &[NativeFrame], interpreter: &Interpreter) -> Option<usize> {
    match call.first()?.native_stack_address {
        Some(address) => native.iter().position(|frame| (frame.stack_pointer..frame.cfa).contains(&address)),
        None => native.iter().position(|frame| interpreter.is_eval(frame.pc)),
    }
}
