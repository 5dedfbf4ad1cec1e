//! Divides a process's life and costs among the programs that it ran.

use super::process::Process;
use super::program::{Image, UsedBefore};
use super::thread::{Thread, ThreadTimes};
use super::time::Time;

/// A fork that execs only sets up the new program, unless it has used this much CPU time or been blocked for this long.
const SET_UP_CPU_NS: u64 = 10_000_000;
const SET_UP_WALL_NS: u64 = 100_000_000;

/// One program's run in one process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run<'a> {
    pub name: &'a str,
    /// The last exec, if it took several to start the program, as with `#!/usr/bin/env`.
    pub image: &'a Image,
    pub start: Time,
    pub end: Time,
    /// Whether no exec ended it.
    pub is_last: bool,
    pub cpu_ns: Option<u64>,
    /// The first thread lives through execs, so these are its totals at the start and at the end.
    pub first_thread: (Option<ThreadTimes>, Option<ThreadTimes>),
}

impl<'a> Run<'a> {
    /// The runs of a process that ended at `end`, in order. They add up to its life and its CPU time.
    pub fn all_of(process: &'a Process, end: Time) -> Vec<Self> {
        let mut runs = Vec::<Self>::new();
        let zero = UsedBefore { cpu_ns: 0, thread: Some(ThreadTimes::default()) };
        let (mut start, mut before) = (process.birth.time, zero);
        // Among execs whose costs are not known apart, the program that ran longest.
        let mut longest: Option<(u64, &Image)> = None;
        for (index, image) in process.images.iter().enumerate() {
            let next = process.images.get(index + 1);
            let until = next.map_or(end, |next| next.time).clamp(start, end.max(start));
            if next.is_none_or(|next| next.name() != image.name()) {
                let wall_ns = until.saturating_sub(image.time);
                longest = longest.filter(|&(ns, _)| ns > wall_ns.max(SET_UP_WALL_NS)).or(Some((wall_ns, image)));
            }
            let (cpu_ns, thread) = match next.map(|next| (next, next.used_before)) {
                None => (process.snapshot.cpu_ns, process.threads.first().and_then(|thread| thread.times)),
                Some((next, Some(used))) if next.name() != image.name() && !is_set_up(image, next, used) => {
                    (Some(used.cpu_ns), used.thread)
                }
                Some((_, used)) => {
                    longest = longest.filter(|_| used.is_none());
                    continue;
                }
            };
            let image = longest.take().map_or(image, |(_, image)| image);
            runs.push(Self {
                name: if process.images.len() == 1 { process.name() } else { image.name() },
                image,
                start,
                end: until,
                is_last: next.is_none(),
                cpu_ns: cpu_ns.map(|total| total.saturating_sub(before.cpu_ns)),
                first_thread: (before.thread, thread),
            });
            (start, before) = (until, UsedBefore { cpu_ns: cpu_ns.unwrap_or(0), thread });
        }
        runs
    }

    /// For how long its threads waited for a CPU, as far as that is known.
    pub fn queued_ns(&self, process: &Process) -> u64 {
        let first = self.first_thread.0.zip(self.first_thread.1).map(|(before, after)| after.since(before));
        let is_own = |thread: &&Thread| thread.start >= self.start && (self.is_last || thread.start < self.end);
        let others = process.threads.iter().skip(1).filter(is_own).filter_map(|thread| thread.times);
        others.chain(first).map(|times| times.queued_ns).fold(0, u64::saturating_add)
    }

    pub fn wall_ns(&self) -> u64 {
        self.end - self.start
    }
}

fn is_set_up(image: &Image, next: &Image, used: UsedBefore) -> bool {
    let running_ns = used.cpu_ns.saturating_add(used.thread.map_or(0, |times| times.queued_ns));
    let blocked_ns = next.time.saturating_sub(image.time).saturating_sub(running_ns);
    image.inherited && used.cpu_ns < SET_UP_CPU_NS && blocked_ns < SET_UP_WALL_NS
}
