//! Attached processes that are waiting for the payload. Their threads are interrupted in turn, until one is at a safe
//! point.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::follow::event::{Event, Observer};
use crate::follow::signals::interrupts::Interrupts;
use crate::follow::tracees::{Process, State, Tracees, identity};
use crate::inject::attach::layout::Layout;
use crate::inject::attach::{DlopenInjection, InjectionResult};
use crate::inject::payload::Payload;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::restart::Restarts;
use crate::ptrace::tracee::Tracee;

/// Tries come this often at first, and then less and less.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Between those limits, a pause is one part in this many of the time that the process has waited.
const PAUSE_PARTS: u32 = 200;
/// After this long, a request to attach completes without waiting for the process's injection.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A layout is read again after this long, since the program may have loaded libraries.
const LAYOUT_LIFETIME: Duration = Duration::from_millis(100);
/// The first try looks for a sleeping thread among this many.
const THREADS_TO_CONSIDER: usize = 16;

struct Candidate {
    since: Instant,
    next_try: Instant,
    tries: usize,
    /// The process's layout, and when it was read.
    layout: Option<(Layout, Instant)>,
    /// Whether the process is in a group-stop.
    is_stopped: bool,
    /// Whether one of its threads is making the injection's calls.
    is_under_way: bool,
}

impl Candidate {
    fn next_thread(&self, process: &Process) -> Option<Pid> {
        let mut threads = process.threads().iter().copied();
        if self.tries == 0 {
            // A thread that is asleep is the least likely to hold a lock, or to be missed for a moment.
            let is_asleep = |&tid: &Pid| Dir::of(tid).status().is_ok_and(|status| status.state() == Some('S'));
            if let Some(tid) = threads.clone().take(THREADS_TO_CONSIDER).find(is_asleep) {
                return Some(tid);
            }
        }
        threads.nth(self.tries % process.threads().len().max(1))
    }

    fn fresh_layout(&mut self, tracee: &Tracee) -> &Layout {
        let is_stale =
            |(layout, read_at): &(Layout, Instant)| !layout.is_complete() || read_at.elapsed() > LAYOUT_LIFETIME;
        if self.layout.as_ref().is_some_and(is_stale) {
            self.layout = None;
        }
        &self.layout.get_or_insert_with(|| (Layout::read(tracee), Instant::now())).0
    }
}

#[derive(Default)]
pub struct PendingInjections {
    candidates: FxHashMap<Pid, Candidate>,
    /// Dropping these tells the requesters that every process has been injected, is stopped, or has timed out.
    waiters: Vec<Sender<()>>,
}

impl PendingInjections {
    pub fn add(&mut self, pid: Pid, observer: &mut impl Observer) {
        let now = Instant::now();
        let candidate =
            Candidate { since: now, next_try: now, tries: 0, layout: None, is_stopped: false, is_under_way: false };
        self.candidates.insert(pid, candidate);
        observer.observe(pid, Event::AwaitsHooks);
    }

    pub fn contains(&self, pid: Pid) -> bool {
        self.candidates.contains_key(&pid)
    }

    pub fn cancel(&mut self, pid: Pid) {
        self.candidates.remove(&pid);
    }

    pub fn notify_when_settled(&mut self, waiter: Sender<()>) {
        self.waiters.push(waiter);
    }

    /// A process that job control has stopped gets its hooks once it is continued.
    pub fn set_stopped(&mut self, pid: Pid, is_stopped: bool) {
        if let Some(candidate) = self.candidates.get_mut(&pid) {
            candidate.is_stopped = is_stopped;
        }
    }

    pub fn has_timed_work(&self) -> bool {
        self.candidates.values().any(|candidate| !candidate.is_stopped)
    }

    /// Interrupts one thread of each process whose next try is due.
    pub fn interrupt_if_due(&mut self, tracees: &Tracees, interrupts: &mut Interrupts, is_shutting_down: bool) {
        if is_shutting_down {
            self.candidates.retain(|_, candidate| candidate.is_under_way);
        }
        if self.candidates.values().all(|candidate| candidate.is_stopped || candidate.since.elapsed() > SETTLE_TIMEOUT)
        {
            self.waiters.clear();
        }
        for (&pid, candidate) in &mut self.candidates {
            if candidate.is_stopped || candidate.is_under_way {
                continue;
            }
            let now = Instant::now();
            let Some(process) = tracees.process(pid) else { continue };
            if now < candidate.next_try || process.threads().iter().any(|&tid| interrupts.is_in_flight(tid)) {
                continue;
            }
            if let Some(tid) = candidate.next_thread(process) {
                interrupts.interrupt_if_harmless(tid);
            }
            candidate.tries += 1;
            candidate.next_try = now + ((now - candidate.since) / PAUSE_PARTS).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// The thread may be about to restart a system call, and goes back to that after the injection.
    pub(super) fn inject_if_safe(
        &mut self,
        tracee: &Tracee,
        payload: &Payload,
        tracees: &mut Tracees,
        restarts: &Restarts,
        observer: &mut impl Observer,
    ) {
        let tid = tracee.tid();
        let Some(thread) = tracees.thread(tid) else { return };
        let pid = thread.process;
        let Some(candidate) = self.candidates.get_mut(&pid) else { return };
        candidate.is_stopped = false;
        let Some(process) = tracees.process(pid) else { return };
        if candidate.is_under_way || !thread.state.is_running() || process.detaching.is_some() {
            return;
        }
        let layout = candidate.fresh_layout(tracee);
        let before_restart = restarts.original_registers(tid);
        let Some(registers) = before_restart.or_else(|| tracee.registers().or_log(tid, "read its registers")) else {
            return;
        };
        if !layout.is_safe_point(tracee, &registers, before_restart.is_some()) {
            return;
        }
        let identity = identity(process.serial, process.inner_pid.unwrap_or(pid));
        match DlopenInjection::begin(tracee, layout, payload, identity, pid, |file| observer.init_arena(pid, file)) {
            Ok(injection) => {
                candidate.is_under_way = true;
                if let Some(thread) = tracees.thread_mut(tid) {
                    thread.state = State::DlopenInjection(Box::new(injection));
                }
            }
            Err(_) if tracee.is_dead() => {}
            Err(error) => self.complete(pid, Err(error.to_string()), tracees, observer),
        }
    }

    /// Records and reports the end of a process's injection.
    pub fn complete(&mut self, pid: Pid, result: InjectionResult, tracees: &mut Tracees, observer: &mut impl Observer) {
        self.cancel(pid);
        if let Some(process) = tracees.process_mut(pid) {
            process.mailbox = result.as_ref().ok().copied();
        }
        let event = match result {
            Ok(_) => Event::HookedAfterAttach,
            Err(reason) => Event::injection_failed(pid, reason),
        };
        observer.observe(pid, event);
    }
}
