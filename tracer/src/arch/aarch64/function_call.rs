//! Makes a stopped thread call a function that returns into a signal frame.

use memchr::memmem;
use nix::errno::Errno;

use super::dwarf::SIGNAL_RETURN_CODE;
use super::registers::Registers;
use super::signal_frame;

/// `svc #0; ret`
const SYSCALL_THEN_RETURN_CODE: &[u8] = &0xd65f_03c0_d400_0001_u64.to_le_bytes();

#[derive(Clone, Copy)]
pub struct Gadgets {
    /// In the vDSO.
    sigreturn: u64,
    after_syscall: u64,
}

impl Gadgets {
    pub fn find(libc: (&[u8], u64), vdso: (&[u8], u64)) -> Option<Self> {
        let find = |(code, start): (&[u8], u64), wanted| {
            memmem::find_iter(code, wanted).map(|at| start + at as u64).find(|address| address.is_multiple_of(4))
        };
        Some(Self {
            sigreturn: find(vdso, SIGNAL_RETURN_CODE)?,
            after_syscall: find(libc, SYSCALL_THEN_RETURN_CODE)? + 4,
        })
    }

    pub fn signal_frame(&self, registers: Registers, vector_state: &[u8], mask: u64, _address: u64) -> (Vec<u8>, u64) {
        (signal_frame::build(registers, vector_state, mask), 0)
    }

    pub fn interrupted_address(&self, words: &[u64]) -> Option<u64> {
        signal_frame::interrupted_address(words)
    }

    pub fn park(&self, registers: Registers, frame: u64) -> Registers {
        let mut parked = self.enter_function(registers, self.after_syscall, [0; 2], frame);
        parked.replace_syscall(libc::SYS_getpid);
        parked.set_result(0);
        parked
    }

    /// The result is still in x0 at `rt_sigreturn`, so keeping it takes nothing.
    pub fn call(
        &self,
        registers: Registers,
        (function, arguments): (u64, [u64; 2]),
        frame: u64,
        _keeps_result: bool,
        _write: impl FnOnce(u64, &[u64]) -> Result<(), Errno>,
    ) -> Result<Registers, Errno> {
        Ok(self.enter_function(registers, function, arguments, frame))
    }

    pub fn result(&self, registers: &Registers, frame: u64, _keeps_result: bool) -> Option<u64> {
        let has_returned = registers.stack_pointer() == frame && registers.syscall() == Some(libc::SYS_rt_sigreturn);
        has_returned.then_some(registers.result() as u64)
    }

    fn enter_function(&self, mut registers: Registers, function: u64, arguments: [u64; 2], frame: u64) -> Registers {
        registers.jump(function, frame);
        registers.raw.regs[..2].copy_from_slice(&arguments);
        registers.raw.regs[30] = self.sigreturn;
        registers
    }
}
