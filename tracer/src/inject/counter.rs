//! Keeps the payload from crashing a program that has turned off the CPU's counter by a raw system call.

use nix::errno::Errno;

use crate::arch::{READ_COUNTER_CODE, cpu_ticks};
use crate::ptrace::tracee::Tracee;

/// For a SIGSEGV. If the payload raised it by reading the counter, emulates that instruction and returns true.
pub fn emulate_read(tracee: &Tracee, mailbox: u64) -> Result<bool, Errno> {
    let (mut registers, [start, end]) = (tracee.registers()?, tracee.read_mailbox(mailbox)?.code);
    let address = registers.instruction_pointer();
    if !(start..end).contains(&address) || tracee.read(address, READ_COUNTER_CODE.len())? != READ_COUNTER_CODE {
        return Ok(false);
    }
    registers.finish_counter_read(cpu_ticks());
    tracee.set_registers(&registers)?;
    Ok(true)
}
