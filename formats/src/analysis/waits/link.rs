//! Who or what ended a wait.

use super::infer;
use super::log::WaitLog;
use super::threads::ThreadId;
use super::wait::{Evidence, ThreadWait};
use crate::model::{Deadlock, ObjectKind, Outcome, Process, Time, WaitObject};

const MS: Time = 1_000_000;
/// A shorter call that nobody was seen to end was more likely slow than blocked.
const MIN_BLOCKED_NS: u64 = MS;
/// A process that had the other end for this long would have been seen with it.
const MIN_OUTSIDE_NS: u64 = 50 * MS;
/// A child's SIGCHLD has cut its parent's call short by then.
const SIGCHLD_NS: u64 = 50 * MS;
/// The tracer dates an end when it hears of it, which on a busy machine may be this long after a waiter has.
const REPORT_NS: u64 = 50 * MS;
/// A write that loses its CPU to the reader that it has woken sees that reader make room within this time.
const PREEMPTION_NS: u64 = MS / 5;
/// How far to look for the attempt that succeeded.
const MAX_RETRIES: usize = 256;

/// The thread that ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    pub thread: ThreadId,
    pub time: Time,
    /// Whether it was worked out from who could have, rather than seen.
    pub is_inferred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    Woken(Link),
    /// A sleep was over, or a timeout ran out.
    Clock,
    /// File I/O was done.
    File,
    /// A GPU's work was done.
    Gpu,
    /// Something outside the tree ended it, or would have had to.
    Outside,
    /// The call was at work, and waited for nobody.
    NoWait,
    /// Nothing ended it, and some thread could have.
    Never,
    Unknown,
}

impl Ending {
    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Woken(Link { is_inferred: true, .. }) => "inferred",
            Self::Woken(_) => "seen",
            Self::Clock => "clock",
            Self::File | Self::Outside => "outside",
            Self::Gpu => "gpu",
            Self::Never => "never",
            Self::Unknown | Self::NoWait => "unknown",
        }
    }
}

impl Link {
    pub fn inferred(thread: ThreadId, time: Time) -> Self {
        Self { thread, time, is_inferred: true }
    }
}

impl WaitLog<'_> {
    pub fn ending(&self, thread: ThreadId, wait: &ThreadWait) -> Ending {
        let process = self.threads.process(thread);
        let seen = self.seen_waker(wait);
        // A signal handler that writes to its own thread's pipe passes the signal on.
        let is_signaled = seen.is_some() || wait.outcome == Outcome::Interrupted;
        let is_preempted = |link: Link| link.time.saturating_sub(wait.start) < PREEMPTION_NS.min(wait.duration() / 2);
        let link = match wait.object.kind {
            ObjectKind::Gpu => return Ending::Gpu,
            _ if wait.object.is_for_room && seen.is_some_and(is_preempted) => return Ending::NoWait,
            // A file lock's last holder may have closed it long ago, or may share it.
            ObjectKind::FileLock if wait.duration() < MIN_BLOCKED_NS && !wait.is_unfinished => return Ending::NoWait,
            _ if seen.is_some_and(|link| link.thread != thread) => seen,
            _ if self.is_deadlocked(thread, wait) => return Ending::Never,
            ObjectKind::File => return Ending::File,
            ObjectKind::Device if is_only_computed(&wait.object) => return Ending::NoWait,
            ObjectKind::Device | ObjectKind::Lookup => return Ending::Outside,
            ObjectKind::Timer if !is_signaled => return Ending::Clock,
            _ if wait.is_unfinished && self.is_outside(thread, wait) => return Ending::Outside,
            _ if wait.is_unfinished => return Ending::Never,
            _ if self.is_cut_short(thread, wait) => return self.ending_by_signal(thread, wait),
            ObjectKind::Gil => self.retried(thread, wait).or_else(|| infer::last_active(self, thread, wait)),
            _ if wait.outcome == Outcome::TimedOut => {
                return self.retried(thread, wait).map_or(Ending::Clock, Ending::Woken);
            }
            ObjectKind::Child if !is_signaled => self.awaited_child(process, wait),
            ObjectKind::Thread => self.joined_thread(process, wait),
            _ if is_signaled || wait.object.kind == ObjectKind::Signal => {
                let child =
                    self.child_that_ended(process, wait.start.max(wait.end.saturating_sub(SIGCHLD_NS)), wait.end);
                return child.map_or_else(|| self.ending_by_signal(thread, wait), Ending::Woken);
            }
            // A socket with no id is one that has failed to connect.
            ObjectKind::Pipe | ObjectKind::Socket if !wait.object.is_for_room && wait.object.id != 0 => {
                infer::last_active(self, thread, wait)
            }
            _ if wait.duration() < MIN_BLOCKED_NS => None,
            _ => infer::last_active(self, thread, wait),
        };
        match link {
            Some(link) => Ending::Woken(Link { time: link.time.clamp(wait.start + 1, wait.end), ..link }),
            None if self.is_outside(thread, wait) => Ending::Outside,
            None if wait.duration() < MIN_BLOCKED_NS => Ending::NoWait,
            None => Ending::Unknown,
        }
    }

    /// Whether the wait is one of a deadlock's.
    pub fn is_deadlocked(&self, thread: ThreadId, wait: &ThreadWait) -> bool {
        // The last look at a window comes just after its end.
        let is_during =
            |deadlock: &Deadlock| wait.start <= deadlock.found && (wait.is_unfinished || deadlock.found <= wait.end);
        self.threads.deadlocks.iter().any(|deadlock| is_during(deadlock) && self.threads.is_member(thread, deadlock))
    }

    /// Whether a signal such as Ctrl-C's ended the wait. Children die of that too, but it was not their SIGCHLD.
    pub fn is_cut_short(&self, thread: ThreadId, wait: &ThreadWait) -> bool {
        let process = self.threads.process(thread);
        let is_interrupted = |process: &Process| process.end.is_some_and(|end| end.status.is_interrupt());
        let mut children = self.threads.children_ended(process, wait.end.saturating_sub(SIGCHLD_NS), wait.end);
        wait.outcome == Outcome::Interrupted
            && wait.waker.is_none()
            && (process.has_python_samples || is_interrupted(process))
            && children.all(is_interrupted)
    }

    fn ending_by_signal(&self, thread: ThreadId, wait: &ThreadWait) -> Ending {
        match wait.object.kind {
            ObjectKind::Timer => Ending::Clock,
            ObjectKind::Signal if self.threads.children_at(self.threads.process(thread), wait.end).next().is_none() => {
                Ending::Outside
            }
            _ if self.is_outside(thread, wait) => Ending::Outside,
            _ => Ending::Never,
        }
    }

    fn seen_waker(&self, wait: &ThreadWait) -> Option<Link> {
        let waker = wait.waker?;
        let time = wait.end - waker.latency_ns;
        let thread = self.threads.find(waker.tid, time)?;
        let life = self.threads.life(thread);
        (life.start < wait.end && life.end >= wait.start).then_some(Link {
            thread,
            time: time.min(life.end),
            is_inferred: false,
        })
    }

    /// A wait that timed out and was tried again was for whoever ended the last attempt. An event loop's next wait may
    /// be for something else, so this is only for locks, and for a condition that is waited on at one place.
    fn retried(&self, thread: ThreadId, wait: &ThreadWait) -> Option<Link> {
        use ObjectKind::{Condition, Futex, Gil, Semaphore, SharedSemaphore};
        let (kind, stack) = (wait.object.kind, |wait| self.sample_in(thread, wait).map(|sample| sample.stack));
        let is_lock = wait.is_for_lock() || kind == SharedSemaphore;
        if wait.evidence != Evidence::Hook || !(is_lock || matches!(kind, Semaphore | Condition | Futex)) {
            return None;
        }
        let later =
            self.calls.from(thread, wait.end).take(MAX_RETRIES).filter(|next| kind == Gil || next.object.kind != Gil);
        let mut retries =
            later.take_while(|next| if is_lock { next.object.id == wait.object.id } else { next.object.kind == kind });
        let last = retries.find(|next| next.outcome != Outcome::TimedOut)?;
        let link = self.seen_waker(last).filter(|link| link.thread != thread)?;
        let is_same = match kind {
            Gil => self.at(link.thread, wait.end).is_none(),
            _ => is_lock || (stack(wait).is_some() && stack(wait) == stack(last)),
        };
        is_same.then_some(Link { time: wait.end, is_inferred: !is_lock, ..link })
    }

    fn awaited_child(&self, process: &Process, wait: &ThreadWait) -> Option<Link> {
        const MAX_SEARCHED: usize = 256;
        let is_it =
            |child: &&Process| [Some(child.pid()), child.birth.inner_pid].contains(&Some(wait.object.id as u32));
        let earlier = self.threads.children_ended(process, wait.start, wait.end).take(MAX_SEARCHED);
        let later = self.threads.children_from(process, wait.end).iter().copied().take(MAX_SEARCHED);
        let later = later.take_while(|child| child.end.is_some_and(|end| end.time <= wait.end + REPORT_NS));
        match earlier.chain(later).find(is_it) {
            Some(child) => Some(Link { is_inferred: wait.evidence == Evidence::Sample, ..self.exit_of(child)? }),
            None if wait.object.id == 0 || wait.evidence != Evidence::Hook => {
                self.child_that_ended(process, wait.start, wait.end)
            }
            None => None,
        }
    }

    /// The child whose end was nearest to `to`, of those that ended after `from` and not long after `to`.
    pub fn child_that_ended(&self, process: &Process, from: Time, to: Time) -> Option<Link> {
        let end = |child: &Process| self.threads.recording.end_of(child);
        let later = self.threads.children_from(process, to + 1).first().copied();
        let later = later.filter(|child| child.end.is_some() && end(child) <= to + REPORT_NS && child.birth.time < to);
        let both = self.threads.children_ended(process, from, to).next().into_iter().chain(later);
        // Most ends are dated in time, so a late one must be much nearer.
        let child = both.min_by_key(|child| end(child).abs_diff(to) * if end(child) > to { 8 } else { 1 })?;
        self.exit_of(child).map(|link| Link { time: link.time.min(to), ..link })
    }

    fn joined_thread(&self, process: &Process, wait: &ThreadWait) -> Option<Link> {
        let ended_in_wait =
            |&thread: &ThreadId| (wait.start..wait.end + REPORT_NS).contains(&self.threads.life(thread).end);
        let named = self.threads.find_in(process, wait.object.id as u32, wait.start).filter(ended_in_wait);
        let others = self.threads.alive_in(process, wait.start..wait.end).filter(ended_in_wait);
        let thread = named.or_else(|| others.min_by_key(|&thread| self.threads.life(thread).end.abs_diff(wait.end)))?;
        Some(Link { thread, time: self.threads.life(thread).end, is_inferred: named.is_none() })
    }

    /// The thread that brought about the process's end, and when that was.
    pub fn exit_of(&self, process: &Process) -> Option<Link> {
        let (end, main) = (self.threads.recording.end_of(process), self.threads.main_thread(process)?);
        let crashed = process.crash_stack.as_ref().and_then(|stack| self.threads.find_in(process, stack.tid, end));
        let is_running = |&thread: &ThreadId| {
            self.before(thread, self.threads.life(thread).end).is_none_or(|wait| !wait.is_unfinished)
        };
        let has_exited = process.end.is_some_and(|end| !end.status.is_death());
        let mut last = self.threads.alive_in(process, end.saturating_sub(REPORT_NS)..end).filter(|_| has_exited);
        let thread = crashed.or_else(|| last.find(is_running)).unwrap_or(main);
        Some(Link::inferred(thread, end.min(self.threads.life(thread).end)))
    }

    /// Whether no process of the recording could have ended the wait.
    fn is_outside(&self, thread: ThreadId, wait: &ThreadWait) -> bool {
        let is_certain = wait.duration() >= MIN_OUTSIDE_NS && self.holders.has_any();
        let is_outside = |object: &WaitObject| match object.kind {
            ObjectKind::Device | ObjectKind::Listener | ObjectKind::Lookup => true,
            ObjectKind::FileLock => !wait.is_unfinished && wait.evidence == Evidence::Hook,
            ObjectKind::Pipe | ObjectKind::Socket => {
                let holders = self.holders.of(object, wait.start..wait.end).into_iter();
                let mut able = holders.flat_map(|holder| self.threads.alive_in(holder, wait.start..wait.end));
                let is_named = !object.name.is_empty() && (object.kind == ObjectKind::Socket || wait.is_unfinished);
                (is_certain || is_named) && able.all(|other| other == thread)
            }
            _ => false,
        };
        self.objects_of(thread, wait).iter().all(is_outside)
    }
}

/// Whether it is a device that the kernel serves at once.
fn is_only_computed(device: &WaitObject) -> bool {
    ["/dev/null", "/dev/zero", "/dev/urandom", "/dev/random"].contains(&device.name.as_str())
}
