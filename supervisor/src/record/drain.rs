//! The drain's loop. Writers never wake it, since that would take a system call. It polls, as often as they need.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use forkline_formats::Time;
use forkline_formats::text::{self, counted};
use forkline_shm_ring::arena::{OnFull, Settings};

use super::capture::{Capture, Ending};
use super::clock::Clock;
use super::message::{Message, Order};
use super::ring::Haul;
use super::roster::Roster;
use crate::failure::say;

const MS: Time = 1_000_000;
/// With the longest nap and the write, this bounds what a SIGKILL of forkline can cost.
const FLUSH_INTERVAL: Time = 100 * MS;
const CENSUS_INTERVAL: Time = 20 * MS;
/// A census is followed by a pause this many times as long as it took.
const CENSUS_RESTRAINT: u64 = 30;
const HINT_DELAY: Time = 1000 * MS;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// About the most that one thread can write.
const BYTES_PER_MICROSECOND: usize = 1500;

pub struct Drain {
    clock: Clock,
    pub roster: Roster,
    pub capture: Capture,
    ring_bytes: usize,
    on_full: OnFull,
    nap: Duration,
    /// How many naps the last rest took as one.
    leap: u64,
    next_flush: Time,
    next_census: Time,
    /// When to say what we are waiting for. It is set once the root has ended.
    hint_at: Option<Time>,
    tracer_is_done: bool,
    pub tree_has_ended: bool,
    waits_for_untraced: bool,
}

impl Drain {
    pub fn new(clock: Clock, roster: Roster, capture: Capture, Settings { ring_bytes, on_full, .. }: Settings) -> Self {
        Self {
            clock,
            roster,
            capture,
            ring_bytes,
            on_full,
            nap: LONGEST_NAP,
            leap: 1,
            next_flush: 0,
            next_census: 0,
            hint_at: None,
            tracer_is_done: false,
            tree_has_ended: false,
            waits_for_untraced: true,
        }
    }

    /// Until the tree or the capture has ended. The recording is left for the caller to finish.
    pub fn run(&mut self, messages: &Receiver<Message>) -> Ending {
        loop {
            let now = self.clock.now();
            self.roster.journal.set_time(now);
            self.roster.drop_unused_arenas();
            self.roster.look_for_announcements();
            self.take_messages_so_far(messages);
            self.roster.settle_announcements();
            let haul = self.roster.visit_rings(self.leap);
            self.keep_house(now);
            self.roster.previous_round = now;
            if self.tracer_is_done && !(self.waits_for_untraced && self.roster.has_untraced()) && !self.tree_has_ended {
                self.tree_has_ended = true;
                self.capture.order(Order::End(None, None));
            }
            if let Some(ending) = self.capture.advance(self.clock.now(), &mut self.roster) {
                return ending;
            }
            if !self.capture.needs_round() {
                self.rest(haul);
            }
        }
    }

    /// A busy tracer would otherwise keep the drain from the rings for as long as it liked.
    fn take_messages_so_far(&mut self, messages: &Receiver<Message>) {
        let now = self.clock.now();
        for message in messages.try_iter() {
            let is_later = matches!(message, Message::Event { time, .. } if time > now);
            self.take(message);
            if is_later {
                return;
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Event { pid, time, event } => self.roster.apply(pid, time, event),
            Message::Skew { pid, ns } => self.roster.set_skew(pid, ns),
            Message::Arena { pid, arena } => self.roster.add_arena(pid, arena),
            Message::Order(order) => self.capture.order(order),
            Message::StopWaiting => self.waits_for_untraced = false,
            Message::TracerDone => {
                self.tracer_is_done = true;
                self.roster.look_for_announcements();
                self.next_census = 0;
            }
        }
    }

    fn keep_house(&mut self, now: Time) {
        if now >= self.next_census && self.roster.has_untraced() {
            let began = self.clock.now();
            self.roster.take_census();
            self.next_census = now + CENSUS_INTERVAL.max((self.clock.now() - began) * CENSUS_RESTRAINT);
        }
        if now >= self.next_flush {
            self.next_flush = now + FLUSH_INTERVAL;
            self.roster.flush();
            if self.roster.journal.has_failed() {
                self.roster.set_shut(true);
            }
        }
        if self.roster.has_lost_root() && now >= *self.hint_at.get_or_insert(now + HINT_DELAY) {
            self.hint_at = Some(Time::MAX);
            self.hint_at_daemons();
        }
    }

    fn hint_at_daemons(&self) {
        let remaining = self.roster.journal.tree();
        if let Some(first) = remaining.iter().next().filter(|_| self.waits_for_untraced) {
            let (count, label) = (counted(remaining.len() as u64, "process"), first.label());
            say(format_args!(
                "the command has ended; waiting for {count} that it left running, such as {} (pid {}). \
                 Press Ctrl-C to stop waiting, or pass `--wait primary` next time",
                text::shorten(&label, 60),
                first.pid(),
            ));
        }
    }

    /// Aims to come back when the rings are a sixteenth full, and before even a sudden burst can fill one.
    /// Beside a large tree that is all quiet it stays away longer, if the worst that a burst can then meet is a wait.
    fn rest(&mut self, haul: Haul) {
        let time_to_fill = Duration::from_micros((self.ring_bytes / BYTES_PER_MICROSECOND) as u64);
        let longest = time_to_fill.clamp(Duration::from_millis(1), LONGEST_NAP);
        let is_busy = haul.words * 8 > self.ring_bytes / 16 || self.roster.has_open_requests();
        let longest = if self.capture.is_waiting() { Duration::from_millis(1) } else { longest };
        self.nap = if is_busy || haul.left_some { self.nap / 4 } else { self.nap * 5 / 4 }.clamp(SHORTEST_NAP, longest);
        let is_calm = self.nap == longest && !self.capture.keeps_time() && !self.roster.has_untraced();
        self.leap = if is_calm && self.on_full == OnFull::Wait { self.roster.leap() } else { 1 };
        if !haul.left_some {
            std::thread::park_timeout(self.nap * self.leap as u32);
        }
    }
}
