//! Makes a stopped thread call a function that returns into a signal frame.

use memchr::memmem;
use nix::errno::Errno;

use super::dwarf::SIGNAL_RETURN_CODE;
use super::registers::Registers;
use super::signal_frame;
use super::syscalls::SYSCALL_CODE;

/// libc's return from a signal handler, with the call's number moved to rax or to eax.
const SIGRETURN_CODE: [&[u8]; 2] = [SIGNAL_RETURN_CODE, b"\xb8\x0f\0\0\0\x0f\x05"];
/// `syscall; ret`
const SYSCALL_THEN_RETURN_CODE: &[u8] = b"\x0f\x05\xc3";
const DIRECTION_FLAG: u64 = 1 << 10;
const RETURN_ADDRESS_BYTES: u64 = 8;

/// The addresses of instructions in the tracee's libc through which an injected call returns.
///
/// Below, `frame` is a stack pointer that [`Self::signal_frame`] has given.
#[derive(Clone, Copy)]
pub struct Gadgets {
    /// The code that returns from a signal handler.
    sigreturn: u64,
    /// A `ret` that directly follows a `syscall`.
    after_syscall: u64,
}

impl Gadgets {
    /// Takes the code of libc and of the vDSO, each with its address.
    pub fn find((code, start): (&[u8], u64), _vdso: (&[u8], u64)) -> Option<Self> {
        let find = |wanted| memmem::find(code, wanted).map(|at| start + at as u64);
        Some(Self {
            after_syscall: find(SYSCALL_THEN_RETURN_CODE)? + SYSCALL_CODE.len() as u64,
            sigreturn: SIGRETURN_CODE.into_iter().find_map(find)?,
        })
    }

    /// A frame that restores this state: its bytes, and the offset in them of a stack pointer from which a return leads
    /// to `sigreturn`. `address` is where the frame will be, a multiple of `SIGNAL_FRAME_ALIGNMENT`.
    pub fn signal_frame(&self, registers: Registers, vector_state: &[u8], mask: u64, address: u64) -> (Vec<u8>, u64) {
        signal_frame::build(registers, vector_state, mask, address, self.sigreturn)
    }

    /// The address that a signal interrupted, if these words of a stack start a frame that the kernel has made.
    pub fn interrupted_address(&self, words: &[u64]) -> Option<u64> {
        signal_frame::interrupted_address(words, self.sigreturn)
    }

    /// Registers that put the thread just after a system call that does nothing, about to return into `frame`.
    pub fn park(&self, registers: Registers, frame: u64) -> Registers {
        enter_function(registers, self.after_syscall, [0; 2], frame)
    }

    /// Registers that make the thread call `function` and return into `frame`. `write` stores words in its memory.
    pub fn call(
        &self,
        registers: Registers,
        (function, arguments): (u64, [u64; 2]),
        frame: u64,
        keeps_result: bool,
        write: impl FnOnce(u64, &[u64]) -> Result<(), Errno>,
    ) -> Result<Registers, Errno> {
        let mut stack_pointer = frame;
        if keeps_result {
            // `sigreturn` overwrites the result, so the result first becomes the number of a system call that does not
            // exist. The bare return before that keeps the stack aligned.
            let returns = [self.after_syscall, self.after_syscall - SYSCALL_CODE.len() as u64];
            stack_pointer -= size_of_val(&returns) as u64;
            write(stack_pointer, &returns)?;
        }
        Ok(enter_function(registers, function, arguments, stack_pointer))
    }

    /// At a syscall-entry stop: `None` until the function of [`Self::call`] has returned, and then its result, which
    /// means something only if the call `keeps_result`.
    pub fn result(&self, registers: &Registers, frame: u64, keeps_result: bool) -> Option<u64> {
        let returned_at = if keeps_result { frame } else { frame + RETURN_ADDRESS_BYTES };
        (registers.stack_pointer() == returned_at).then_some(registers.0.orig_rax)
    }
}

/// The return address is at `stack_pointer`. At a syscall-entry stop, the pending call becomes one that does nothing.
fn enter_function(mut registers: Registers, function: u64, [first, second]: [u64; 2], stack_pointer: u64) -> Registers {
    let raw = &mut registers.0;
    (raw.rip, raw.rdi, raw.rsi, raw.rsp) = (function, first, second, stack_pointer);
    raw.eflags &= !DIRECTION_FLAG;
    registers.replace_syscall(libc::SYS_getpid);
    registers.set_result(0);
    registers
}
