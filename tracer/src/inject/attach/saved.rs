//! The state of a borrowed thread, and the two ways back to it: ours, and the kernel's if we are killed.

use nix::errno::Errno;

use super::layout::{Layout, Libc};
use crate::arch::{self, RED_ZONE_BYTES, Registers};
use crate::stop::Tracee;

const FRAME_ALIGNMENT: u64 = 64;

pub(super) struct Saved {
    pub registers: Registers,
    vector_state: Vec<u8>,
    signal_mask: u64,
    libc: Libc,
    /// It leads into a frame on the thread's own stack, where a signal would have put one, if there is room for that.
    parked_stack_pointer: u64,
}

impl Saved {
    /// Leaves the thread parked, with its signals blocked.
    pub fn take(tracee: &Tracee, layout: &Layout, libc: Libc) -> Result<Self, Errno> {
        let (registers, vector_state, signal_mask) =
            (tracee.registers()?, tracee.vector_state()?, tracee.signal_mask()?);
        let mut saved =
            Self { registers, vector_state, signal_mask, libc, parked_stack_pointer: registers.stack_pointer() };
        let bytes = RED_ZONE_BYTES + saved.frame(0).0.len() as u64;
        let address = registers.stack_pointer().saturating_sub(bytes) / FRAME_ALIGNMENT * FRAME_ALIGNMENT;
        if layout.stack_floor(&registers).is_some_and(|floor| floor <= address) {
            saved.parked_stack_pointer = saved.write_frame(tracee, address)?;
        }
        saved.park(tracee)?;
        tracee.swap_signal_mask(u64::MAX).map(|_| saved)
    }

    fn frame(&self, address: u64) -> (Vec<u8>, u64) {
        arch::signal_frame(self.registers, &self.vector_state, self.signal_mask, address, self.libc.sigreturn)
    }

    /// Returns a stack pointer from which a return leads into it.
    pub fn write_frame(&self, tracee: &Tracee, address: u64) -> Result<u64, Errno> {
        let (frame, offset) = self.frame(address);
        tracee.write(address, &frame).map(|()| address + offset)
    }

    /// Puts the thread where it can be made to make system calls: just after one that does nothing.
    pub fn park(&self, tracee: &Tracee) -> Result<(), Errno> {
        let mut registers = self.registers;
        registers.enter_function(self.libc.after_syscall, [0; 2], self.parked_stack_pointer);
        registers.replace_syscall(libc::SYS_getpid);
        registers.set_result(0);
        tracee.set_registers(&registers)
    }

    /// Only a thread that is on its way to take a signal restarts a call, so it is interrupted once more.
    pub fn restore(&mut self, tracee: &Tracee) -> Result<(), Errno> {
        nix::sys::ptrace::interrupt(tracee.tid())?;
        tracee.set_vector_state(&mut self.vector_state)?;
        tracee.swap_signal_mask(self.signal_mask)?;
        tracee.set_registers(&self.registers)
    }
}
