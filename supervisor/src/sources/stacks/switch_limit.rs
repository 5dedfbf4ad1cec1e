//! Rests the perf event of a thread that switches very often.
//!
//! The kernel sets the event's timer whenever the thread gets a CPU. In a virtual machine that takes several times as
//! long as the switch itself, and even a disabled event costs a third as much again. So such a thread is sampled in
//! bursts, and the samples of one burst stand for the time until the next.

use std::collections::VecDeque;

use forkline_formats::Time;

use super::messages::UnnamedStack;

/// An event may see one switch in this time, which keeps its cost to about 1% of a CPU.
const NS_PER_SWITCH: Time = 1_000_000;
/// It may be this far ahead of that.
const BURST_NS: Time = 100 * NS_PER_SWITCH;
const MAX_STAND_INS: usize = 16;

#[derive(Default)]
pub struct SwitchLimit {
    /// When it was last updated, and the thread's count of switches then.
    last: Option<(Time, u64)>,
    /// When all the switches that an event has seen will have been paid for.
    paid_off: Time,
    /// Whether the thread went over the rate between the last two updates.
    is_frequent: bool,
    /// The latest samples from such times, each with its CPU time.
    stand_ins: VecDeque<(UnnamedStack, u64)>,
}

impl SwitchLimit {
    pub fn update(&mut self, now: Time, switches: u64, has_event: bool) {
        let Some((since, before)) = self.last.replace((now, switches)) else { return };
        let cost_ns = switches.saturating_sub(before).saturating_mul(NS_PER_SWITCH);
        // One or two switches in a short interval say nothing of a rate.
        self.is_frequent = cost_ns > now - since + 2 * NS_PER_SWITCH;
        if has_event {
            self.paid_off = self.paid_off.max(since).saturating_add(cost_ns);
        }
    }

    /// Whether the thread should do without an event for now. A rest lasts until a whole burst is allowed again, since
    /// opening an event costs as much as dozens of switches.
    pub fn is_exceeded(&self, now: Time, is_resting: bool) -> bool {
        self.is_frequent && self.paid_off > now + if is_resting { 0 } else { BURST_NS }
    }

    pub fn remember(&mut self, stack: &UnnamedStack, cpu_ns: u64) {
        if self.is_frequent {
            self.stand_ins.truncate(MAX_STAND_INS - 1);
            self.stand_ins.push_front((stack.clone(), cpu_ns));
        }
    }

    /// One of the latest stacks, chosen in proportion to their CPU time.
    pub fn stand_in(&self) -> Option<UnnamedStack> {
        let mut rest = fastrand::u64(0..=self.stand_ins.iter().map(|(_, ns)| ns).sum());
        for (stack, ns) in &self.stand_ins {
            if rest <= *ns {
                return Some(stack.clone());
            }
            rest -= ns;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The switches that events see in ten seconds, with a look every 10 ms.
    fn seen(switches_per_look: impl Fn(u64) -> u64) -> u64 {
        let (mut limit, mut has_event, mut total, mut seen) = (SwitchLimit::default(), true, 0, 0);
        for look in 0..1000 {
            total += switches_per_look(look);
            seen += if has_event { switches_per_look(look) } else { 0 };
            limit.update(look * 10_000_000, total, has_event);
            has_event = !limit.is_exceeded(look * 10_000_000, !has_event);
        }
        seen
    }

    #[test]
    fn only_a_thread_that_switches_very_often_rests_and_only_while_it_does() {
        assert_eq!(seen(|_| 9), 9000);
        assert!((10_000..11_000).contains(&seen(|_| 300)));
        assert_eq!(seen(|look| if look == 1 { 100_000 } else { 1 }), 100_000 + 998);
    }
}
