//! The critical path: the thread that the command was waiting for at each moment.
//!
//! It is found by going back from the command's end. A thread keeps the time for which it ran. A wait leads to the
//! thread that ended it, and the start of a thread to its creator. A wait that the clock or something outside the tree
//! ended stays with its thread.

mod chain;
mod children;
mod polling;
mod stuck;
mod walk;

use std::cmp::Reverse;
use std::io;
use std::ops::{Range, RangeInclusive};

pub(crate) use self::chain::Waiter;
use self::walk::Walk;
use super::waits::{Ending, ThreadId, ThreadWait, Threads, WaitLog};
use crate::model::{Process, Time};

/// What the thread on the path was doing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Activity<'a> {
    /// It was in no wait that is known.
    Running,
    /// Its wait had been ended, and it had yet to run.
    Waking,
    /// It was in a wait that leads to no other thread.
    Waiting(&'a ThreadWait, Ending),
}

/// A stretch of the path.
pub(crate) struct Step<'a> {
    pub thread: ThreadId,
    pub during: Range<Time>,
    pub activity: Activity<'a>,
    /// The child that it was about to start, or whose end had woken it.
    pub child: Option<&'a Process>,
    /// The threads that were waiting for it, the outermost first.
    pub waiters: &'a [Waiter],
    /// The position of the waiter that it was most likely waiting for in turn, to the end.
    pub cycle_from: Option<usize>,
}

/// A process whose time the path is to explain.
pub(crate) struct Command<'a> {
    /// The index of its part.
    pub part: usize,
    pub process: &'a Process,
    /// The stretches of its life that were captured and are asked about, the latest first.
    pub stretches: Vec<Range<Time>>,
}

impl<'a> Command<'a> {
    /// `None` if there is no such stretch.
    pub fn new(parts: &[Threads], part: usize, process: &'a Process, window: &RangeInclusive<Time>) -> Option<Self> {
        let from = process.birth.time.max(*window.start());
        let to = parts[part].recording.end_of(process).min(*window.end());
        let stretches = parts[part].part().captured().map(|(start, end)| start.max(from)..end.min(to));
        let mut stretches = Vec::from_iter(stretches.filter(|stretch| !stretch.is_empty()));
        stretches.reverse();
        (!stretches.is_empty()).then_some(Self { part, process, stretches })
    }

    /// From the start of its first stretch to the end of its last.
    pub fn span(&self) -> Range<Time> {
        self.stretches[self.stretches.len() - 1].start..self.stretches[0].end
    }

    pub fn wall_ns(&self) -> u64 {
        self.stretches.iter().map(|stretch| stretch.end - stretch.start).sum()
    }
}

/// The commands of these parts, the latest first.
///
/// They are the root that ends last, the one that ends last before that began, and so on. Whatever outlives a root was
/// not waited for.
pub(crate) fn commands<'a>(parts: &[Threads<'a>], window: &RangeInclusive<Time>) -> Vec<Command<'a>> {
    let mut roots = Vec::new();
    for (part, threads) in parts.iter().enumerate() {
        let all = threads.processes.iter().filter(|process| threads.recording.tree().parent(process).is_none());
        roots.extend(all.filter_map(|root| Command::new(parts, part, root, window)));
    }
    // Of several that last to the end, the oldest has most to explain.
    roots.sort_by_key(|root| (Reverse(root.span().end), root.span().start, root.process.id));
    let mut path: Vec<Command> = Vec::new();
    for root in roots {
        if path.last().is_none_or(|later| root.span().end <= later.span().start) {
            path.push(root);
        }
    }
    path
}

/// Hands `visit` the steps that fill the command's stretches, the latest first. Later calls with the same `log` must be
/// for earlier times.
pub(crate) fn follow(log: &mut WaitLog, command: &Command, mut visit: impl FnMut(Step)) -> io::Result<()> {
    for stretch in &command.stretches {
        log.seek(stretch.end)?;
        let end = command.process.end.filter(|end| end.time <= stretch.end);
        let last = end.and_then(|_| log.exit_of(command.process)).map(|link| link.thread);
        if let Some(thread) = last.or_else(|| log.threads.main_thread(command.process)) {
            let is_cut = end.is_none_or(|end| end.status.is_death());
            Walk::new(thread, stretch.clone(), is_cut).run(log, &mut visit)?;
        }
    }
    Ok(())
}

/// The same for the way in which `thread` got to the end of `stretch`.
pub(crate) fn follow_thread(
    log: &mut WaitLog,
    thread: ThreadId,
    stretch: Range<Time>,
    mut visit: impl FnMut(Step),
) -> io::Result<()> {
    Walk::new(thread, stretch, false).run(log, &mut visit)
}
