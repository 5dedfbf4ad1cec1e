//! What a thread is doing, from `/proc`, with no stop.

use forkline_formats::Time;
use forkline_formats::model::ThreadState;
use forkline_tracer::Pid;
use forkline_tracer::proc::{Schedstat, Status, ThreadFiles};

use super::cpu_share::{Counts, CpuShare};
use crate::sources::waits::thread::BlockedAt;

#[derive(Clone, Copy)]
pub enum Activity {
    Gone,
    /// It has not run since it was last seen blocked.
    Unchanged(ThreadState),
    In(ThreadState),
}

pub struct StateReader {
    pub files: ThreadFiles,
    /// `None` where the kernel keeps no such counts.
    schedstat: Option<Schedstat>,
    last: Option<ThreadState>,
    share: CpuShare,
    /// From when the sample before the last read is to count as queued, if it said on a CPU and was not so to its end.
    pub queued_from: Option<Time>,
    pub inner_tid: u32,
}

impl StateReader {
    pub fn new(tid: Pid) -> Self {
        let inner_tid = tid.as_raw() as u32;
        Self {
            files: ThreadFiles::new(tid),
            schedstat: None,
            last: None,
            share: CpuShare::default(),
            queued_from: None,
            inner_tid,
        }
    }

    /// The thread's CPU time as of the last read.
    pub fn cpu_ns(&self) -> Option<u64> {
        self.schedstat.map(|counts| counts.cpu.as_nanos() as u64)
    }

    /// How many times it had been given a CPU by the last read.
    pub fn switches(&self) -> u64 {
        self.schedstat.map_or(0, |counts| counts.timeslices)
    }

    pub fn is_running(&self) -> bool {
        self.last.is_some_and(ThreadState::is_running)
    }

    /// Whether the thread has had a CPU since the last read, or may have.
    pub fn has_run(&self) -> bool {
        self.schedstat.is_none() || self.files.schedstat() != self.schedstat
    }

    /// The same, where not knowing counts as no.
    pub fn has_surely_run(&self) -> bool {
        self.schedstat.is_some() && self.has_run()
    }

    pub fn read(&mut self, now: Time) -> Activity {
        self.queued_from = None;
        let schedstat = self.files.schedstat();
        let Some(status) = self.files.status().ok().filter(|status| !status.has_exited()) else {
            return Activity::Gone;
        };
        let has_run = std::mem::replace(&mut self.schedstat, schedstat) != schedstat || schedstat.is_none();
        self.inner_tid = status.inner_pid().map_or(self.inner_tid, |tid| tid.as_raw() as u32);
        let letter = status.state();
        if let Some(schedstat) = schedstat {
            self.queued_from = self.share.advance(now, counts(schedstat, &status), letter == Some('R'));
        }
        let state = match letter {
            Some('R') if schedstat.is_none() || self.share.is_working() => ThreadState::OnCpu,
            Some('R') => ThreadState::Queued,
            Some('D') => ThreadState::Uninterruptible,
            Some('T' | 't') => ThreadState::Stopped,
            _ => ThreadState::Sleeping,
        };
        let is_same = self.last.replace(state) == Some(state);
        if is_same && !has_run && !state.is_running() { Activity::Unchanged(state) } else { Activity::In(state) }
    }

    /// `None` if the thread is running again, or may not be examined.
    pub fn blocked_at(&self) -> Option<BlockedAt> {
        BlockedAt::read(self.files.dir())
    }
}

fn counts(Schedstat { cpu, queued, timeslices }: Schedstat, status: &Status) -> Counts {
    let [sleeps, preemptions] =
        ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|name| status.number(name).unwrap_or(0));
    Counts { cpu_ns: cpu.as_nanos() as u64, queued_ns: queued.as_nanos() as u64, timeslices, sleeps, preemptions }
}
