//! A stopped thread's general registers, shown as x86-64 shows them.
//!
//! Here a call's result replaces its first argument. And before a stop for a signal, the kernel forgets the call's
//! number and moves the thread back to a call that it will restart. `read` works out what that hides, and `write`
//! puts it back in the form that the present stop needs.

use libc::{c_long, c_uint, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::dwarf;
use super::syscalls::{SVC, SYSCALL_CODE, restart_result};
use crate::arch::syscall::{ERESTART_RESTARTBLOCK, RESTART_RESULTS, Syscall};

pub const FORGETS_SYSCALL_AT_SIGNAL: bool = true;
/// x7 tells the tracer which end of the call the stop is at.
pub const HIDES_REGISTER_AT_SYSCALL_STOP: bool = true;

/// `NT_PRSTATUS`, `NT_ARM_TLS` and `NT_ARM_SYSTEM_CALL`
const GENERAL_SET: usize = 1;
const TLS_SET: usize = 0x401;
const SYSCALL_SET: usize = 0x404;
const NO_SYSCALL: i32 = -1;
const NUMBER: usize = 8;
/// The bits of `pstate` that demand a landing pad of the next instruction.
const BRANCH_TYPE: u64 = 3 << 10;

#[derive(Clone, Copy)]
pub struct Registers {
    pub(super) raw: user_regs_struct,
    /// The call that the thread is entering or has just left.
    number: i32,
    first_argument: u64,
    /// Whether `first_argument` is the kernel's own copy, which it would restart the call with.
    is_argument_kept: bool,
    thread_pointer: u64,
    is_32_bit: bool,
}

/// The first argument is left out: after a trampoline's calls, the kernel's copy is theirs.
impl PartialEq for Registers {
    fn eq(&self, other: &Self) -> bool {
        (self.raw, self.number) == (other.raw, other.number)
    }
}

impl Registers {
    pub fn read(tid: Pid) -> Result<Self, Errno> {
        let (mut raw, mut thread_pointer) = (user_regs_struct { regs: [0; 31], sp: 0, pc: 0, pstate: 0 }, 0);
        let is_32_bit = transfer(libc::PTRACE_GETREGSET, tid, GENERAL_SET, &mut raw)? < size_of_val(&raw);
        let mut registers =
            Self { raw, number: NO_SYSCALL, first_argument: 0, is_argument_kept: false, thread_pointer, is_32_bit };
        if is_32_bit {
            // r13 and r15 of sixteen 32-bit registers
            (registers.raw.sp, registers.raw.pc) = (raw.regs[6] >> 32, raw.regs[7] >> 32);
            return Ok(registers);
        }
        transfer(libc::PTRACE_GETREGSET, tid, TLS_SET, &mut thread_pointer)?;
        (registers.thread_pointer, registers.number) = (thread_pointer, kernel_syscall(tid)?);
        if registers.is_at_syscall() {
            // Where the kernel does not say, x0 is right until the call returns.
            let kept = kernel_first_argument(tid)?;
            (registers.first_argument, registers.is_argument_kept) = (kept.unwrap_or(raw.regs[0]), kept.is_some());
        } else {
            registers.recall_syscall(tid)?;
        }
        Ok(registers)
    }

    /// Finds the call that the thread was in from the instructions around it.
    fn recall_syscall(&mut self, tid: Pid) -> Result<(), Errno> {
        let Ok(code) = ptrace::read(tid, self.raw.pc.wrapping_sub(4) as _) else { return Ok(()) };
        let (is_after, is_before) = (code as u32 == SVC, (code >> 32) as u32 == SVC);
        let number = self.raw.regs[NUMBER] as i32;
        if number < 0 || !(is_after || is_before) {
            return Ok(());
        }
        let Some(first_argument) = kernel_first_argument(tid)? else { return Ok(()) };
        if !is_after {
            let call = Syscall::new(number.into(), &self.raw.regs[..6]);
            let Some(result) = restart_result(&call).filter(|_| first_argument == call.arguments[0]) else {
                return Ok(());
            };
            (self.raw.pc, self.raw.regs[0]) = (self.raw.pc + 4, result as u64);
        }
        (self.number, self.first_argument) = (number, first_argument);
        Ok(())
    }

    pub fn write(&self, tid: Pid) -> Result<(), Errno> {
        if self.is_32_bit {
            return Err(Errno::ENOEXEC);
        }
        let (mut written, is_in_syscall) = (*self, kernel_syscall(tid)? != NO_SYSCALL);
        if self.will_restart() && !(is_in_syscall && self.is_argument_kept) {
            if self.result() == ERESTART_RESTARTBLOCK {
                written.replace_syscall(libc::SYS_restart_syscall);
            }
            written.rewind();
        }
        transfer(libc::PTRACE_SETREGSET, tid, GENERAL_SET, &mut written.raw)?;
        if is_in_syscall { set_kernel_syscall(tid, written.number) } else { Ok(()) }
    }

    /// For registers that are to be written at the exit of a call that was made with the same first argument.
    pub fn after_call_with_same_argument(self) -> Self {
        Self { is_argument_kept: true, ..self }
    }

    pub fn word_bytes(&self) -> usize {
        if self.is_32_bit { 4 } else { 8 }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.raw.sp
    }

    pub fn set_stack_pointer(&mut self, address: u64) {
        self.raw.sp = address;
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.raw.pc
    }

    /// At a syscall-entry stop, this skips the call and leaves x0 as it is.
    pub(super) fn jump(&mut self, address: u64, stack_pointer: u64) {
        (self.raw.pc, self.raw.sp, self.is_argument_kept) = (address, stack_pointer, false);
        self.raw.pstate &= !BRANCH_TYPE;
        self.forget_syscall();
    }

    /// The code at `entry` returns by a jump to x16.
    pub fn call_after_syscall(&mut self, entry: u64) {
        self.raw.regs[16] = self.raw.pc;
        self.jump(entry, self.raw.sp);
    }

    pub fn finish_counter_read(&mut self, ticks: u64) {
        (self.raw.regs[9], self.raw.pc) = (ticks, self.raw.pc + 4);
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    pub fn will_restart(&self) -> bool {
        self.is_at_syscall() && RESTART_RESULTS.contains(&self.result())
    }

    pub fn is_at_syscall(&self) -> bool {
        self.number >= 0
    }

    pub fn is_just_after_syscall(&self) -> bool {
        self.is_at_syscall()
    }

    pub fn syscall_code(&self) -> &'static [u8] {
        SYSCALL_CODE
    }

    pub fn raw_syscall(&self) -> u64 {
        self.number as u64
    }

    pub fn set_raw_syscall(&mut self, number: u64) {
        self.number = number as i32;
    }

    pub fn multiplexed_call(&self) -> Option<(c_long, u64, usize)> {
        None
    }

    pub fn syscall(&self) -> Option<c_long> {
        self.is_at_syscall().then_some(self.number.into())
    }

    pub fn abi_number(&self, native: c_long) -> u64 {
        native as u64
    }

    pub fn replace_syscall(&mut self, number: c_long) {
        (self.number, self.raw.regs[NUMBER], self.raw.regs[0]) = (number as i32, number as u64, self.first_argument);
    }

    pub fn rewind_to_make(&mut self, number: c_long) {
        self.replace_syscall(number);
        self.rewind();
    }

    pub fn rewind(&mut self) {
        (self.raw.pc, self.raw.regs[0]) = (self.raw.pc.wrapping_sub(4), self.first_argument);
        self.forget_syscall();
    }

    /// A later `read` finds the call again all the same.
    pub fn forget_syscall(&mut self) {
        self.number = NO_SYSCALL;
    }

    pub fn result(&self) -> i64 {
        self.raw.regs[0] as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.raw.regs[0] = result as u64;
    }

    /// A new first argument takes effect with [`Self::replace_syscall`] or a rewind.
    pub fn argument_mut(&mut self, index: usize) -> &mut u64 {
        if index == 0 { &mut self.first_argument } else { &mut self.raw.regs[..6][index] }
    }

    pub fn in_dwarf_order(&self) -> Option<[u64; dwarf::COUNT]> {
        let mut values = [self.raw.pc; dwarf::COUNT];
        values[..31].copy_from_slice(&self.raw.regs);
        values[usize::from(dwarf::STACK_POINTER)] = self.raw.sp;
        (!self.is_32_bit).then_some(values)
    }
}

/// The kernel's copy of the first argument of the thread's latest call. `None` before Linux 5.3.
///
/// The kernel shows it only at a call's entry or at a seccomp stop, and knows the latter by the stop's `siginfo` alone.
/// So that is replaced for a moment. `/proc` would need the call's number back, and setting that overwrites the copy.
fn kernel_first_argument(tid: Pid) -> Result<Option<u64>, Errno> {
    const GET_SYSCALL_INFO: c_uint = 0x420e;
    const FIRST_ARGUMENT_AT: usize = 4;
    let (own, mut info) = (ptrace::getsiginfo(tid)?, [0u64; FIRST_ARGUMENT_AT + 1]);
    // SAFETY: a `siginfo_t` holds only integers.
    let mut at_seccomp: libc::siginfo_t = unsafe { std::mem::zeroed() };
    (at_seccomp.si_signo, at_seccomp.si_code) = (libc::SIGTRAP, libc::SIGTRAP | libc::PTRACE_EVENT_SECCOMP << 8);
    ptrace::setsiginfo(tid, &at_seccomp)?;
    // SAFETY: the kernel writes at most the size of `info`.
    let whole_len = unsafe { libc::ptrace(GET_SYSCALL_INFO, tid, size_of_val(&info), &raw mut info) };
    ptrace::setsiginfo(tid, &own)?;
    Ok((whole_len >= size_of_val(&info) as c_long).then_some(info[FIRST_ARGUMENT_AT]))
}

fn kernel_syscall(tid: Pid) -> Result<i32, Errno> {
    let mut number = NO_SYSCALL;
    transfer(libc::PTRACE_GETREGSET, tid, SYSCALL_SET, &mut number).map(|_| number)
}

fn set_kernel_syscall(tid: Pid, mut number: i32) -> Result<(), Errno> {
    transfer(libc::PTRACE_SETREGSET, tid, SYSCALL_SET, &mut number).map(drop)
}

/// Reads or writes a register set, and returns its length. `T` holds only integers.
fn transfer<T: Copy>(request: c_uint, tid: Pid, set: usize, value: &mut T) -> Result<usize, Errno> {
    let mut buffer = libc::iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
    // SAFETY: the kernel stays within the buffer, and any bytes are a valid `T`.
    Errno::result(unsafe { libc::ptrace(request, tid, set, &raw mut buffer) }).map(|_| buffer.iov_len)
}
