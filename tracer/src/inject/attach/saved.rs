//! The state of the thread that makes the calls, and two ways back to it: ours, and the kernel's if we are killed.

use nix::errno::Errno;

use super::layout::{Layout, Libc};
use crate::arch::{HIDES_REGISTER_AT_SYSCALL_STOP, RED_ZONE_BYTES, Registers, SIGNAL_FRAME_ALIGNMENT};
use crate::ptrace::remote_syscalls::RemoteSyscalls;
use crate::ptrace::stop::SyscallStop;
use crate::ptrace::tracee::Tracee;

pub(super) struct SavedThread {
    pub registers: Registers,
    vector_state: Vec<u8>,
    signal_mask: u64,
    libc: Libc,
    /// Leads into a frame on the thread's own stack, where a signal would have put one, if there is room for that.
    parked_stack_pointer: u64,
}

impl SavedThread {
    /// Leaves the thread parked, with its signals blocked.
    pub fn take(tracee: &Tracee, layout: &Layout, libc: Libc) -> Result<Self, Errno> {
        let (registers, vector_state, signal_mask) =
            (tracee.registers()?, tracee.vector_state()?, tracee.signal_mask()?);
        let mut saved =
            Self { registers, vector_state, signal_mask, libc, parked_stack_pointer: registers.stack_pointer() };
        let bytes = RED_ZONE_BYTES + saved.frame(0).0.len() as u64;
        let address = registers.stack_pointer().saturating_sub(bytes) / SIGNAL_FRAME_ALIGNMENT * SIGNAL_FRAME_ALIGNMENT;
        if layout.stack_floor(&registers).is_some_and(|floor| floor <= address) {
            saved.parked_stack_pointer = saved.write_frame(tracee, address)?;
        }
        saved.park(tracee)?;
        tracee.swap_signal_mask(u64::MAX)?;
        Ok(saved)
    }

    fn frame(&self, address: u64) -> (Vec<u8>, u64) {
        self.libc.gadgets.signal_frame(self.registers, &self.vector_state, self.signal_mask, address)
    }

    /// Writes a signal frame with the saved state. Returns a stack pointer from which a return leads into that frame.
    pub fn write_frame(&self, tracee: &Tracee, address: u64) -> Result<u64, Errno> {
        let (frame, offset) = self.frame(address);
        tracee.write(address, &frame).map(|()| address + offset)
    }

    /// Puts the thread where it can be made to make system calls: just after one that does nothing.
    pub fn park(&self, tracee: &Tracee) -> Result<(), Errno> {
        tracee.set_registers(&self.libc.gadgets.park(self.registers, self.parked_stack_pointer))
    }

    /// The kernel restarts a call only on the way to signal delivery, so the thread is interrupted once more.
    pub fn restore(&mut self, tracee: &Tracee) -> Result<(), Errno> {
        if HIDES_REGISTER_AT_SYSCALL_STOP {
            // The thread's parked registers include its own value of the hidden one.
            RemoteSyscalls::begin(tracee, SyscallStop::Exit)?.go_to_trap()?;
            self.park(tracee)?;
            // The kernel restarts a call with the first argument of the latest one.
            RemoteSyscalls::begin(tracee, SyscallStop::Exit)?.call(libc::SYS_getpid, &[self.registers.argument(0)])?;
        }
        nix::sys::ptrace::interrupt(tracee.tid())?;
        tracee.set_vector_state(&mut self.vector_state)?;
        tracee.swap_signal_mask(self.signal_mask)?;
        tracee.set_registers(&self.registers.after_call_with_same_argument())
    }
}
