//! Makes a tracee at a syscall-stop run system calls for the tracer.
//!
//! The tracer attends to nothing else meanwhile, so these must be calls that cannot block.

use libc::c_long;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::stop::{OWN_TRACEES, SYSCALL_TRAP, SyscallStop};
use super::tracee::Tracee;
use crate::arch::Registers;
use crate::proc::failure::OrLog;

/// Dropping this leaves the thread about to make its own call, or just after that call if it has a result.
pub struct RemoteSyscalls<'a> {
    tracee: &'a Tracee,
    original: Registers,
    /// What the thread's own call returns, if that is settled.
    result: Option<i64>,
    at: SyscallStop,
    signal_mask: u64,
    has_deferred_sigstop: bool,
}

impl<'a> RemoteSyscalls<'a> {
    /// Blocks the thread's signals until the drop. `at` is the stop that the thread is in.
    pub fn begin(tracee: &'a Tracee, at: SyscallStop) -> Result<Self, Errno> {
        let original = tracee.registers()?;
        let result = (at == SyscallStop::Exit).then(|| original.result());
        Ok(Self {
            tracee,
            original,
            result,
            at,
            signal_mask: tracee.swap_signal_mask(u64::MAX)?,
            has_deferred_sigstop: false,
        })
    }

    pub fn tid(&self) -> Pid {
        self.tracee.tid()
    }

    pub fn call(&mut self, number: c_long, arguments: &[u64]) -> Result<u64, Errno> {
        self.enter(number, arguments)?;
        self.step()?;
        match self.tracee.registers()?.result() {
            error @ -4095..0 => Err(Errno::from_raw(-error as i32)),
            result => Ok(result as u64),
        }
    }

    /// Leaves the thread at the entry of this call, in place of its own.
    pub fn enter_instead(mut self, number: c_long, arguments: &[u64]) -> Result<(), Errno> {
        self.enter(number, arguments)
    }

    /// Makes the thread's own call return `result`.
    pub fn set_result(mut self, result: u64) {
        self.result = Some(result as i64);
    }

    /// Takes the thread from a syscall-exit stop to a trap, where all of its registers can be set.
    pub fn go_to_trap(self) -> Result<(), Errno> {
        ptrace::interrupt(self.tid())?;
        self.tracee.end_stop(libc::PTRACE_SYSCALL as _, 0)?;
        self.wait(libc::WEXITED | libc::WNOWAIT)?;
        let is_trap = ptrace::getsiginfo(self.tid())?.si_code >> 8 == libc::PTRACE_EVENT_STOP;
        if is_trap { self.wait(libc::WNOHANG) } else { Err(Errno::ESRCH) }
    }

    fn enter(&mut self, number: c_long, arguments: &[u64]) -> Result<(), Errno> {
        let mut registers = self.original;
        registers.set_arguments(arguments);
        match self.at {
            SyscallStop::Entry => registers.replace_syscall(number),
            SyscallStop::Exit => registers.rewind_to_make(number),
        }
        self.tracee.set_registers(&registers)?;
        if self.at == SyscallStop::Exit { self.step() } else { Ok(()) }
    }

    fn step(&mut self) -> Result<(), Errno> {
        loop {
            self.tracee.end_stop(libc::PTRACE_SYSCALL as _, 0)?;
            // WNOWAIT leaves a death for the main loop to collect.
            self.wait(libc::WEXITED | libc::WNOWAIT)?;
            // gVisor's `waitid` takes this stop for a death. After a real one, this call fails.
            let info = ptrace::getsiginfo(self.tracee.tid())?;
            match (info.si_signo, info.si_code) {
                (libc::SIGTRAP, SYSCALL_TRAP) => break,
                (_, code) if code >> 8 == libc::PTRACE_EVENT_STOP => {}
                // The one signal that cannot be blocked and leaves the thread alive.
                (libc::SIGSTOP, _) => self.has_deferred_sigstop = true,
                _ => return Err(Errno::ESRCH),
            }
        }
        self.wait(libc::WNOHANG)?;
        self.at = self.at.next();
        Ok(())
    }

    fn wait(&self, flags: i32) -> Result<(), Errno> {
        let tid = self.tracee.tid().as_raw() as u32;
        let mut info = std::mem::MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `info` is writable, and is never read.
        while unsafe { libc::waitid(libc::P_PID, tid, info.as_mut_ptr(), OWN_TRACEES | libc::WSTOPPED | flags) } != 0 {
            if Errno::last() != Errno::EINTR {
                return Err(Errno::last());
            }
        }
        Ok(())
    }
}

impl Drop for RemoteSyscalls<'_> {
    fn drop(&mut self) {
        let mut registers = self.original;
        match self.result {
            Some(result) => registers.set_result(result),
            None => registers.rewind(),
        }
        if self.at == SyscallStop::Exit {
            self.tracee.set_registers(&registers).or_log(self.tid(), "restore its registers");
        }
        self.tracee.swap_signal_mask(self.signal_mask).or_log(self.tid(), "restore its signal mask");
        if self.has_deferred_sigstop {
            kill(self.tid(), Signal::SIGSTOP).or_log(self.tid(), "send it a deferred SIGSTOP");
        }
    }
}
