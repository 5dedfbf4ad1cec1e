//! When windows open and close: by the clock, and by the triggers that targets fire.

use std::rc::Rc;

use forkline_formats::Time;
use forkline_formats::model::Window;
use forkline_shm_ring::gate::LOGGED_WINDOWS;
use nix::sys::signal::Signal;

use crate::recorder::arenas::Arena;

#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub delay: Time,
    /// From the opening of the first window.
    pub duration: Option<Time>,
    /// How many windows a trigger may open. `None` if there is no trigger.
    pub triggers: Option<u32>,
    /// What is sent to the tree when the last window has closed.
    pub signal: Option<Signal>,
}

pub(super) struct Windows {
    pub schedule: Schedule,
    first_opened: Option<Time>,
    open_since: Option<Time>,
    latest_edge: Time,
    closed: u32,
    /// The windows that the recording has yet to be told of.
    changed: Vec<Window>,
}

impl Windows {
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, first_opened: None, open_since: None, latest_edge: 0, closed: 0, changed: Vec::new() }
    }

    pub fn take_changed(&mut self) -> Vec<Window> {
        std::mem::take(&mut self.changed)
    }

    pub fn is_open(&self) -> bool {
        self.open_since.is_some()
    }

    pub fn has_opened(&self) -> bool {
        self.first_opened.is_some()
    }

    pub fn is_delaying(&self, now: Time) -> bool {
        now < self.schedule.delay
    }

    pub fn are_over(&self, now: Time) -> bool {
        let has_run_out =
            self.first_opened.zip(self.schedule.duration).is_some_and(|(start, length)| now >= start + length);
        has_run_out || self.schedule.triggers.is_some_and(|most| self.closed >= most)
    }

    /// `convert` gives the time of a tick.
    pub fn advance(&mut self, now: Time, arenas: &[Rc<Arena>], convert: impl FnMut(u64) -> Option<Time>) {
        if self.schedule.triggers.is_some() {
            self.follow_triggers(now, arenas, convert);
        } else if !self.is_delaying(now) {
            self.open(if self.schedule.delay == 0 { 0 } else { now });
        }
    }

    /// A window is open while any arena's gate is held. An arena goes with its processes, and its holds with it.
    fn follow_triggers(&mut self, now: Time, arenas: &[Rc<Arena>], mut convert: impl FnMut(u64) -> Option<Time>) {
        let (mut edges, mut held) = (Vec::new(), 0u32);
        for arena in arenas {
            let state = arena.gate().state();
            let count = (2 * u64::from(state.windows())).saturating_sub(state.is_held().into());
            let seen = arena.edges_seen.replace(count);
            held += (seen % 2) as u32;
            // Windows that the log has lost are taken as part of the next.
            let lost = count.saturating_sub(seen).saturating_sub(u64::from(LOGGED_WINDOWS)) / 2;
            self.closed = self.closed.saturating_add(lost as u32);
            let mut earliest = self.latest_edge;
            for edge in seen + 2 * lost..count {
                let tick = arena.gate().ticks_of((edge / 2) as u32)[(edge % 2) as usize];
                earliest = convert(tick).map_or(earliest, |time| time.max(earliest));
                edges.push((earliest, edge % 2 == 0));
            }
        }
        edges.sort_by_key(|&(time, _)| time);
        for (time, opens) in edges {
            held = if opens { held + 1 } else { held.saturating_sub(1) };
            if held > 0 { self.open(time) } else { self.close(time) }
        }
        if held == 0 {
            self.close(now);
        }
        for arena in arenas {
            arena.gate().set_held_elsewhere(held > (arena.edges_seen.get() % 2) as u32);
        }
    }

    fn open(&mut self, time: Time) {
        if self.open_since.is_none() {
            self.latest_edge = time;
            self.first_opened.get_or_insert(time);
            self.open_since = Some(time);
            self.changed.push(Window { start: time, end: None });
        }
    }

    pub fn close(&mut self, time: Time) {
        if let Some(start) = self.open_since.take() {
            self.latest_edge = time.max(start + 1);
            self.closed = self.closed.saturating_add(1);
            self.changed.pop_if(|window| window.start == start);
            self.changed.push(Window { start, end: Some(self.latest_edge) });
        }
    }
}
