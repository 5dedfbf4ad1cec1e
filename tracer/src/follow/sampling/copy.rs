//! A copy of a stopped thread's registers and stack.

use std::time::Duration;

use nix::unistd::Pid;

use crate::arch::{Registers, UnwindRegisters};
use crate::proc::Schedstat;
use crate::proc::failure::OrLog;
use crate::ptrace::restart::sleeps::now;
use crate::ptrace::tracee::Tracee;

const MAX_STACK_BYTES: usize = 32 * 1024;

/// What a thread's stack can be unwound from, after the thread has gone on.
#[derive(Debug)]
pub struct StackCopy {
    /// The thread's process.
    pub pid: Pid,
    /// The thread's id.
    pub tid: Pid,
    /// When the copy was made, on `CLOCK_MONOTONIC`.
    pub monotonic: Duration,
    /// All the CPU time that the thread has had, where the kernel says.
    pub cpu_time: Option<Duration>,
    /// The program's own registers, or `None` for a 32-bit program.
    pub registers: Option<UnwindRegisters>,
    /// The memory from the stack pointer up, at most 32 KiB of it. Empty if that cannot be read.
    pub bytes: Vec<u8>,
}

impl StackCopy {
    pub(super) fn read(tracee: &Tracee, pid: Pid, registers: &Registers, totals: Option<Schedstat>) -> Self {
        let (tid, monotonic) = (tracee.tid(), now());
        let len = copied_len(registers.stack_pointer(), registers.thread_pointer());
        let bytes = tracee.read(registers.stack_pointer(), len).or_log(tid, "read its stack");
        let (cpu_time, registers) = (totals.map(|totals| totals.cpu), registers.for_unwinding());
        Self { pid, tid, monotonic, cpu_time, registers, bytes: bytes.unwrap_or_default() }
    }
}

/// A read faults pages in, so it should not run on into the next mapping. glibc and musl put a thread's own data just
/// above its stack, and no stack reaches past that. Above the main thread's there is a gap, at which the read ends.
fn copied_len(stack_pointer: u64, thread_pointer: u64) -> usize {
    let room = thread_pointer.checked_sub(stack_pointer).filter(|&room| room > 0);
    room.map_or(MAX_STACK_BYTES, |room| MAX_STACK_BYTES.min(room as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_ends_at_the_thread_pointer() {
        let lens = [0, 0x10_0800, 0x90_0000].map(|thread_pointer| copied_len(0x10_0000, thread_pointer));
        assert_eq!(lens, [MAX_STACK_BYTES, 0x800, MAX_STACK_BYTES]);
    }
}
