//! Holds a fatal signal back for a moment, so that a process that uses CUDA can flush CUPTI's buffers.
//!
//! A pool ends its workers with SIGTERM as soon as they have answered, so without this their last kernels would be lost
//! on every run. A handler in the target could do the same, but the target would see it.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::follow::tracees::{Process, Tracees};
use crate::inject::cuda_flush::Flush;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::stop::{Signal, Stopped, is_stop_signal};
use crate::ptrace::tracee::interrupt;

/// The flush never ends if the thread that took the signal holds one of CUPTI's locks.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

struct HeldSignal {
    stop: Stopped<Signal>,
    flush: Flush,
    deadline: Instant,
}

/// By the thread that is about to take the signal.
#[derive(Default)]
pub struct HeldSignals(FxHashMap<Pid, HeldSignal>);

impl HeldSignals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the stop and starts a flush, or returns the stop if the signal need not be held.
    pub fn hold_if_fatal(&mut self, stop: Stopped<Signal>, tracees: &mut Tracees) -> Option<Stopped<Signal>> {
        let Some(flush) = start_flush(&stop, tracees) else { return Some(stop) };
        let pid = tracees[stop.tid()].process;
        tracees.process_mut(pid)?.held_fatal_signal = Some(stop.signal());
        self.0.insert(stop.tid(), HeldSignal { stop, flush, deadline: Instant::now() + FLUSH_TIMEOUT });
        None
    }

    /// A held thread that has another status has been killed, and its signal-delivery-stop is over.
    pub fn forget(&mut self, tid: Pid) {
        self.0.remove(&tid);
    }

    /// The stops whose flushes have finished or timed out.
    pub fn take_due(&mut self) -> Vec<Stopped<Signal>> {
        let due = self.0.extract_if(|_, held| held.flush.is_done(&held.stop) || Instant::now() >= held.deadline);
        due.map(|(_, held)| held.stop).collect()
    }
}

/// `None` if the signal will not kill the process, or the process has nothing to flush.
fn start_flush(stop: &Stopped<Signal>, tracees: &Tracees) -> Option<Flush> {
    let (tid, signal) = (stop.tid(), stop.signal());
    if signal == libc::SIGCHLD || is_stop_signal(signal) {
        return None;
    }
    let process = tracees.process(tracees[tid].process)?;
    let flush = Flush::prepare(stop, process.mailbox?)?;
    // A forked child has a copy of the flush state, but not the thread.
    let is_flusher = |&other: &Pid| other != tid && tracees[other].inner_tid == flush.inner_tid;
    let flusher = process.threads().iter().copied().find(is_flusher)?;
    let status = Dir::of(tid).status().or_log(tid, "read its status")?;
    if status.catches(signal) || status.ignores(signal) {
        return None;
    }
    // The thread waits on a futex, and an interrupt makes it read the word again.
    if flush.request(stop) && interrupt(flusher) { Some(flush) } else { None }
}

/// Another thread's exec kills the thread whose signal was held, and the signal is lost with it. So it is sent again.
pub fn resend_after_exec(pid: Pid, process: &mut Process) {
    if let Some(signal) = process.held_fatal_signal.take() {
        // SAFETY: `kill` touches no memory. nix's wrapper cannot send real-time signals.
        Errno::result(unsafe { libc::kill(pid.as_raw(), signal) }).or_log(pid, "send it a held signal again");
    }
}
