//! The signal by which `forkline release` asks a supervisor to detach from a process. It is queued with the pid.

use forkline_tracer::{Pid, ReleaseReason, ThreadRef, TracerHandle};

pub fn signal() -> i32 {
    libc::SIGRTMAX() - 3
}

/// If the signal is such a request, or one for a [dump](super::dump), passes it on and returns true.
pub fn handle(received: i32, value: Option<u64>, tracer: &TracerHandle) -> bool {
    let Some(value) = value.filter(|_| received == signal()) else { return false };
    if !super::dump::handle(value) {
        tracer.release(ThreadRef::Tid(Pid::from_raw(value as i32)), ReleaseReason::Requested);
    }
    true
}
