//! Asks the payload's CUDA thread to flush CUPTI's buffers.

use std::mem::offset_of;

use forkline_payload::abi::{Doorbell, Mailbox};
use nix::unistd::Pid;

use crate::proc::failure::OrLog;
use crate::ptrace::tracee::Tracee;

/// One flush of a process that has started CUDA.
pub struct Flush {
    doorbell: u64,
    /// The count of requests once this one has been made.
    ticket: u32,
    /// The thread that flushes, by its id in its own PID namespace.
    pub inner_tid: Pid,
}

impl Flush {
    /// Only reads the tracee. `None` if its program has not started CUDA.
    pub fn prepare(tracee: &Tracee, mailbox: u64) -> Option<Self> {
        let pointer = mailbox + offset_of!(Mailbox, cuda_doorbell) as u64;
        let [doorbell @ (1..)] = tracee.read_words(pointer).or_log(tracee.tid(), "read its mailbox")? else {
            return None;
        };
        let Doorbell { rung, tid, .. } = read_doorbell(tracee, doorbell)?;
        Some(Self { doorbell, ticket: rung.wrapping_add(1), inner_tid: Pid::from_raw(tid as i32) })
    }

    /// Returns whether the request was written. The caller must then wake the thread that flushes.
    pub fn request(&self, tracee: &Tracee) -> bool {
        let counter = self.doorbell + offset_of!(Doorbell, rung) as u64;
        tracee.write(counter, &self.ticket.to_ne_bytes()).or_log(tracee.tid(), "ask for a CUDA flush").is_some()
    }

    /// Also true if the tracee can no longer be read.
    pub fn is_done(&self, tracee: &Tracee) -> bool {
        read_doorbell(tracee, self.doorbell).is_none_or(|doorbell| Doorbell::covers(doorbell.answered, self.ticket))
    }
}

fn read_doorbell(tracee: &Tracee, address: u64) -> Option<Doorbell<u32>> {
    let bytes = tracee.read(address, size_of::<Doorbell>()).or_log(tracee.tid(), "read its CUDA flush state")?;
    let word = |offset: usize| Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
    let (rung, answered) = (word(offset_of!(Doorbell, rung))?, word(offset_of!(Doorbell, answered))?);
    Some(Doorbell { rung, answered, tid: word(offset_of!(Doorbell, tid))? })
}
