//! A process's threads, and which of them are worth a look.

use std::collections::hash_map::Entry;

use forkline_formats::Time;
use forkline_formats::model::Measure;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use rustc_hash::{FxHashMap, FxHashSet};

use super::messages::{Note, Part};
use super::native_program::NOT_SAMPLED;
use super::thread::{Context, SampledThread};

/// Stands for the threads that ended before they were seen, whose CPU time the process still counts.
const NO_THREAD: Pid = Pid::from_raw(0);

pub struct Threads {
    pid: Pid,
    by_tid: FxHashMap<Pid, SampledThread>,
    /// Those that are looked at in every round.
    active: Vec<Pid>,
    /// The CPU time that the main thread had used before it came into the recording, or `None` for whatever any thread
    /// has used by the first look.
    cpu_before: Option<u64>,
    /// The process's CPU time that is accounted for and belongs to none of these threads. `None` before the first look.
    other_cpu_ns: Option<u64>,
}

impl Threads {
    pub fn new(pid: Pid, cpu_before: Option<u64>) -> Self {
        Self { pid, by_tid: FxHashMap::default(), active: Vec::new(), cpu_before, other_cpu_ns: None }
    }

    pub fn get_mut(&mut self, tid: Pid) -> Option<&mut SampledThread> {
        self.by_tid.get_mut(&tid)
    }

    pub fn active(&self) -> impl Iterator<Item = (Pid, &SampledThread)> {
        self.active.iter().filter_map(|tid| Some((*tid, self.by_tid.get(tid)?)))
    }

    /// Looks at the active threads, and at the others if they have used some of `cpu_ns` or `all` are wanted. That is
    /// the process's CPU time, read before this call. So it is ahead of its threads' only if some other thread has run.
    pub fn look(&mut self, cpu_ns: u64, all: bool, context: &mut Context) {
        if all {
            for thread in self.by_tid.values_mut() {
                thread.wall.is_stale = true;
            }
        }
        let looked_at = std::mem::take(&mut self.active);
        for &tid in &looked_at {
            self.look_at(tid, context);
        }
        if all || self.other_cpu_ns.is_none() || self.unexplained(cpu_ns) > 0 {
            self.look_at_others(&FxHashSet::from_iter(looked_at), context);
            self.account_for_rest(cpu_ns, context);
        }
        self.name(context);
    }

    fn look_at(&mut self, tid: Pid, context: &mut Context) {
        let Some(thread) = self.by_tid.get_mut(&tid) else { return };
        let (now, cpu_ns_before) = (context.tools.clock.now(), thread.state.cpu_ns());
        let is_alive = thread.look(context);
        if is_alive && thread.state.cpu_ns() < cpu_ns_before {
            // Another thread has made an exec and taken this one's id, so the sums no longer add up.
            (self.cpu_before, self.other_cpu_ns) = (None, None);
        }
        if !is_alive {
            thread.end(now, context);
            self.other_cpu_ns = self.other_cpu_ns.map(|ns| ns + thread.cpu_ns_so_far());
            self.by_tid.remove(&tid);
        } else if thread.is_active(now) {
            self.active.push(tid);
        }
    }

    /// Finds new threads, and looks at the idle ones that have run.
    fn look_at_others(&mut self, looked_at: &FxHashSet<Pid>, context: &mut Context) {
        let has_news = |thread: &SampledThread| thread.wall.is_stale || thread.state.has_run();
        let others = self.by_tid.iter().filter(|(tid, thread)| !looked_at.contains(tid) && has_news(thread));
        let mut due = Vec::from_iter(others.map(|(&tid, _)| tid));
        for tid in Dir::of(self.pid).threads() {
            // A thread that is found after the first look was born in the recording.
            let at_first = self.cpu_before.map(|ns| if tid == self.pid { ns } else { 0 });
            let cpu_before = if self.other_cpu_ns.is_none() { at_first } else { Some(0) };
            if let Entry::Vacant(entry) = self.by_tid.entry(tid) {
                due.push(tid);
                context.python.note_new_thread(context.tools.clock.now());
                entry.insert(SampledThread::new(tid, cpu_before));
            }
        }
        for tid in due {
            self.look_at(tid, context);
        }
    }

    fn unexplained(&self, cpu_ns: u64) -> u64 {
        let known: u64 = self.by_tid.values().filter_map(|thread| thread.state.cpu_ns()).sum();
        cpu_ns.saturating_sub(known + self.other_cpu_ns.unwrap_or(0))
    }

    fn account_for_rest(&mut self, cpu_ns: u64, context: &mut Context) {
        let rest = self.unexplained(cpu_ns);
        let is_in_recording = self.other_cpu_ns.is_some() || self.cpu_before == Some(0);
        self.other_cpu_ns = Some(self.other_cpu_ns.unwrap_or(0) + rest);
        // Where the kernel counts no thread's time, all of it is left over, and samples stand for it already.
        let are_counted = self.by_tid.values().all(|thread| thread.state.cpu_ns().is_some());
        if rest > 0 && is_in_recording && are_counted && context.tools.native.is_some() {
            let (now, stack) = (context.tools.clock.now(), vec![Part::Named(NOT_SAMPLED.clone())]);
            context.out.sample(NO_THREAD, now, Measure::Cpu(rest), stack);
        }
    }

    fn name(&self, context: &mut Context) {
        let mut names = FxHashMap::from_iter(context.python.names_if_due(context.tools.clock.now(), context.out));
        if names.is_empty() {
            return;
        }
        for (tid, thread) in &self.by_tid {
            if let Some(name) = names.remove(&thread.state.inner_tid) {
                context.out.note(Note::ThreadName { tid: tid.as_raw() as u32, name });
            }
        }
    }

    /// Ends every thread's samples at `time`. Returns the `cpu_before` of a program that follows at once.
    pub fn end(&mut self, time: Time, context: &mut Context) -> Option<u64> {
        let mut ended = std::mem::replace(self, Self::new(self.pid, None));
        for thread in ended.by_tid.values_mut() {
            thread.end(time, context);
        }
        match (ended.other_cpu_ns, ended.by_tid.get(&self.pid)) {
            (None, _) => ended.cpu_before,
            // With several threads, any might have made the exec.
            (_, leader) => leader.filter(|_| ended.by_tid.len() == 1).map(SampledThread::cpu_ns_so_far),
        }
    }
}
