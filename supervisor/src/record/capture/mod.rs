//! Decides when events are recorded, and when the recording is over though the tree runs on.
//!
//! Hooks follow the gate at once, but CUPTI only at its flusher's next turn. So whoever is promised that a recording
//! has begun or is whole waits for that too, for a limited time.

mod windows;

use std::collections::VecDeque;
use std::sync::mpsc::Sender;

use forkline_formats::Time;
use forkline_formats::assemble::CudaTracing;
use forkline_formats::capture::NeverStarted;
use forkline_tracer::Trigger;
use nix::sys::signal::Signal;

pub use self::windows::Schedule;
use self::windows::Windows;
use super::message::{Answer, Order};
use super::names_seen::NamesSeen;
use super::roster::Roster;

/// Loading CUPTI takes seconds on a busy machine. A kernel may run for ever, and is not waited for that long.
const PATIENCE_TO_RESUME: Time = 10_000_000_000;
const PATIENCE_TO_PAUSE: Time = 2_000_000_000;

/// When recording begins.
#[derive(Clone, Copy)]
pub enum Plan {
    AtOnce,
    Windows(Schedule),
    /// At an [`Order::Start`].
    OnRequest,
}

/// What is to be done once CUPTI has followed the gate.
enum Pending {
    Answer(Sender<Answer>),
    Stop(Sender<Answer>),
    End(Ending),
}

pub struct Ending {
    pub signal: Option<Signal>,
    pub asker: Option<Sender<Answer>>,
}

pub struct Capture {
    windows: Option<Windows>,
    orders: VecDeque<Order>,
    pending: Option<(Pending, Time)>,
    /// The gate has been shut since the round began. The roster may lack processes that got through it before that.
    needs_round: bool,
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

impl Capture {
    pub fn new(plan: Plan) -> Self {
        Self { windows: plan.schedule().map(Windows::new), orders: VecDeque::new(), pending: None, needs_round: false }
    }

    pub fn order(&mut self, order: Order) {
        self.orders.push_back(order);
    }

    pub fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    pub fn needs_round(&self) -> bool {
        self.needs_round
    }

    /// Whether a late round would make it late.
    pub fn keeps_time(&self) -> bool {
        self.is_waiting() || self.windows.is_some()
    }

    /// What it has waited for in vain, if anything.
    pub fn never_started(&self, trigger: Option<&Trigger>, seen: &NamesSeen, now: Time) -> Option<NeverStarted> {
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

    /// The last step of each round. Returns how the recording is to end, once it is.
    pub fn advance(&mut self, now: Time, roster: &mut Roster) -> Option<Ending> {
        if std::mem::take(&mut self.needs_round) {
            // What CUPTI has just begun must be known of, to be waited for.
            roster.catch_up();
        }
        if !matches!(self.pending, Some((Pending::End(_), _))) {
            self.follow_windows(now, roster);
        }
        while !self.needs_round {
            if let Some((pending, limit)) = &self.pending {
                let lagging = if matches!(pending, Pending::Answer(_)) { CudaTracing::Paused } else { CudaTracing::On };
                if now < *limit && roster.has_cuda(lagging) {
                    return None;
                }
            }
            match self.pending.take() {
                Some((Pending::Answer(asker), _)) => drop(asker.send(Ok(roster.journal.tree().len()))),
                Some((Pending::Stop(asker), _)) => drop(asker.send(roster.stop_recording())),
                Some((Pending::End(ending), _)) => return Some(ending),
                None => {
                    let order = self.orders.pop_front()?;
                    self.obey(order, now, roster);
                }
            }
        }
        None
    }

    fn follow_windows(&mut self, now: Time, roster: &mut Roster) {
        let Some(windows) = &mut self.windows else { return };
        windows.advance(now, &roster.arenas(), |tick| roster.time_of(tick));
        windows.news.drain(..).for_each(|window| roster.journal.note_window(window));
        if windows.are_over(now) {
            let signal = windows.schedule.signal;
            self.obey(Order::End(signal, None), now, roster);
        } else {
            roster.set_shut(windows.is_delaying(now) || roster.journal.has_failed());
            roster.set_sampling(windows.is_open());
        }
    }

    fn obey(&mut self, order: Order, now: Time, roster: &mut Roster) {
        let (pending, patience) = match order {
            Order::Count(asker) => return drop(asker.send(Ok(roster.journal.tree().len()))),
            Order::Settle(asker) => (Pending::Answer(asker), PATIENCE_TO_RESUME),
            Order::Start(destination, asker) => match roster.start_recording(*destination) {
                Ok(()) => (Pending::Answer(asker), PATIENCE_TO_RESUME),
                Err(error) => return drop(asker.send(Err(format!("{error:#}")))),
            },
            Order::Stop(asker) => (Pending::Stop(asker), PATIENCE_TO_PAUSE),
            Order::End(signal, asker) => (Pending::End(Ending { signal, asker }), PATIENCE_TO_PAUSE),
        };
        if !matches!(pending, Pending::Answer(_)) {
            roster.set_shut(true);
            roster.set_sampling(false);
            self.needs_round = true;
            if let Some(windows) = &mut self.windows {
                windows.close(now);
                windows.news.drain(..).for_each(|window| roster.journal.note_window(window));
            }
        }
        self.pending = Some((pending, now + patience));
    }
}
