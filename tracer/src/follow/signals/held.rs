//! Holds a fatal signal back for a moment, so that a process that uses CUDA can flush what CUPTI has of it.
//!
//! A pool ends its workers with SIGTERM as soon as they have answered, so without this their last kernels would be lost
//! on every run. A handler in the target could do the same, but the target would see it.

use std::mem::offset_of;
use std::time::{Duration, Instant};

use forkline_payload::handoff::{Doorbell, Mailbox};
use nix::sys::ptrace;

use super::{Tracer, is_stop_signal};
use crate::proc::Dir;
use crate::stop::{Signal, Stopped, Tracee};
use crate::{Observer, Pid};

/// The flush never ends if the thread that took the signal holds one of CUPTI's locks.
const PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct HeldSignal {
    stop: Stopped<Signal>,
    doorbell: u64,
    ticket: u32,
    until: Instant,
}

fn read_doorbell(tracee: &Tracee, address: u64) -> Option<Doorbell<u32>> {
    let bytes = tracee.read(address, size_of::<Doorbell>()).ok()?;
    let word = |offset: usize| Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
    let (rung, answered) = (word(offset_of!(Doorbell, rung))?, word(offset_of!(Doorbell, answered))?);
    Some(Doorbell { rung, answered, tid: word(offset_of!(Doorbell, tid))? })
}

impl<O: Observer> Tracer<O> {
    /// Returns the stop if it is not to be held.
    pub(super) fn hold_for_last_flush(&mut self, stop: Stopped<Signal>) -> Option<Stopped<Signal>> {
        let Some((doorbell, ticket)) = self.ring_for_flush(&stop) else { return Some(stop) };
        self.processes.get_mut(&self.tasks[&stop.tid()].process)?.doomed_by = Some(stop.signal());
        self.held_signals.insert(stop.tid(), HeldSignal { stop, doorbell, ticket, until: Instant::now() + PATIENCE });
        None
    }

    fn ring_for_flush(&self, stop: &Stopped<Signal>) -> Option<(u64, u32)> {
        let (signal, process) = (stop.signal(), self.processes.get(&self.tasks[&stop.tid()].process)?);
        let mailbox = process.mailbox.filter(|_| signal != libc::SIGCHLD && !is_stop_signal(signal))?;
        let [address] = stop.read_words(mailbox + offset_of!(Mailbox, cuda_doorbell) as u64).ok()?;
        let Doorbell { rung, tid, .. } = read_doorbell(stop, Some(address).filter(|&address| address != 0)?)?;
        // A forked child has the doorbell, but not the thread.
        let is_flusher = |thread: &&Pid| **thread != stop.tid() && self.tasks[thread].inner_tid.as_raw() as u32 == tid;
        let flusher = *process.threads.iter().find(is_flusher)?;
        Dir::of(stop.tid()).status().ok().filter(|status| !status.catches(signal) && !status.ignores(signal))?;
        let ticket = rung.wrapping_add(1);
        stop.write(address + offset_of!(Doorbell, rung) as u64, &ticket.to_ne_bytes()).ok()?;
        // An interrupted wait on a futex looks at the word again.
        ptrace::interrupt(flusher).ok().map(|()| (address, ticket))
    }

    pub(super) fn deliver_held_signals(&mut self) {
        let is_due = |held: &HeldSignal| {
            let doorbell = read_doorbell(&held.stop, held.doorbell);
            Instant::now() >= held.until || doorbell.is_none_or(|it| Doorbell::covers(it.answered, held.ticket))
        };
        let due: Vec<_> = self.held_signals.extract_if(|_, held| is_due(held)).collect();
        due.into_iter().for_each(|(_, held)| self.resume(held.stop));
    }
}

/// Another thread's exec kills the one that held the signal, and the signal goes with it.
pub(super) fn repeat_if_swallowed(pid: Pid, signal: Option<i32>) {
    if let Some(signal) = signal {
        // SAFETY: it touches no memory, and the pid is that of a stopped tracee.
        unsafe { libc::kill(pid.as_raw(), signal) };
    }
}
