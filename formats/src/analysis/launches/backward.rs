//! PyTorch launches a backward pass from threads of its own, while the thread that asked for it waits.

use rustc_hash::FxHashMap;

use crate::model::{Process, Thread};

/// Counts each thread's launches, to find the thread that the backward pass is for.
#[derive(Default)]
pub(crate) struct Launchers(FxHashMap<u32, u64>);

#[derive(Default)]
pub(crate) struct BackwardPass {
    /// Of the other threads, the one that launched most.
    pub caller: Option<u32>,
    pub threads: Vec<u32>,
}

impl Launchers {
    pub fn count(&mut self, tid: u32) {
        *self.0.entry(tid).or_default() += 1;
    }

    pub fn backward_pass(&self, process: &Process) -> BackwardPass {
        let threads =
            Vec::from_iter(process.threads.iter().filter(|it| runs_backward_pass(process, it)).map(|it| it.tid));
        let others = self.0.iter().filter(|(tid, _)| !threads.contains(tid));
        BackwardPass { caller: others.max_by_key(|&(tid, count)| (count, tid)).map(|(&tid, _)| tid), threads }
    }
}

pub(crate) fn runs_backward_pass(process: &Process, thread: &Thread) -> bool {
    process.cuda.is_some() && process.thread_name(thread).starts_with("pt_autograd")
}

impl BackwardPass {
    /// The thread on whose behalf `tid` launches.
    pub fn owner_of(&self, tid: u32) -> u32 {
        self.caller.filter(|_| self.threads.contains(&tid)).unwrap_or(tid)
    }
}
