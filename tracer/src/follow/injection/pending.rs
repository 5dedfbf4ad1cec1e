//! Processes that are waiting for the hooks. Their threads are interrupted in turn, until one is at a safe point.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use forkline_payload::handoff;
use rustc_hash::FxHashMap;

use super::{Mode, Tracer};
use crate::inject::{Injection, Layout, Recipient, Verdict};
use crate::proc::Dir;
use crate::stop::Tracee;
use crate::{Event, Observer, Pid};

/// Tries come this often at first, and then less and less.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// After this long, those who are waiting for an attach to settle go on without the process.
const PATIENCE: Duration = Duration::from_secs(2);
const LAYOUT_LIFETIME: Duration = Duration::from_millis(100);
const THREADS_TO_CONSIDER: usize = 16;

struct Candidate {
    since: Instant,
    next_try: Instant,
    tries: usize,
    layout: Option<(Layout, Instant)>,
    is_stopped: bool,
    /// One of its threads has been borrowed.
    is_under_way: bool,
}

#[derive(Default)]
pub(super) struct Unhooked {
    candidates: FxHashMap<Pid, Candidate>,
    /// Dropping these tells that every process has had its hooks or its chance.
    pub waiters: Vec<Sender<()>>,
}

impl Unhooked {
    pub fn contains(&self, pid: Pid) -> bool {
        self.candidates.contains_key(&pid)
    }

    pub fn forget(&mut self, pid: Pid) {
        self.candidates.remove(&pid);
    }

    /// A process that job control has stopped gets its hooks once it is continued.
    pub fn set_stopped(&mut self, pid: Pid, is_stopped: bool) {
        self.candidates.entry(pid).and_modify(|candidate| candidate.is_stopped = is_stopped);
    }

    pub fn need_tries(&self) -> bool {
        self.candidates.values().any(|candidate| !candidate.is_stopped)
    }
}

impl<O: Observer> Tracer<O> {
    pub(super) fn await_hooks(&mut self, pid: Pid) {
        let now = Instant::now();
        let candidate =
            Candidate { since: now, next_try: now, tries: 0, layout: None, is_stopped: false, is_under_way: false };
        self.unhooked.candidates.insert(pid, candidate);
        self.observer.observe(pid, Event::AwaitsHooks);
    }

    pub(super) fn interrupt_unhooked(&mut self) {
        let Unhooked { candidates, waiters } = &mut self.unhooked;
        if self.finish_by.is_some() {
            candidates.retain(|_, candidate| candidate.is_under_way);
        }
        if candidates.values().all(|it| it.is_stopped || it.since.elapsed() > PATIENCE) {
            waiters.clear();
        }
        for (pid, candidate) in candidates.iter_mut().filter(|(_, it)| !it.is_stopped && !it.is_under_way) {
            let now = Instant::now();
            let Some(process) = self.processes.get(pid).filter(|_| now >= candidate.next_try) else { continue };
            if process.threads.iter().any(|tid| self.interrupts.awaits(tid)) {
                continue;
            }
            // A thread that is asleep is the least likely to hold a lock, or to be missed for a moment.
            let is_asleep = |tid: &&Pid| Dir::of(**tid).status().is_ok_and(|status| status.state() == Some('S'));
            let threads = process.threads.iter();
            let asleep =
                threads.clone().take(if candidate.tries == 0 { THREADS_TO_CONSIDER } else { 0 }).find(is_asleep);
            if let Some(&tid) = asleep.or_else(|| threads.clone().nth(candidate.tries % threads.len().max(1))) {
                self.interrupts.interrupt_if_harmless(tid);
            }
            candidate.tries += 1;
            candidate.next_try = now + ((now - candidate.since) / 200).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// For a trap. The thread may be about to repeat a call, and then goes back to that.
    pub(super) fn inject_if_safe(&mut self, tracee: &Tracee) {
        let Some(task) = self.tasks.get_mut(&tracee.tid()) else { return };
        let (pid, is_free) = (task.process, matches!(task.mode, Mode::Running));
        self.unhooked.set_stopped(pid, false);
        let (Some(candidate), Some(injector), Some(process)) =
            (self.unhooked.candidates.get_mut(&pid), &self.injector, self.processes.get(&pid))
        else {
            return;
        };
        if candidate.is_under_way || !is_free || process.leaving.is_some() {
            return;
        }
        candidate.layout.take_if(|(layout, read_at)| !layout.is_complete() || read_at.elapsed() > LAYOUT_LIFETIME);
        let (layout, _) = candidate.layout.get_or_insert_with(|| (Layout::read(tracee), Instant::now()));
        let diverted_from = self.repeats.own_registers(tracee.tid());
        let Some(own) = diverted_from.or_else(|| tracee.registers().ok()) else { return };
        if !layout.is_safe_point(tracee, &own, diverted_from.is_some()) {
            return;
        }
        let stamp = handoff::stamp(process.stamp, process.inner_pid.unwrap_or(pid).as_raw() as u32);
        let recipient = Recipient { pid, stamp, payload: injector.payload() };
        match Injection::begin(tracee, layout, &recipient, &mut self.observer) {
            Ok(injection) => (task.mode, candidate.is_under_way) = (Mode::Injecting(Box::new(injection)), true),
            Err(_) if tracee.registers().is_err() => {}
            Err(error) => self.conclude_injection(pid, Err(error.to_string())),
        }
    }

    pub(super) fn conclude_injection(&mut self, pid: Pid, verdict: Verdict) {
        self.unhooked.forget(pid);
        self.processes.entry(pid).and_modify(|process| process.mailbox = verdict.as_ref().ok().copied());
        self.observer.observe(pid, verdict.map_or_else(Event::InjectionFailed, |_| Event::HookedLate));
    }
}
