//! The thread that looks for more processes, says when the attach is complete, and decides when it is over.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use forkline_formats::model::text::{self, counted};
use forkline_tracer::{Pid, TracerHandle};
use libc::SIGHUP;

use super::selector::Selector;
use crate::failure::say;
use crate::recorder::capture::{Reply, Request};
use crate::recorder::message::{Controls, Message};
use crate::signals::{self, release};
use crate::sys::inherited::is_ignored;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A search is followed by a pause this many times as long as it took.
const PAUSE_FACTOR: u32 = 10;
const WAIT_STEP: Duration = Duration::from_millis(1);

/// Waits for a signal that asks forkline to end, and returns whether one came. Any other is dropped, unless it is a
/// request for the tracer. A stop would hold up every traced process at its next fork.
fn is_told_to_end(limit: Option<Duration>, tracer: Option<&TracerHandle>) -> bool {
    let Some((signal, value)) = signals::next_signal(limit) else { return false };
    if tracer.is_some_and(|tracer| release::handle(signal, value, tracer)) {
        return false;
    }
    signals::asks_to_end(signal) && !(signal == SIGHUP && is_ignored(SIGHUP))
}

/// Calls `found` with each search's matches, if any, until it breaks, the time is up, or forkline is told to end.
pub(super) fn search(
    selector: &mut Selector,
    until: Option<Instant>,
    tracer: Option<&TracerHandle>,
    mut found: impl FnMut(Vec<Pid>) -> ControlFlow<()>,
) {
    loop {
        let began = Instant::now();
        let matches = selector.new_matches();
        if until.is_some_and(|until| began >= until) || (!matches.is_empty() && found(matches).is_break()) {
            return;
        }
        let pause = SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
        let left = until.map_or(pause, |until| until.saturating_duration_since(Instant::now()));
        if is_told_to_end(Some(pause.min(left)), tracer) {
            return;
        }
    }
}

pub(super) struct Monitor {
    pub selector: Option<Selector>,
    pub duration: Option<Duration>,
    pub controls: Controls,
    pub requests_to_end: Arc<AtomicUsize>,
}

impl Monitor {
    pub fn run(mut self, first_matches: Vec<Pid>) {
        if self.await_hooks(first_matches).is_some() {
            self.wait_for_end();
        }
        self.controls.finish();
        loop {
            self.requests_to_end.fetch_add(is_told_to_end(None, None).into(), Relaxed);
        }
    }

    /// Says when every process so far is being recorded. Returns `None` if told to end first.
    fn await_hooks(&self, first_matches: Vec<Pid>) -> Option<()> {
        self.wait_for(&self.controls.tracer.attach(first_matches))?;
        let (reply, answer) = Reply::channel();
        self.controls.send(Message::Request(Request::AwaitHooks(reply)));
        if let Some(Ok(processes)) = self.wait_for(&answer)? {
            let processes = counted(processes as u64, "process");
            let until = self
                .duration
                .map_or("until Ctrl-C".to_owned(), |it| format!("for {}", text::duration(it.as_nanos() as u64)));
            say(format_args!("attached to {processes}; recording {until}"));
        }
        Some(())
    }

    /// Returns what came, if anything did before the channel closed, or `None` if told to end.
    fn wait_for<T>(&self, channel: &Receiver<T>) -> Option<Option<T>> {
        loop {
            match channel.try_recv() {
                Err(TryRecvError::Empty) if is_told_to_end(Some(WAIT_STEP), Some(&self.controls.tracer)) => {
                    return None;
                }
                Err(TryRecvError::Empty) => {}
                outcome => return Some(outcome.ok()),
            }
        }
    }

    fn wait_for_end(&mut self) {
        let (until, tracer) =
            (self.duration.and_then(|duration| Instant::now().checked_add(duration)), &self.controls.tracer);
        if let Some(selector) = &mut self.selector {
            return search(selector, until, Some(tracer), |pids| {
                tracer.attach(pids);
                ControlFlow::Continue(())
            });
        }
        let left = || until.map(|until| until.saturating_duration_since(Instant::now()));
        while left() != Some(Duration::ZERO) && !is_told_to_end(left(), Some(tracer)) {}
    }
}
