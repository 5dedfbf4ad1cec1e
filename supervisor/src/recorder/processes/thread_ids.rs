//! Thread ids in a PID namespace other than ours.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

const REMEMBERED_THREADS: usize = 1024;

/// Translates the *inner* ids, by which a process knows its threads, into ours. It is empty if they are the same.
#[derive(Default)]
pub struct ThreadIds {
    by_inner: FxHashMap<u32, u32>,
    /// Inner id and ours. A thread's CUDA calls arrive after its end.
    recently_ended: VecDeque<(u32, u32)>,
}

impl ThreadIds {
    /// Starts again with only the main thread, as after a fork or an exec.
    pub(super) fn reset(&mut self, pid: u32, inner_pid: Option<u32>) {
        self.by_inner = inner_pid.map(|inner| (inner, pid)).into_iter().collect();
    }

    pub(super) fn add(&mut self, tid: u32, inner: u32) {
        if !self.by_inner.is_empty() {
            self.by_inner.insert(inner, tid);
        }
    }

    pub(super) fn remove(&mut self, tid: u32) {
        for pair in self.by_inner.extract_if(|_, ours| *ours == tid) {
            self.recently_ended.push_front(pair);
        }
        self.recently_ended.truncate(REMEMBERED_THREADS);
    }

    /// False until the tracer has reported the thread.
    pub fn is_known(&self, inner: u32) -> bool {
        self.by_inner.is_empty() || self.by_inner.contains_key(&inner)
    }

    /// An unknown id stays as it is.
    pub fn translate(&self, inner: u32) -> u32 {
        let ended = || self.recently_ended.iter().find(|(ended, _)| *ended == inner).map(|(_, ours)| ours);
        self.by_inner.get(&inner).or_else(ended).copied().unwrap_or(inner)
    }
}
