//! Finds the stacks of the threads that a cause names, and puts those threads into words.

use std::io;
use std::ops::Range;

use super::answer::Party;
use super::group;
use crate::analysis::code::{self, describe};
use crate::analysis::waits::{ThreadId, Threads};
use crate::model::{Frame, Language, Measure, StackId, StackTable, Time, WaitObject, text};

const THREAD_NAME_CHARS: usize = 40;
pub(super) const FRAME_CHARS: usize = 60;

/// A thread with its stack.
#[derive(Clone)]
pub(super) struct Place {
    pub thread: ThreadId,
    /// Outermost first.
    pub frames: Vec<Frame>,
}

/// Reads the stacks of a few threads, each process once.
pub(super) struct Places<'a> {
    threads: &'a Threads<'a>,
    wanted: Vec<(ThreadId, Range<Time>)>,
    found: Vec<Vec<Frame>>,
}

impl<'a> Places<'a> {
    /// Each thread's stack is that of its wait in its stretch of time, or else its last one before that.
    pub fn read(threads: &'a Threads<'a>, wanted: Vec<(ThreadId, Range<Time>)>) -> io::Result<Self> {
        let mut processes = Vec::from_iter(wanted.iter().map(|&(thread, _)| threads.process(thread)));
        processes.sort_by_key(|process| process.id);
        processes.dedup_by_key(|process| process.id);
        let (mut stacks, mut best) = (StackTable::default(), vec![None; wanted.len()]);
        for process in processes {
            let own =
                Vec::from_iter(wanted.iter().enumerate().filter(|(_, (it, _))| threads.process(*it).id == process.id));
            threads.recording.read_samples(process, &mut stacks, |_, span| {
                let Measure::Wall(state) = span.measure else { return io::Result::Ok(()) };
                for &(index, (thread, during)) in &own {
                    if span.tid == threads.life(*thread).thread.tid
                        && span.stack != StackId::EMPTY
                        && span.start < during.end
                    {
                        let overlap = span.end.min(during.end).saturating_sub(span.start.max(during.start));
                        let blocked_ns = if state.is_running() { 0 } else { overlap };
                        let is_within = blocked_ns > 0 && span.start >= during.start;
                        // A stack from before a wait says nothing of it.
                        if blocked_ns > 0 || during.is_empty() {
                            best[index] = best[index].max(Some((is_within, blocked_ns, span.start, span.stack)));
                        }
                    }
                }
                Ok(())
            })?;
        }
        let owned = |stack| code::frames(&stacks, stack).into_iter().cloned().collect();
        let found = best.into_iter().map(|best| best.map(|(.., stack)| owned(stack)).unwrap_or_default()).collect();
        Ok(Self { threads, wanted, found })
    }

    pub fn get(&self, thread: ThreadId, during: &Range<Time>) -> Place {
        let index = self.wanted.iter().position(|(it, its)| *it == thread && its == during);
        Place { thread, frames: index.map(|index| self.found[index].clone()).unwrap_or_default() }
    }

    pub fn threads(&self) -> &'a Threads<'a> {
        self.threads
    }
}

impl Place {
    pub fn party(&self, threads: &Threads, waits_on: Option<&WaitObject>) -> Party {
        let life = threads.life(self.thread);
        let shown = self.frames.iter().rev().filter(|frame| !frame.is_placeholder() && frame.module != "[forkline]");
        Party {
            id: life.process.id,
            pid: life.process.pid(),
            tid: life.thread.tid,
            process: threads.recording.label_of(life.process),
            stack: shown.map(|frame| describe(frame, usize::MAX)).collect(),
            waits_on: waits_on.map(WaitObject::to_string),
        }
    }

    /// The user's frames, or those that stand for them, outermost first.
    pub fn own_frames(&self) -> Vec<&Frame> {
        code::own_frames(&Vec::from_iter(&self.frames))
    }

    /// The name of the innermost of those.
    pub fn function(&self) -> Option<String> {
        self.own_frames().last().map(|frame| frame.function.clone())
    }

    /// The library function that the innermost of those had called.
    pub fn callee(&self) -> Option<&Frame> {
        let own = *self.own_frames().last()?;
        let mut callees = self.frames.iter().skip_while(|frame| !std::ptr::eq(*frame, own)).skip(1);
        callees.find(|frame| frame.language == Language::Python && !code::is_comprehension(frame))
    }

    /// `python app.py (pid 12)`, after the thread if that is not the first.
    pub fn owner(&self, threads: &Threads) -> String {
        let life = threads.life(self.thread);
        let label = threads.recording.label_of(life.process);
        let process = format!("{label} (pid {})", life.process.pid());
        match life.process.thread_name(life.thread) {
            _ if life.thread.tid == life.process.pid() => process,
            name if name.is_empty() || label.contains(name) => format!("thread {} of {process}", life.thread.tid),
            name => format!("thread {} of {process}", text::shorten(name, THREAD_NAME_CHARS)),
        }
    }

    /// `fetch (app.py:3) VERB in python app.py (pid 12)`, or with no frames `python app.py (pid 12) VERB`.
    pub fn sentence(&self, threads: &Threads, verb: &str) -> String {
        match self.own_frames().last() {
            Some(frame) => format!("{} {verb}, in {}", name(frame), self.owner(threads)),
            None => format!("{} {verb}", self.owner(threads)),
        }
    }

    /// `called by b (app.py:9) ← a (app.py:12)`, for up to `count` of the user's frames above the innermost.
    pub fn callers(&self, count: usize) -> Option<String> {
        let mut own = self.own_frames();
        own.dedup_by_key(|frame| group::function(frame));
        let callers = Vec::from_iter(own.iter().rev().skip(1).take(count).map(|frame| name(frame)));
        (!callers.is_empty()).then(|| format!("called by {}", callers.join(" ← ")))
    }
}

/// A frame in a sentence. A native function's module would only repeat the program's name.
pub(super) fn name(frame: &Frame) -> String {
    match frame.language {
        Language::Python => describe(frame, FRAME_CHARS),
        Language::Native => text::shorten(&frame.function, FRAME_CHARS).into_owned(),
    }
}
