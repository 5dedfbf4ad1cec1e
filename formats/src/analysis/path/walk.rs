//! Goes back along the path, one step at a time.

use std::io;
use std::ops::Range;

use super::chain::{Chain, Waiter, is_exit};
use super::polling::Servers;
use super::{Activity, Step, children, polling, stuck};
use crate::analysis::gpu::Backlog;
use crate::analysis::waits::{Ending, Evidence, Link, ThreadId, ThreadWait, WaitLog};
use crate::model::{ObjectKind, Process, Time};

pub(super) struct Walk {
    thread: ThreadId,
    now: Time,
    from: Time,
    chain: Chain,
    /// The threads that the path has left at `now`, each with the start of its wait.
    left: Vec<(ThreadId, Time)>,
    /// The thread whose start the path has just passed.
    started: Option<ThreadId>,
    /// Where the path begins, if the command had not got to its end by then.
    cut_at: Option<Time>,
    /// The latest sleep that was found not to be polling, if the path has stayed with the thread since.
    next_sleep: Option<Range<Time>>,
    /// When a signal began to end the job. Whoever ended a wait after that was only cleaning up.
    teardown_from: Time,
    served: Servers,
    /// See [`Step::cycle_from`].
    cycle_from: Option<usize>,
}

impl Walk {
    /// `is_cut` says that `thread` did not get to its end by the end of `stretch`.
    pub fn new(thread: ThreadId, stretch: Range<Time>, is_cut: bool) -> Self {
        Self {
            thread,
            now: stretch.end,
            from: stretch.start,
            chain: Chain::default(),
            left: Vec::new(),
            started: None,
            cut_at: is_cut.then_some(stretch.end),
            next_sleep: None,
            teardown_from: Time::MAX,
            served: Servers::default(),
            cycle_from: None,
        }
    }

    pub fn run(mut self, log: &mut WaitLog, visit: &mut impl FnMut(Step)) -> io::Result<()> {
        let first = self.thread;
        while self.now > self.from {
            let frontier = log.seek(self.now)?;
            if let Some(waiter) = self.chain.take_back(log, self.now) {
                self.go_to(waiter);
            }
            let start = log.threads.life(self.thread).start;
            if self.now <= start {
                let is_new = |thread: &ThreadId| self.left.iter().all(|(left, _)| left != thread);
                let waiter = self.chain.0.last().map(|waiter| waiter.thread);
                let next = log.threads.creator(self.thread).or(waiter).or(Some(first).filter(is_new));
                let Some(next) = next.filter(|&next| next != self.thread) else { return Ok(()) };
                self.left.push((self.thread, 0));
                self.started = Some(self.thread);
                self.chain.release(next);
                self.go_to(next);
                continue;
            }
            let floor = frontier.max(self.from).max(start).max(self.chain.floor());
            let (process, is_cut) = (log.threads.process(self.thread), self.cut_at == Some(self.now));
            let wait = match log.before(self.thread, self.now) {
                None if !log.sees_waits_of(process) => {
                    children::guess_wait(log.threads, process, self.now, is_cut)?.map(|(wait, link)| (wait, Some(link)))
                }
                wait => wait.map(|wait| (wait, None)),
            };
            let unseen = wait.as_ref().map_or(start, |(wait, _)| wait.end).max(frontier).min(self.now)..self.now;
            let wait = children::guess_feeder(log.threads, self.thread, unseen)
                .map(|(wait, link)| (wait, Some(link)))
                .or(wait);
            match wait {
                Some((wait, _)) if wait.end >= self.now && wait.object.kind == ObjectKind::Gpu => {
                    self.pass_gpu_wait(log, wait, self.from.max(start).max(self.chain.floor()), visit);
                }
                Some((wait, guessed)) if wait.end >= self.now => self.pass_wait(log, wait, guessed, floor, visit),
                earlier => {
                    let child = self.started.map(|it| log.threads.process(it)).filter(|child| child.id != process.id);
                    self.go_back(earlier.map_or(0, |(wait, _)| wait.end).max(floor), Activity::Running, child, visit);
                }
            }
        }
        Ok(())
    }

    /// Goes back through the awaited stream's backlog, to the launch that found it idle. Whatever the thread did
    /// meanwhile delayed nothing.
    fn pass_gpu_wait(&mut self, log: &WaitLog, wait: ThreadWait, floor: Time, visit: &mut impl FnMut(Step)) {
        let process = log.threads.process(self.thread);
        let awaited = log.gpu.of(process).and_then(|activity| activity.awaited(wait.start..wait.end));
        let backlog = awaited.map(|it| it.backlog).filter(|backlog| backlog.since < self.now);
        let Backlog { since, tid } = backlog.unwrap_or(Backlog { since: wait.start, tid: 0 });
        self.go_back(since.max(floor), Activity::Waiting(&wait, Ending::Gpu), None, visit);
        if let Some(launcher) = log.threads.find_in(process, tid, since).filter(|_| since >= floor) {
            self.chain.release(launcher);
            self.go_to(launcher);
        }
    }

    /// Either goes back in time, though not beyond `floor`, or goes to a thread that the path has not left at this
    /// time.
    fn pass_wait(
        &mut self,
        log: &WaitLog,
        wait: ThreadWait,
        guessed: Option<Link>,
        floor: Time,
        visit: &mut impl FnMut(Step),
    ) {
        let process = log.threads.process(self.thread);
        let is_cut = wait.is_unfinished || log.is_cut_short(self.thread, &wait);
        let steady_until = if is_cut { stuck::before_teardown(log, self.thread, &wait) } else { self.now };
        if steady_until < self.now && log.ending(self.thread, &wait) == Ending::Never {
            self.teardown_from = self.teardown_from.min(steady_until);
            return self.go_back(steady_until.max(floor), Activity::Waiting(&wait, Ending::Never), None, visit);
        }
        let ending = guessed.map_or_else(|| self.ending(log, &wait), Ending::Woken);
        let Ending::Woken(link) = ending else {
            let activity = if ending == Ending::NoWait { Activity::Running } else { Activity::Waiting(&wait, ending) };
            if ending == Ending::Never {
                self.cycle_from = stuck::absent_reader(log, self.thread, &wait, self.now, &self.chain.0);
            }
            return self.go_back(wait.start.max(floor), activity, None, visit);
        };
        let waker = log.threads.life(link.thread);
        if link.time < self.now {
            // A sleep that polled for the waker was the reason for the delay.
            let activity = if wait.is_sleep() { Activity::Waiting(&wait, Ending::Clock) } else { Activity::Waking };
            let child = Some(waker.process)
                .filter(|child| child.birth.parent == Some(process.id) && is_exit(&wait, link, waker.end));
            self.go_back(link.time.max(floor), activity, child, visit);
            if self.now <= floor {
                return;
            }
        }
        let has_left = self.left.iter().any(|&(thread, _)| thread == link.thread);
        if has_left || waker.start >= self.now {
            // Each of two threads that pass a large message is in one long call, and neither is idle.
            let activity = if wait.is_unfinished { Activity::Waiting(&wait, Ending::Never) } else { Activity::Running };
            let since = self.left.iter().map(|&(_, start)| start).filter(|&start| start < self.now).max();
            return self.go_back(since.unwrap_or(0).max(wait.start).max(floor), activity, None, visit);
        }
        self.left.push((self.thread, wait.start));
        self.chain.push(log, self.thread, wait, link);
        self.go_to(link.thread);
    }

    /// The ending as far as the path is concerned: a thread that polls or is stuck waits for another all the same.
    fn ending(&mut self, log: &WaitLog, wait: &ThreadWait) -> Ending {
        let (thread, now) = (self.thread, self.now);
        if wait.evidence == Evidence::Sample && wait.object.kind == ObjectKind::Child && !wait.is_unfinished {
            // One sample may stand for the waits for many children, one after another.
            if let Some(link) = log.child_that_ended(log.threads.process(thread), wait.start, now) {
                return Ending::Woken(link);
            }
        }
        let ending = match log.ending(thread, wait) {
            Ending::Woken(link) if link.time > self.teardown_from && wait.duration() > stuck::TEARDOWN_NS => {
                Ending::Never
            }
            ending => ending,
        };
        let is_stuck = |it: &Waiter| it.wait.start < now && (it.wait.is_unfinished || it.wait.end > self.teardown_from);
        let is_avoided = |other| {
            self.left.iter().any(|&(left, _)| left == other)
                || self.chain.0.iter().any(|waiter| waiter.thread == other && is_stuck(waiter))
        };
        let is_cut = self.cut_at.is_some_and(|cut_at| stuck::is_polling_to_the_end(log, thread, wait, cut_at));
        let link = match ending {
            _ if is_cut => stuck::awaited_by_poller(log, thread, now, is_avoided),
            Ending::Never => stuck::awaited(log, thread, wait, now, is_avoided),
            Ending::Unknown if wait.evidence == Evidence::Sample => stuck::awaited(log, thread, wait, now, is_avoided),
            Ending::Clock if !wait.is_unfinished => {
                let next = self.next_sleep.replace(wait.start..wait.end);
                let is_last =
                    next.is_none_or(|it| it.start > now + wait.duration() || it.end - it.start < wait.duration() / 4);
                polling::polled(log, thread, wait, now, is_last, self.chain.0.last())
                    .filter(|it| it.time < now || !is_avoided(it.thread))
                    .or_else(|| {
                        polling::served_by(log, thread, wait, now, &self.served).filter(|it| !is_avoided(it.thread))
                    })
            }
            Ending::Woken(link) if wait.object.kind == ObjectKind::Gil => gil_holder(log, thread, link, now),
            _ => None,
        };
        link.map_or(ending, Ending::Woken)
    }

    fn go_to(&mut self, thread: ThreadId) {
        (self.thread, self.next_sleep) = (thread, None);
    }

    fn go_back(&mut self, to: Time, activity: Activity, child: Option<&Process>, visit: &mut impl FnMut(Step)) {
        let is_at_work = match activity {
            Activity::Waiting(_, ending) => {
                matches!(ending, Ending::File | Ending::Gpu | Ending::Outside | Ending::Clock)
            }
            Activity::Running => true,
            Activity::Waking => false,
        };
        if is_at_work && self.now - to >= Servers::MIN_WORK_NS && !self.chain.0.is_empty() {
            self.served.add(self.thread);
        }
        let (waiters, cycle_from) = (&self.chain.0, self.cycle_from.take());
        visit(Step { thread: self.thread, during: to..self.now, activity, child, waiters, cycle_from });
        self.left.clear();
        (self.now, self.started) = (to, None);
    }
}

/// Whoever hands the GIL over may have had it only for the end of the wait. No thread sleeps with it.
fn gil_holder(log: &WaitLog, waiter: ThreadId, link: Link, now: Time) -> Option<Link> {
    let now = now.min(link.time);
    log.at(link.thread, now).filter(|wait| wait.object.kind != ObjectKind::Gil)?;
    let others = log.threads.alive_in(log.threads.process(waiter), now - 1..now);
    let running = others.filter(|&other| other != waiter && log.at(other, now).is_none());
    running.max_by_key(|&other| log.run_before(other, now).start).map(|holder| Link::inferred(holder, now))
}
