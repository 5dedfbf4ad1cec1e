//! The client's signals. They go to the job while it can be reached, and at any other time they end the client.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};

use super::protocol::{Message, Outbox};
use crate::signals::asks_to_end;
use crate::sys::inherited::is_ignored;
use crate::sys::thread::spawn;

pub const PASSED_ON: [Signal; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// A second Ctrl-C has the worker finish. If it has not after this long, a third ends the client.
const FINISH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Signals(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// `None` until the worker has been asked for.
    worker: Option<Outbox>,
    has_worker_ended: bool,
    is_host_silent: bool,
    /// When the first two Ctrl-Cs came.
    interrupts: Vec<Instant>,
    fatal: Option<Signal>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        // Past `ulimit -f` a write then fails, which is an error like any other.
        let caught = PASSED_ON.into_iter().chain([SIGXFSZ]).map(|signal| signal as i32);
        let mut arrivals = signal_hook::iterator::Signals::new(caught.filter(|&signal| !is_ignored(signal)))?;
        let signals = Self::default();
        let shared = signals.clone();
        spawn("signals", move || {
            let arrivals = arrivals.forever().filter_map(|number| Signal::try_from(number).ok());
            for signal in arrivals.filter(|&signal| signal != SIGXFSZ) {
                shared.on_signal(signal);
            }
        })?;
        Ok(signals)
    }

    fn on_signal(&self, signal: Signal) {
        let mut state = self.state();
        let worker = state.worker.clone().filter(|_| !state.has_worker_ended);
        let is_worker_stuck = state.interrupts.get(1).is_some_and(|second| second.elapsed() >= FINISH_LIMIT);
        if asks_to_end(signal as i32) && (worker.is_none() || state.is_host_silent || is_worker_stuck) {
            state.fatal = Some(signal);
        }
        if signal == SIGINT && state.interrupts.len() < 2 {
            state.interrupts.push(Instant::now());
        }
        drop(state);
        if let Some(worker) = worker {
            worker.send(Message::Signal(signal));
        }
    }

    pub fn pass_to(&self, worker: Outbox) {
        self.state().worker = Some(worker);
    }

    pub fn stop_passing(&self) {
        self.state().has_worker_ended = true;
    }

    pub fn set_host_silent(&self, is_silent: bool) {
        self.state().is_host_silent = is_silent;
    }

    /// The signal at which the client is to give up.
    pub fn fatal(&self) -> Option<Signal> {
        self.state().fatal
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the lock can panic")
    }
}
