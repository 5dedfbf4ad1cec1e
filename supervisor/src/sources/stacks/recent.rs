//! A Python thread's latest CPU samples, among which to find the native frames of the call that it is in.
//!
//! A running thread's registers cannot be read without a stop, but its stack can. A sample is of the same call if what
//! the eval loop and its callees had put on the stack then is there now.

use std::collections::VecDeque;
use std::ops::Range;

use forkline_tracer::Pid;

use super::join::innermost_eval;
use crate::sources::native::{NativeFrame, NativeStack};
use crate::sources::process_memory::Process;
use crate::sources::python::{Interpreter, PythonStack};

const KEPT_SAMPLES: usize = 64;
/// This many callees reach past the interpreter's own dispatch, to the function that was called.
const COMPARED_CALLEES: usize = 4;
const WORD: u64 = 8;
/// A return address and the registers that a function saves next to it.
const SAVED_BYTES: u64 = 7 * WORD;
const MAX_COMPARED_BYTES: u64 = 16 << 10;

/// A copy of part of a stack.
struct StackBytes {
    start: u64,
    bytes: Vec<u8>,
}

impl StackBytes {
    fn read(tid: Pid, range: Range<u64>) -> Option<Self> {
        let len = (range.end - range.start) as usize;
        let bytes = Process::new(tid).read_up_to(range.start, len).ok()?;
        (bytes.len() == len).then_some(Self { start: range.start, bytes })
    }

    fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.bytes.get(address.checked_sub(self.start)? as usize..)?.first_chunk()?))
    }
}

pub struct RecentSample {
    pub native: NativeStack,
    pub is_in_kernel: bool,
    stack: StackBytes,
}

impl RecentSample {
    /// `copy` is the stack from `start` up. Only the innermost eval loop and its callees are ever compared.
    pub fn new(
        native: NativeStack,
        is_in_kernel: bool,
        start: u64,
        copy: &[u8],
        interpreter: Option<&Interpreter>,
    ) -> Self {
        let eval = native.frames.iter().find(|frame| interpreter.is_some_and(|it| it.is_eval(frame.pc)));
        let len = eval.map_or(0, |eval| eval.cfa.saturating_sub(start).min(copy.len() as u64));
        Self { native, is_in_kernel, stack: StackBytes { start, bytes: copy[..len as usize].to_vec() } }
    }
}

/// The newest first.
#[derive(Default)]
pub struct RecentSamples(VecDeque<RecentSample>);

impl RecentSamples {
    pub fn add(&mut self, sample: RecentSample) {
        self.0.truncate(KEPT_SAMPLES - 1);
        self.0.push_front(sample);
    }

    pub fn latest(&self) -> Option<&RecentSample> {
        self.0.front()
    }

    /// The latest sample that was in the native call that `python` is in. The thread must stay at one instruction from
    /// before its stack is read until after, or the two could be of different calls.
    pub fn find_call(&self, tid: Pid, python: &PythonStack, interpreter: &mut Interpreter) -> Option<&RecentSample> {
        if self.0.is_empty() || !interpreter.is_still_at(python) {
            return None;
        }
        let calls = Vec::from_iter(self.0.iter().filter_map(|sample| Call::in_sample(sample, python, interpreter)));
        let end = calls.first()?.eval.cfa;
        let start =
            calls.iter().map(Call::start).filter(|&start| start < end && end - start <= MAX_COMPARED_BYTES).min()?;
        let mut read_now = || StackBytes::read(tid, start..end).filter(|_| interpreter.is_still_at(python));
        let now = read_now()?;
        let call = calls.iter().find(|call| call.is_in(&now, python))?;
        call.is_in(&read_now()?, python).then_some(call.sample)
    }
}

/// Where a frame has its return address and its caller's registers.
fn saved_words(frame: &NativeFrame) -> Range<u64> {
    frame.cfa.saturating_sub(SAVED_BYTES).max(frame.stack_pointer)..frame.cfa
}

/// A native call that an eval loop was making in a sample.
struct Call<'a> {
    sample: &'a RecentSample,
    eval: &'a NativeFrame,
    /// The outermost few, innermost first. There is at least one.
    callees: &'a [NativeFrame],
}

impl<'a> Call<'a> {
    /// `None` unless the eval loop that runs `python` was in a call, with no other Python below it.
    fn in_sample(sample: &'a RecentSample, python: &PythonStack, interpreter: &Interpreter) -> Option<Self> {
        let frames = &sample.native.frames;
        let at = innermost_eval(&python.frames, frames, interpreter).filter(|&at| at > 0)?;
        let has_python_below = frames[..at].iter().any(|frame| interpreter.is_eval(frame.pc));
        let callees = &frames[at.saturating_sub(COMPARED_CALLEES)..at];
        (!has_python_below).then_some(Self { sample, eval: &frames[at], callees })
    }

    fn start(&self) -> u64 {
        saved_words(&self.callees[0]).start
    }

    /// The return addresses say which function was called. The words that point to Python's instruction say from where.
    /// If there are none of those, nothing at all may differ, which holds only within one call.
    fn is_in(&self, now: &StackBytes, python: &PythonStack) -> bool {
        let is_same =
            |address: u64| now.word(address).is_some_and(|word| self.sample.stack.word(address) == Some(word));
        if !self.callees.iter().all(|callee| is_same(callee.cfa.wrapping_sub(WORD))) {
            return false;
        }
        let ranges =
            self.callees.iter().map(saved_words).chain(std::iter::once(self.eval.stack_pointer..self.eval.cfa));
        let addresses =
            ranges.flat_map(|range| range.step_by(WORD as usize)).take((MAX_COMPARED_BYTES / WORD) as usize);
        let is_mark = |&address: &u64| now.word(address).is_some_and(|word| python.is_marked_by(word));
        let mut marks = addresses.clone().filter(is_mark).peekable();
        if marks.peek().is_some() { marks.all(is_same) } else { addresses.into_iter().all(is_same) }
    }
}
