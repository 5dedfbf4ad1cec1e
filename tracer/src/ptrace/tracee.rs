//! The ptrace requests, other than those for memory.

use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::arch::{Registers, VECTOR_STATE_BYTES, VECTOR_STATE_SETS};
use crate::proc::failure::OrLog;

/// No `PTRACE_O_EXITKILL`: the job must outlive a dead supervisor.
const OPTIONS: Options = Options::PTRACE_O_TRACEFORK
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT)
    .union(Options::PTRACE_O_TRACESYSGOOD);

/// Starts tracing a thread, without stopping it.
pub fn seize(tid: Pid) -> Result<(), Errno> {
    ptrace::seize(tid, OPTIONS)
}

/// Asks a tracee to stop. Returns false if it is dying.
pub fn interrupt(tid: Pid) -> bool {
    ptrace::interrupt(tid).or_log(tid, "interrupt it").is_some()
}

/// A thread in a ptrace stop. Any request fails with ESRCH if it has been killed, and its death is reported as usual.
pub struct Tracee(pub(super) Pid);

impl Tracee {
    pub fn tid(&self) -> Pid {
        self.0
    }

    pub fn registers(&self) -> Result<Registers, Errno> {
        Registers::read(self.0)
    }

    pub fn set_registers(&self, registers: &Registers) -> Result<(), Errno> {
        registers.write(self.0)
    }

    /// Whether the thread has been killed since it stopped.
    pub fn is_dead(&self) -> bool {
        self.registers().is_err()
    }

    pub fn vector_state(&self) -> Result<Vec<u8>, Errno> {
        let mut state = vec![0; VECTOR_STATE_BYTES];
        let len = self.transfer_vector_state(libc::PTRACE_GETREGSET as c_uint, &mut state)?;
        state.truncate(len);
        Ok(state)
    }

    pub fn set_vector_state(&self, state: &mut [u8]) -> Result<(), Errno> {
        self.transfer_vector_state(libc::PTRACE_SETREGSET as c_uint, state).map(drop)
    }

    /// Uses the first register set that this CPU has, and returns its length.
    fn transfer_vector_state(&self, request: c_uint, state: &mut [u8]) -> Result<usize, Errno> {
        let mut buffer = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        for &set in VECTOR_STATE_SETS {
            // SAFETY: the kernel stays within the buffer, and shortens its length to what it used.
            if unsafe { libc::ptrace(request as _, self.0, set, &raw mut buffer) } == 0 {
                return Ok(buffer.iov_len);
            }
        }
        Err(Errno::last())
    }

    /// Returns the previous mask.
    pub fn swap_signal_mask(&self, mask: u64) -> Result<u64, Errno> {
        let old = self.signal_mask()?;
        // SAFETY: the kernel reads 8 bytes, which is the size of `mask`.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, self.0, 8usize, &raw const mask) }).map(|_| old)
    }

    pub fn signal_mask(&self) -> Result<u64, Errno> {
        let mut mask = 0u64;
        // SAFETY: the kernel writes 8 bytes, which is the size of `mask`.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, 8usize, &raw mut mask) }).map(|_| mask)
    }

    /// Whether the thread has turned on syscall user dispatch. Kernels before 6.4 do not say.
    pub fn dispatches_syscalls(&self) -> bool {
        const GET_SYSCALL_USER_DISPATCH_CONFIG: c_uint = 0x4211;
        let mut config = [0u64; 4];
        // SAFETY: the kernel writes at most the size of `config`. The mode comes first, and stays 0 if the call fails.
        unsafe { libc::ptrace(GET_SYSCALL_USER_DISPATCH_CONFIG as _, self.0, size_of_val(&config), &raw mut config) };
        config[0] != 0
    }

    /// Makes a request that ends the stop and takes a signal. nix has neither `PTRACE_LISTEN` nor real-time signals.
    pub(super) fn end_stop(&self, request: c_uint, signal: c_int) -> Result<(), Errno> {
        // SAFETY: these requests touch no memory of ours.
        Errno::result(unsafe { libc::ptrace(request as _, self.0, 0usize, signal as usize) }).map(drop)
    }
}
