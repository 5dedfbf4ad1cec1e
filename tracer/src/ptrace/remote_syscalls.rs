//! Has a thread that is stopped at a system call make others first.
//!
//! The tracer attends to nothing else meanwhile, so these must be calls that cannot block.

use libc::c_long;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};

use crate::arch::Registers;
use crate::stop::{OUR_TASKS, SYSCALL_TRAP, Tracee};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    Entry,
    Exit,
}

/// Dropping it leaves the thread about to make its own call, or just after it if it had made it.
pub struct RemoteCalls<'a> {
    tracee: &'a Tracee,
    original: Registers,
    /// What the thread's own call returns, if that is settled.
    result: Option<i64>,
    at: Boundary,
    signal_mask: u64,
    owes_sigstop: bool,
}

impl<'a> RemoteCalls<'a> {
    pub fn begin(tracee: &'a Tracee, at: Boundary) -> Result<Self, Errno> {
        let original = tracee.registers()?;
        let result = (at == Boundary::Exit).then(|| original.result());
        Ok(Self { tracee, original, result, at, signal_mask: tracee.swap_signal_mask(u64::MAX)?, owes_sigstop: false })
    }

    pub fn tid(&self) -> crate::Pid {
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

    /// Leaves the thread at the entry of this call, for good.
    pub fn enter_instead(mut self, number: c_long, arguments: &[u64]) -> Result<(), Errno> {
        self.enter(number, arguments)
    }

    /// Has the thread's own call return this.
    pub fn answer(mut self, result: u64) {
        self.result = Some(result as i64);
    }

    fn enter(&mut self, number: c_long, arguments: &[u64]) -> Result<(), Errno> {
        let mut registers = self.original;
        registers.set_arguments(arguments);
        match self.at {
            Boundary::Entry => registers.replace_syscall(number),
            Boundary::Exit => registers.rewind_to_make(number),
        }
        self.tracee.set_registers(&registers)?;
        if self.at == Boundary::Exit { self.step() } else { Ok(()) }
    }

    fn step(&mut self) -> Result<(), Errno> {
        loop {
            self.tracee.restart(libc::PTRACE_SYSCALL as _, 0)?;
            // Only look, so that a death stays for the main loop to collect.
            self.wait(libc::WEXITED | libc::WNOWAIT)?;
            // gVisor's `waitid` takes this stop for a death. After a real one, this call fails.
            let info = ptrace::getsiginfo(self.tracee.tid())?;
            match (info.si_signo, info.si_code) {
                (libc::SIGTRAP, SYSCALL_TRAP) => break,
                (_, code) if code >> 8 == libc::PTRACE_EVENT_STOP => {}
                // The one signal that cannot be blocked and leaves the thread alive.
                (libc::SIGSTOP, _) => self.owes_sigstop = true,
                _ => return Err(Errno::ESRCH),
            }
        }
        self.wait(libc::WNOHANG)?;
        self.at = if self.at == Boundary::Entry { Boundary::Exit } else { Boundary::Entry };
        Ok(())
    }

    fn wait(&self, flags: i32) -> Result<(), Errno> {
        // SAFETY: zeros are a valid siginfo, which the kernel then fills in as that of a child.
        unsafe {
            let (mut info, tid): (libc::siginfo_t, _) = (std::mem::zeroed(), self.tracee.tid().as_raw() as u32);
            while libc::waitid(libc::P_PID, tid, &mut info, OUR_TASKS | libc::WSTOPPED | flags) != 0 {
                if Errno::last() != Errno::EINTR {
                    return Err(Errno::last());
                }
            }
            Ok(())
        }
    }
}

impl Drop for RemoteCalls<'_> {
    /// Each step fails only if the thread has been killed.
    fn drop(&mut self) {
        let mut registers = self.original;
        match self.result {
            Some(result) => registers.set_result(result),
            None => registers.rewind(),
        }
        if self.at == Boundary::Exit {
            let _ = self.tracee.set_registers(&registers);
        }
        let _ = self.tracee.swap_signal_mask(self.signal_mask);
        if self.owes_sigstop {
            let _ = kill(self.tracee.tid(), Signal::SIGSTOP);
        }
    }
}
