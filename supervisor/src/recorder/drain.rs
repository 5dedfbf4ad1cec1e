//! The loop that runs the recorder, one round after another, until the tree or the capture has ended.

use std::sync::mpsc::Receiver;

use forkline_formats::Time;
use forkline_formats::model::text::{self, counted};
use forkline_shm_ring::arena::{OnFull, Settings};

use super::Recorder;
use super::capture::{Action, Capture, Ending, Request};
use super::message::Message;
use super::poll_interval::PollInterval;
use super::processes::untraced;
use super::rings::ReadProgress;
use crate::failure::say;

const MS: Time = 1_000_000;
/// With the longest poll interval and the write, this bounds what a SIGKILL of forkline can cost.
const FLUSH_INTERVAL: Time = 100 * MS;
const SCAN_INTERVAL: Time = 20 * MS;
/// A scan of `/proc` is followed by a pause this many times as long as it took.
const SCAN_PAUSE_FACTOR: u64 = 30;
/// How often the table forgets ended threads between recordings. During one, each new segment does that.
const PRUNE_INTERVAL: Time = 10_000 * MS;
/// How long after the root's end the user is told of the processes that it left running.
const HINT_DELAY: Time = 1000 * MS;
const HINT_LABEL_CHARS: usize = 60;

pub(super) struct Drain {
    pub recorder: Recorder,
    pub capture: Capture,
    interval: PollInterval,
    on_full: OnFull,
    due: Due,
    tree: TreeState,
    waits_for_untraced: bool,
}

/// When each periodic task is next due.
#[derive(Default)]
struct Due {
    flush: Time,
    scan: Time,
    prune: Time,
    /// Saying what we are waiting for. It is set once the root has ended.
    hint: Option<Time>,
}

#[derive(PartialEq, Eq)]
enum TreeState {
    Traced,
    /// The tracer is done, and untraced processes may remain.
    Untraced,
    Ended,
}

impl Drain {
    pub fn new(recorder: Recorder, capture: Capture, Settings { ring_bytes, on_full, .. }: Settings) -> Self {
        let (interval, due) = (PollInterval::new(ring_bytes), Due::default());
        Self { recorder, capture, interval, on_full, due, tree: TreeState::Traced, waits_for_untraced: true }
    }

    /// The recording is left for the caller to finish.
    pub fn run(&mut self, messages: &Receiver<Message>) -> Ending {
        let mut elapsed_rounds = 1;
        loop {
            let progress = self.round(messages, elapsed_rounds);
            if self.tree == TreeState::Untraced && !(self.waits_for_untraced && self.has_untraced()) {
                self.tree = TreeState::Ended;
                self.capture.request(Request::End(Ending::default()));
            }
            if let Some(ending) = self.advance_capture() {
                return ending;
            }
            if !self.capture.needs_round() {
                elapsed_rounds = self.sleep(progress);
            }
        }
    }

    pub fn has_tree_ended(&self) -> bool {
        self.tree == TreeState::Ended
    }

    fn has_untraced(&self) -> bool {
        untraced::pids(&self.recorder.processes).next().is_some()
    }

    fn round(&mut self, messages: &Receiver<Message>, elapsed_rounds: u64) -> ReadProgress {
        let now = self.recorder.clock.now();
        self.recorder.writer.set_time(now);
        self.recorder.arenas.drop_unused();
        self.recorder.announcements.poll_all(self.recorder.arenas.all());
        self.take_messages_so_far(messages);
        self.recorder.sources.notify_caught_up();
        self.recorder.open_due_rings();
        let progress = self.recorder.visit_rings(elapsed_rounds);
        self.run_periodic_tasks(now);
        self.recorder.previous_round = now;
        progress
    }

    /// A busy tracer would otherwise keep the drain from the rings for as long as it liked.
    fn take_messages_so_far(&mut self, messages: &Receiver<Message>) {
        let now = self.recorder.clock.now();
        for message in messages.try_iter() {
            let is_later = matches!(message, Message::Event { time, .. } if time > now);
            self.take(message);
            if is_later {
                return;
            }
        }
    }

    fn take(&mut self, message: Message) {
        let recorder = &mut self.recorder;
        match message {
            Message::Event { pid, time, event } => recorder.apply(pid, time, event),
            Message::ExecFailed { pid, time, diagnosis } => {
                if let Some(id) = recorder.processes.find(pid) {
                    super::processes::failed_execs::add(&mut recorder.processes, id, time, *diagnosis);
                    recorder.publish_changes();
                }
            }
            Message::Skew { pid, ns } => {
                if let Some(id) = recorder.processes.find(pid) {
                    recorder.processes[id].skew = ns;
                }
            }
            Message::Arena { pid, arena } => {
                if let Some(id) = recorder.processes.find(pid) {
                    recorder.processes[id].arena = Some(recorder.arenas.add_private(arena));
                }
            }
            Message::Request(request) => self.capture.request(request),
            Message::StopWaiting => self.waits_for_untraced = false,
            Message::TracerDone => {
                self.tree = TreeState::Untraced;
                recorder.announcements.poll_all(recorder.arenas.all());
                self.due.scan = 0;
            }
        }
    }

    fn run_periodic_tasks(&mut self, now: Time) {
        if now >= self.due.scan && self.has_untraced() {
            let began = self.recorder.clock.now();
            self.recorder.scan_untraced();
            self.due.scan = now + SCAN_INTERVAL.max((self.recorder.clock.now() - began) * SCAN_PAUSE_FACTOR);
        }
        if now >= self.due.flush {
            self.due.flush = now + FLUSH_INTERVAL;
            self.recorder.flush();
            if self.recorder.writer.has_failed() {
                self.recorder.arenas.set_shut(true);
            }
        }
        if now >= self.due.prune && !self.recorder.writer.is_open() {
            self.due.prune = now + PRUNE_INTERVAL;
            self.recorder.processes.forget_ended_threads();
        }
        if self.recorder.processes.has_root_ended() && now >= *self.due.hint.get_or_insert(now + HINT_DELAY) {
            self.due.hint = Some(Time::MAX);
            self.hint_at_daemons();
        }
    }

    fn hint_at_daemons(&self) {
        let remaining = self.recorder.processes.tree();
        if let Some(first) = remaining.iter().next().filter(|_| self.waits_for_untraced) {
            let (count, label) = (counted(remaining.len() as u64, "process"), first.label());
            say(format_args!(
                "the command has ended; waiting for {count} that it left running, such as {} (pid {}). \
                 Press Ctrl-C to stop waiting, or pass `--wait primary` next time",
                text::shorten(&label, HINT_LABEL_CHARS),
                first.pid(),
            ));
        }
    }

    /// Does what the capture has decided. Returns how the recording is to end, once it is.
    fn advance_capture(&mut self) -> Option<Ending> {
        let (recorder, capture) = (&mut self.recorder, &mut self.capture);
        let now = recorder.clock.now();
        if capture.end_round() {
            // What CUPTI has just begun must be known of, to be waited for.
            recorder.catch_up();
        }
        if let Some(phase) = capture.follow_windows(now, recorder.arenas.all(), |tick| recorder.rings.time_of(tick)) {
            recorder.arenas.set_shut(phase.is_delaying || recorder.writer.has_failed());
            recorder.set_sampling(phase.is_open);
        }
        loop {
            let action = capture.next_action(now, |tracing| recorder.timelines.has_cuda(tracing));
            for window in capture.take_changed_windows() {
                recorder.writer.note_window(window);
            }
            match action? {
                Action::Count(reply) => reply.send(Ok(recorder.processes.tree().len())),
                Action::Start(destination, reply) => match recorder.start_recording(*destination) {
                    Ok(()) => capture.reply_once_resumed(reply, now),
                    Err(error) => reply.send(Err(format!("{error:#}"))),
                },
                Action::Pause => {
                    recorder.arenas.set_shut(true);
                    recorder.set_sampling(false);
                }
                Action::Stop(reply) => reply.send(match recorder.stop_recording() {
                    Ok(_) => Ok(recorder.processes.tree().len()),
                    Err(error) => Err(format!("it could not write to the end: {error}")),
                }),
                Action::End(ending) => return Some(ending),
            }
        }
    }

    /// Returns how many rounds the drain has slept for. While a large tree is quiet that is more than one, unless a
    /// burst would then drop events rather than wait.
    fn sleep(&mut self, progress: ReadProgress) -> u64 {
        let is_behind = progress.has_more || self.recorder.announcements.has_open_requests();
        let interval = self.interval.adjust(progress.words, is_behind, self.capture.is_waiting());
        let is_idle = self.interval.is_longest() && !self.capture.keeps_time() && !self.has_untraced();
        let rounds = if is_idle && self.on_full == OnFull::Wait { self.recorder.rings.mergeable_rounds() } else { 1 };
        if !progress.has_more {
            std::thread::park_timeout(interval * rounds as u32);
        }
        rounds
    }
}
