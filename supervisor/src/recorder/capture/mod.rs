//! Decides when events are recorded, and when the recording is over though the tree runs on. The drain carries that
//! out.
//!
//! Hooks follow the gate at once, but CUPTI only at its flusher's next turn. So a reply that a recording has begun or
//! is whole waits for that too, for a limited time.

mod request;
mod windows;

use std::collections::VecDeque;
use std::rc::Rc;

use forkline_formats::Time;
use forkline_formats::assemble::CudaTracing;
use forkline_formats::model::{NeverStarted, Window};
use forkline_tracer::Trigger;

pub use self::request::{Ending, Reply, Request};
pub use self::windows::Schedule;
use self::windows::Windows;
use super::arenas::Arena;
use super::unmatched::RangeNames;
use super::writer::Destination;

/// Loading CUPTI takes seconds on a busy machine.
const RESUME_TIMEOUT: Time = 10_000_000_000;
/// A kernel may run for ever.
const PAUSE_TIMEOUT: Time = 2_000_000_000;

/// When recording begins.
#[derive(Clone, Copy)]
pub enum Plan {
    AtOnce,
    Windows(Schedule),
    /// At a [`Request::Start`].
    OnRequest,
}

impl Plan {
    pub fn schedule(self) -> Option<Schedule> {
        if let Self::Windows(schedule) = self { Some(schedule) } else { None }
    }

    pub fn starts_shut(self) -> bool {
        match self {
            Self::AtOnce => false,
            Self::Windows(schedule) => schedule.delay > 0,
            Self::OnRequest => true,
        }
    }
}

/// What the drain is to do next.
pub enum Action {
    /// Reply with the number of live processes.
    Count(Reply),
    /// Begin a recording, and then call [`Capture::reply_once_resumed`].
    Start(Box<Destination>, Reply),
    /// Shut the gates, and stop sampling.
    Pause,
    /// Finish the recording, and go on.
    Stop(Reply),
    End(Ending),
}

/// Where a schedule stands.
pub struct Phase {
    pub is_delaying: bool,
    pub is_open: bool,
}

/// An action that waits until no process's CUPTI is `lagging`, or until the deadline.
struct Pending {
    action: Action,
    lagging: CudaTracing,
    deadline: Time,
}

pub struct Capture {
    windows: Option<Windows>,
    requests: VecDeque<Request>,
    pending: Option<Pending>,
    /// The gates have been shut since the round began. The table may lack processes that got through before that.
    needs_round: bool,
}

impl Capture {
    pub fn new(plan: Plan) -> Self {
        let windows = plan.schedule().map(Windows::new);
        Self { windows, requests: VecDeque::new(), pending: None, needs_round: false }
    }

    pub fn request(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    pub fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    pub fn needs_round(&self) -> bool {
        self.needs_round
    }

    /// Returns whether this was the first whole round since the gates were shut.
    pub fn end_round(&mut self) -> bool {
        std::mem::take(&mut self.needs_round)
    }

    /// Whether a reply or the edge of a window would be late if a round were.
    pub fn keeps_time(&self) -> bool {
        self.is_waiting() || self.windows.is_some()
    }

    /// Returns `None` if there is no schedule, or it is over. `time_of` converts a tick.
    pub fn follow_windows(
        &mut self,
        now: Time,
        arenas: &[Rc<Arena>],
        time_of: impl FnMut(u64) -> Option<Time>,
    ) -> Option<Phase> {
        let is_ending = matches!(self.pending, Some(Pending { action: Action::End(_), .. }));
        let windows = self.windows.as_mut().filter(|_| !is_ending)?;
        windows.advance(now, arenas, time_of);
        if windows.are_over(now) {
            self.requests.push_front(Request::End(Ending { signal: windows.schedule.signal, reply: None }));
            return None;
        }
        Some(Phase { is_delaying: windows.is_delaying(now), is_open: windows.is_open() })
    }

    /// The windows that have opened or closed since the last call.
    pub fn take_changed_windows(&mut self) -> Vec<Window> {
        self.windows.as_mut().map(Windows::take_changed).unwrap_or_default()
    }

    /// Returns `None` when there is nothing more to do in this round. `has_cuda` says whether any CUPTI is in that
    /// state.
    pub fn next_action(&mut self, now: Time, has_cuda: impl Fn(CudaTracing) -> bool) -> Option<Action> {
        while !self.needs_round {
            if self.pending.is_some() {
                let is_ready = |pending: &mut Pending| now >= pending.deadline || !has_cuda(pending.lagging);
                return self.pending.take_if(is_ready).map(|pending| pending.action);
            }
            match self.requests.pop_front()? {
                Request::Count(reply) => return Some(Action::Count(reply)),
                Request::Start(destination, reply) => return Some(Action::Start(destination, reply)),
                Request::AwaitHooks(reply) => self.reply_once_resumed(reply, now),
                Request::Stop(reply) => return Some(self.pause_before(Action::Stop(reply), now)),
                Request::End(ending) => return Some(self.pause_before(Action::End(ending), now)),
            }
        }
        None
    }

    /// Replies with the number of live processes, once every CUPTI is tracing again.
    pub fn reply_once_resumed(&mut self, reply: Reply, now: Time) {
        let deadline = now + RESUME_TIMEOUT;
        self.pending = Some(Pending { action: Action::Count(reply), lagging: CudaTracing::Paused, deadline });
    }

    fn pause_before(&mut self, action: Action, now: Time) -> Action {
        self.pending = Some(Pending { action, lagging: CudaTracing::On, deadline: now + PAUSE_TIMEOUT });
        self.needs_round = true;
        if let Some(windows) = &mut self.windows {
            windows.close(now);
        }
        Action::Pause
    }

    /// What the capture has waited for in vain, if anything.
    pub fn never_started(&self, trigger: Option<&Trigger>, seen: &RangeNames, now: Time) -> Option<NeverStarted> {
        let windows = self.windows.as_ref().filter(|windows| !windows.has_opened())?;
        Some(match trigger.filter(|_| !windows.is_delaying(now)) {
            None => NeverStarted::Delay(windows.schedule.delay),
            Some(Trigger::CudaProfiler) => NeverStarted::CudaProfilerStart,
            Some(Trigger::NvtxRange { name, domain }) => {
                let wanted = domain.as_ref().map_or_else(|| name.clone(), |domain| format!("{name}@{domain}"));
                NeverStarted::NvtxRange { seen: seen.nearest_to(&wanted), wanted, delay: windows.schedule.delay }
            }
        })
    }
}
