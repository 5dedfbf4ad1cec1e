//! What the critical path says of the wall time: how much of it was spent queued, and which waits held the job up.

use std::io;

use rustc_hash::FxHashMap;

use super::intervals::{Intervals, ReversedIntervals};
use crate::analysis::diff::item::Amount;
use crate::analysis::path::{self, Activity};
use crate::analysis::waits::{Ending, ThreadId, Threads, WaitLog};
use crate::file::Recording;
use crate::model::{MAX_TIME, ProcessId, Time};

/// On a busy machine, work is shared out differently in each run. This share of the time queued stands for that.
const QUEUED_SLACK: f64 = 0.2;
/// The time of file I/O depends on what is cached.
pub(super) const DISK_SLACK: f64 = 0.5;

#[derive(Default)]
pub(super) struct CriticalPath {
    pub wall: Amount,
    /// When the path was in a wait that leads to no other thread.
    blocked: FxHashMap<(ProcessId, u32), ReversedIntervals>,
}

#[derive(Default)]
struct OnPath {
    running: f64,
    waking: f64,
}

impl CriticalPath {
    pub fn follow(recording: &Recording) -> io::Result<Self> {
        let (parts, mut result) = (Threads::of_each_part(recording), Self::default());
        let commands = path::commands(&parts, &(0..=MAX_TIME));
        for commands in commands.chunk_by(|a, b| a.part == b.part) {
            let threads = &parts[commands[0].part];
            let resolution = Intervals::resolution(recording.end(), threads.len() / 16);
            let (mut log, mut on_path) = (WaitLog::open(threads, 0..=MAX_TIME)?, FxHashMap::<_, OnPath>::default());
            for command in commands {
                result.wall += Amount { count: 1, time: command.wall_ns() as f64, ..Amount::default() };
                path::follow(&mut log, command, |step| {
                    let (ns, life) = ((step.during.end - step.during.start) as f64, threads.life(step.thread));
                    match step.activity {
                        Activity::Running => on_path.entry(step.thread).or_default().running += ns,
                        Activity::Waking => on_path.entry(step.thread).or_default().waking += ns,
                        Activity::Waiting(_, ending) => {
                            let blocked = result.blocked.entry((life.process.id, life.thread.tid)).or_default();
                            blocked.add(step.during.start, step.during.end, resolution);
                            result.wall.slack += if ending == Ending::File { DISK_SLACK * ns } else { 0.0 };
                        }
                    }
                })?;
            }
            for (thread, times) in on_path {
                result.divide(threads, thread, &times);
            }
        }
        Ok(result)
    }

    /// Divides a thread's running time on the path as the scheduler's counts divide all of its running time.
    fn divide(&mut self, threads: &Threads, thread: ThreadId, &OnPath { running, waking }: &OnPath) {
        let (cpu, queued) = match threads.life(thread).thread.times {
            Some(times) => (times.cpu_ns as f64, (times.queued_ns as f64 - waking).max(0.0)),
            None => (running, 0.0),
        };
        let share = (running / (cpu + queued).max(1.0)).min(1.0);
        let queued = queued * share + waking;
        self.wall +=
            Amount { time: -queued, queued, cpu: cpu * share, slack: QUEUED_SLACK * queued, ..Amount::default() };
    }

    /// For how much of the time from `start` to `end` the job was held up by a wait of this thread's own.
    pub fn blocked_ns(&self, process: ProcessId, tid: u32, start: Time, end: Time) -> f64 {
        self.blocked.get(&(process, tid)).map_or(0.0, |blocked| blocked.within(start, end))
    }
}
