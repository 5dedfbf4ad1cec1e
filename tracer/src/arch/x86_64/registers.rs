//! A stopped thread's general registers.

use libc::{c_long, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::abi::READ_COUNTER_CODE;
use super::dwarf;
use super::syscalls::{NUMBERS_32, SOCKET_OPERATIONS, SOCKETCALL_32, SYSCALL_CODE, SYSCALL_CODE_32};
use crate::arch::syscall::RESTART_RESULTS;

const CODE_SEGMENT_32: u64 = 0x23;

/// Whether the kernel drops its record of a thread's system call before a stop for a signal.
pub const FORGETS_SYSCALL_AT_SIGNAL: bool = false;
/// Whether the kernel uses a register of the thread's at a syscall-stop, so that a tracer can neither read nor set it.
pub const HIDES_REGISTER_AT_SYSCALL_STOP: bool = false;

/// A stopped thread's general registers. System calls go by their native numbers, even in a 32-bit program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Registers(pub(super) user_regs_struct);

impl Registers {
    pub fn read(tid: Pid) -> Result<Self, Errno> {
        ptrace::getregs(tid).map(Self)
    }

    pub fn write(&self, tid: Pid) -> Result<(), Errno> {
        ptrace::setregs(tid, self.0)
    }

    /// For registers that are to be written at the exit of another call, which was made with the same first argument.
    pub fn after_call_with_same_argument(self) -> Self {
        self
    }

    pub fn word_bytes(&self) -> usize {
        if self.is_32_bit() { 4 } else { 8 }
    }

    pub(super) fn is_32_bit(&self) -> bool {
        self.0.cs == CODE_SEGMENT_32
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn set_stack_pointer(&mut self, address: u64) {
        self.0.rsp = address;
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.0.rip
    }

    /// Moves the thread to `address`, with no system call left for the kernel to restart.
    pub(super) fn jump(&mut self, address: u64, stack_pointer: u64) {
        (self.0.rip, self.0.rsp) = (address, stack_pointer);
        self.forget_syscall();
    }

    /// After a system call: runs the payload's code at `entry` first. That code returns by a jump to rcx.
    pub fn call_after_syscall(&mut self, entry: u64) {
        self.0.rcx = self.0.rip;
        self.jump(entry, self.0.rsp);
    }

    /// Emulates the [`READ_COUNTER_CODE`] instruction that the thread is at.
    pub fn finish_counter_read(&mut self, ticks: u64) {
        (self.0.rax, self.0.rdx) = (u64::from(ticks as u32), ticks >> 32);
        self.0.rip += READ_COUNTER_CODE.len() as u64;
    }

    /// The base of thread-local storage. It is 0 until libc has set the thread up.
    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// After a system call: whether the call was interrupted, and the kernel means to restart it.
    pub fn will_restart(&self) -> bool {
        self.is_at_syscall() && RESTART_RESULTS.contains(&self.result())
    }

    /// Whether the thread is entering a system call or has just left one, even one unknown to [`Self::syscall`].
    pub fn is_at_syscall(&self) -> bool {
        self.0.orig_rax as i32 >= 0
    }

    /// False once a signal has taken the thread on to a handler, which [`Self::is_at_syscall`] cannot tell.
    pub fn is_just_after_syscall(&self) -> bool {
        self.is_at_syscall() && if self.is_32_bit() { self.0.rax != 0 } else { self.0.rcx == self.0.rip }
    }

    /// The instruction that the kernel moves a thread back to when it restarts a call.
    pub fn syscall_code(&self) -> &'static [u8] {
        if self.is_32_bit() { SYSCALL_CODE_32 } else { SYSCALL_CODE }
    }

    /// The call's number in the program's own numbering.
    pub fn raw_syscall(&self) -> u64 {
        self.0.orig_rax
    }

    /// Makes it look as if the thread had just left this call.
    pub fn set_raw_syscall(&mut self, number: u64) {
        self.0.orig_rax = number;
        if !self.is_32_bit() {
            self.0.rcx = self.0.rip;
        }
    }

    /// For a call that takes its arguments from memory: the native number, and the arguments' address and count.
    pub fn multiplexed_call(&self) -> Option<(c_long, u64, usize)> {
        let is_socketcall = self.is_32_bit() && self.0.orig_rax == SOCKETCALL_32;
        let operation = SOCKET_OPERATIONS.iter().find(|(number, ..)| is_socketcall && *number == self.argument(0));
        operation.map(|&(_, native, arguments)| (native, self.argument(1), arguments))
    }

    /// The call that the thread is entering or has just left.
    pub fn syscall(&self) -> Option<c_long> {
        if self.is_32_bit() {
            return NUMBERS_32.iter().find(|(_, number_32)| *number_32 == self.0.orig_rax).map(|(native, _)| *native);
        }
        Some(self.0.orig_rax as c_long).filter(|&number| number >= 0)
    }

    /// The program's number for a native call. Of two forms of one call, this is the form that the thread has used.
    pub fn abi_number(&self, native: c_long) -> u64 {
        if self.syscall() == Some(native) {
            return self.0.orig_rax;
        }
        let number_32 = NUMBERS_32.iter().find(|(known, _)| self.is_32_bit() && *known == native);
        number_32.map_or(native as u64, |(_, number_32)| *number_32)
    }

    /// At a syscall-entry stop: makes the thread enter this call instead.
    pub fn replace_syscall(&mut self, number: c_long) {
        self.0.orig_rax = self.abi_number(number);
    }

    /// After a system call: moves back to its instruction, to make this call.
    pub fn rewind_to_make(&mut self, number: c_long) {
        self.0.orig_rax = self.abi_number(number);
        self.rewind();
    }

    /// After a system call: moves back to its instruction, to make it again.
    pub fn rewind(&mut self) {
        self.0.rip -= SYSCALL_CODE.len() as u64;
        self.0.rax = self.0.orig_rax;
    }

    /// After a system call: makes its result final, so that the kernel does not restart it.
    pub fn forget_syscall(&mut self) {
        self.0.orig_rax = u64::MAX;
    }

    pub fn result(&self) -> i64 {
        if self.is_32_bit() { (self.0.rax as i32).into() } else { self.0.rax as i64 }
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    pub fn argument_mut(&mut self, index: usize) -> &mut u64 {
        let is_32_bit = self.is_32_bit();
        let user_regs_struct { rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, .. } = &mut self.0;
        let in_order = if is_32_bit { [rbx, rcx, rdx, rsi, rdi, rbp] } else { [rdi, rsi, rdx, r10, r8, r9] };
        in_order.into_iter().nth(index).expect("a system call has six arguments")
    }

    /// `None` for a 32-bit program.
    pub fn in_dwarf_order(&self) -> Option<[u64; dwarf::COUNT]> {
        let user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, rip, .. } = self.0;
        let user_regs_struct { r8, r9, r10, r11, r12, r13, r14, r15, .. } = self.0;
        let values = [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip];
        (!self.is_32_bit()).then_some(values)
    }
}
