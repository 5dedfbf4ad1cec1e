//! What asyncio's event loops were held up by, and what their tasks awaited.
//!
//! A server's critical path is its wait for the next request, so these stand beside the causes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::{AddAssign, RangeInclusive};

use itertools::Itertools;

use super::answer::{LoopCause, LoopCauseKind};
use super::parties::{Place, name};
use crate::analysis::code;
use crate::analysis::event_loops::{Await, EventLoops, Hold, callback_frames};
use crate::analysis::waits::Threads;
use crate::model::{Frame, Process, Time, text};

const MAX_OF_EACH: usize = 3;
const MIN_NS: u64 = 100_000_000;
/// An await is worth naming if it has this fraction of the wall time.
const MIN_AWAIT_SHARE: u64 = 50;

/// The total of one of the user's functions or lines, with the place that has most of it.
struct Total<T> {
    amount: T,
    heaviest: (u64, Place),
}

struct Totals<T>(BTreeMap<String, Total<T>>);

impl<T: AddAssign + Copy> Totals<T> {
    fn add(&mut self, key: String, amount: T, weight: u64, place: Place) {
        let Some(total) = self.0.get_mut(&key) else {
            self.0.insert(key, Total { amount, heaviest: (weight, place) });
            return;
        };
        total.amount += amount;
        if weight > total.heaviest.0 {
            total.heaviest = (weight, place);
        }
    }

    fn largest(self, min_ns: u64, ns: impl Fn(&T) -> u64) -> impl Iterator<Item = (T, Place)> {
        let large = self.0.into_values().filter(|total| ns(&total.amount) >= min_ns);
        let sorted = large.sorted_by_key(|total| Reverse(ns(&total.amount)));
        sorted.take(MAX_OF_EACH).map(|total| (total.amount, total.heaviest.1))
    }
}

/// For the command's process and all under it.
pub(super) fn causes(threads: &Threads, command: &Process, window: RangeInclusive<Time>) -> io::Result<Vec<LoopCause>> {
    let (recording, wall_ns) = (threads.recording, window.end() - window.start());
    // A server that imports its application from within the loop has no request waiting yet.
    let (mut stalls, mut imports) = (Totals(BTreeMap::new()), Totals(BTreeMap::new()));
    let mut awaited = Totals(BTreeMap::new());
    let is_under = |process: &Process| recording.tree().lineage(process.id).any(|it| it.id == command.id);
    for &process in threads.processes.iter().filter(|it| it.has_python_samples && is_under(it)) {
        let EventLoops { stacks, holds, awaits } = EventLoops::read(recording, process, &window)?;
        let place = |tid, time, frames: Vec<&Frame>| {
            let thread = threads.find_in(process, tid, time).or(threads.main_thread(process))?;
            Some(Place { thread, frames: frames.into_iter().cloned().collect() })
        };
        for ((tid, stack), hold) in holds.into_iter().filter(|(_, hold)| hold.stalled_ns > 0).sorted_by_key(|it| it.0) {
            let Some(place) = callback_frames(&stacks, stack).and_then(|it| place(tid, hold.worst.1, it)) else {
                continue;
            };
            let function = place.own_frames().last().map(|frame| frame.name()).unwrap_or_default();
            let is_import = place.frames.iter().any(code::is_import_machinery);
            (if is_import { &mut imports } else { &mut stalls }).add(function, hold, hold.stalled_ns, place);
        }
        for (stack, amount) in awaits.into_iter().sorted_by_key(|it| it.0) {
            let Some(place) = place(process.pid(), amount.longest.1, code::frames(&stacks, stack)) else { continue };
            if let Some(line) = place.own_frames().last().filter(|it| code::is_users(it)).map(|it| it.name_with_line())
            {
                awaited.add(line, amount, amount.ns, place);
            }
        }
    }
    let stalled_ns = |hold: &Hold| if hold.stalls > 0 { hold.stalled_ns } else { 0 };
    let stalls = stalls.largest(MIN_NS, stalled_ns).chain(imports.largest(MIN_NS, stalled_ns)).take(MAX_OF_EACH);
    let awaited = awaited.largest(MIN_NS.max(wall_ns / MIN_AWAIT_SHARE), |amount: &Await| amount.ns);
    let stalls = stalls.map(|(hold, place)| stall(threads, hold, &place, wall_ns));
    Ok(stalls.chain(awaited.map(|(amount, place)| awaiting(threads, amount, &place))).collect())
}

/// `in sleep (asyncio/tasks.py:9), called by handler (app.py:3)`
fn context(place: &Place) -> Option<String> {
    let callee = place.callee().map(|frame| format!("in {}", name(frame)));
    Some(callee.into_iter().chain(place.callers(2)).join(", ")).filter(|line| !line.is_empty())
}

fn stall(threads: &Threads, hold: Hold, place: &Place, wall_ns: u64) -> LoopCause {
    let Hold { stalled_ns, stalls, worst: (worst_ns, worst_at), .. } = hold;
    let (worst, when) = (text::duration(worst_ns), text::instant(worst_at, wall_ns));
    let summary = match stalls {
        1 => format!("one stall of {worst}, at {when}"),
        _ => format!("{}, the worst {worst} at {when}", text::counted(stalls, "stall")),
    };
    LoopCause {
        kind: LoopCauseKind::Stall,
        time_ns: stalled_ns,
        count: stalls,
        longest_ns: worst_ns,
        culprit: place.party(threads, None),
        headline: place.sentence(threads, "blocked the event loop"),
        detail: [summary].into_iter().chain(context(place)).join("; "),
    }
}

fn awaiting(threads: &Threads, Await { ns, count, longest }: Await, place: &Place) -> LoopCause {
    let times =
        (count > 1).then(|| format!("seen {} times, the longest {}", text::grouped(count), text::duration(longest.0)));
    LoopCause {
        kind: LoopCauseKind::Await,
        time_ns: ns,
        count,
        longest_ns: longest.0,
        culprit: place.party(threads, None),
        headline: place.sentence(threads, "awaited"),
        detail: times.into_iter().chain(context(place)).join("; "),
    }
}
