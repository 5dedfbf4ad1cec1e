//! The thread that looks for more processes, says when the attach is complete, and decides when it is over.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use forkline_formats::text::{self, counted};
use forkline_tracer::{Pid, ReleaseReason, Remote, Subject};
use libc::SIGHUP;

use super::selector::Selector;
use crate::failure::say;
use crate::inherited::is_ignored;
use crate::record::message::Message;
use crate::record::relay::{self, release_signal};
use crate::record::{Controls, Order};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A search is followed by a pause this many times as long as it took.
const RESTRAINT: u32 = 10;
const TURN: Duration = Duration::from_millis(1);

/// Waits for a signal that asks forkline to end, and returns whether one came. Any other is dropped, unless it is a
/// request for the tracer. A stop would hold up every traced process at its next fork.
fn is_told_to_end(limit: Option<Duration>, remote: Option<&Remote>) -> bool {
    let Some((signal, value)) = relay::next_signal(limit) else { return false };
    if let Some((remote, pid)) = remote.zip(value).filter(|_| signal == release_signal()) {
        remote.release(Subject::Thread(Pid::from_raw(pid as i32)), ReleaseReason::Requested);
    }
    relay::asks_to_end(signal) && !(signal == SIGHUP && is_ignored(SIGHUP))
}

/// Calls `found` with each search's matches, if any, until it breaks, the time is up, or forkline is told to end.
pub(super) fn search(
    selector: &mut Selector,
    until: Option<Instant>,
    remote: Option<&Remote>,
    mut found: impl FnMut(Vec<Pid>) -> ControlFlow<()>,
) {
    loop {
        let began = Instant::now();
        let matches = selector.new_matches();
        if until.is_some_and(|until| began >= until) || (!matches.is_empty() && found(matches).is_break()) {
            return;
        }
        let pause = SHORTEST_PAUSE.max(began.elapsed() * RESTRAINT);
        let left = until.map_or(pause, |until| until.saturating_duration_since(Instant::now()));
        if is_told_to_end(Some(pause.min(left)), remote) {
            return;
        }
    }
}

pub(super) struct Steward {
    pub selector: Option<Selector>,
    pub duration: Option<Duration>,
    pub remote: Remote,
    pub controls: Controls,
    pub requests_to_end: Arc<AtomicUsize>,
}

impl Steward {
    pub fn run(mut self, first_matches: Vec<Pid>) {
        if self.settle(first_matches).is_some() {
            self.keep_watch();
        }
        let _ = self.controls.0.send(Message::StopWaiting);
        self.remote.finish();
        loop {
            self.requests_to_end.fetch_add(is_told_to_end(None, None).into(), Relaxed);
        }
    }

    /// Returns `None` if told to end.
    fn settle(&self, first_matches: Vec<Pid>) -> Option<()> {
        self.outwait(&self.remote.attach(first_matches))?;
        let (asker, answer) = mpsc::channel();
        self.controls.order(Order::Settle(asker));
        if let Some(Ok(processes)) = self.outwait(&answer)? {
            let processes = counted(processes as u64, "process");
            let until = self
                .duration
                .map_or("until Ctrl-C".to_owned(), |it| format!("for {}", text::duration(it.as_nanos() as u64)));
            say(format_args!("attached to {processes}; recording {until}"));
        }
        Some(())
    }

    /// Returns what came, if anything did before the channel closed, or `None` if told to end.
    fn outwait<T>(&self, channel: &Receiver<T>) -> Option<Option<T>> {
        loop {
            match channel.try_recv() {
                Err(TryRecvError::Empty) if is_told_to_end(Some(TURN), Some(&self.remote)) => return None,
                Err(TryRecvError::Empty) => {}
                outcome => return Some(outcome.ok()),
            }
        }
    }

    fn keep_watch(&mut self) {
        let (until, remote) = (self.duration.and_then(|duration| Instant::now().checked_add(duration)), &self.remote);
        if let Some(selector) = &mut self.selector {
            return search(selector, until, Some(remote), |pids| {
                remote.attach(pids);
                ControlFlow::Continue(())
            });
        }
        let left = || until.map(|until| until.saturating_duration_since(Instant::now()));
        while left() != Some(Duration::ZERO) && !is_told_to_end(left(), Some(remote)) {}
    }
}
