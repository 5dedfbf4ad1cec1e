mod signal_frame;

use libc::{c_long, user_regs_struct};

pub use self::signal_frame::{
    SIGRETURN_CODE, SYSCALL_THEN_RETURN_CODE, VECTOR_STATE_BYTES, VECTOR_STATE_SET, signal_frame,
};

pub const ELF_MACHINE: u16 = goblin::elf::header::EM_X86_64;
/// A leaf function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;

pub const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const CODE_SEGMENT_32: u64 = 0x23;
const DIRECTION_FLAG: u64 = 1 << 10;
/// The results with which the kernel marks a call that it will make again.
const RESTART_RESULTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// The calls that the tracer looks for or makes in a 32-bit program: the native number, and theirs.
const NUMBERS_32: [(c_long, u64); 6] = [
    (libc::SYS_fork, 2),
    (libc::SYS_execve, 11),
    (libc::SYS_clone, 120),
    (libc::SYS_prctl, 172),
    (libc::SYS_vfork, 190),
    (libc::SYS_clone3, 435),
];

/// A stopped thread's general registers. System calls go by their native numbers, even in a 32-bit program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Registers(pub user_regs_struct);

impl Registers {
    pub fn word_bytes(&self) -> usize {
        if self.is_32_bit() { 4 } else { 8 }
    }

    fn is_32_bit(&self) -> bool {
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

    /// 0 until libc has set the thread up.
    pub fn thread_storage(&self) -> u64 {
        self.0.fs_base
    }

    /// Has the thread call a function of up to two arguments. The return address is at `stack_pointer`.
    pub fn enter_function(&mut self, function: u64, [first, second]: [u64; 2], stack_pointer: u64) {
        (self.0.rip, self.0.rdi, self.0.rsi, self.0.rsp) = (function, first, second, stack_pointer);
        self.0.eflags &= !DIRECTION_FLAG;
    }

    /// For a function that has returned straight to a system call's instruction, at that call's entry stop.
    pub fn function_result(&self) -> u64 {
        self.0.orig_rax
    }

    /// After a call: whether it was woken, and the kernel means to make it again.
    pub fn will_restart(&self) -> bool {
        self.syscall().is_some() && RESTART_RESULTS.contains(&self.result())
    }

    /// The call that the thread is entering or has just left.
    pub fn syscall(&self) -> Option<c_long> {
        if self.is_32_bit() {
            return NUMBERS_32.iter().find(|(_, theirs)| *theirs == self.0.orig_rax).map(|(native, _)| *native);
        }
        Some(self.0.orig_rax as c_long).filter(|&number| number >= 0)
    }

    fn own_number(&self, native: c_long) -> u64 {
        let theirs = NUMBERS_32.iter().find(|(known, _)| self.is_32_bit() && *known == native);
        theirs.map_or(native as u64, |(_, theirs)| *theirs)
    }

    /// At an entry stop: makes it another call.
    pub fn replace_syscall(&mut self, number: c_long) {
        self.0.orig_rax = self.own_number(number);
    }

    /// After a call: winds back to its instruction, to make this one.
    pub fn rewind_to_make(&mut self, number: c_long) {
        self.0.orig_rax = self.own_number(number);
        self.rewind();
    }

    /// After a call: winds back to make it again.
    pub fn rewind(&mut self) {
        self.0.rip -= SYSCALL_INSTRUCTION_BYTES;
        self.0.rax = self.0.orig_rax;
    }

    /// After a call: makes its result final.
    pub fn forget_syscall(&mut self) {
        self.0.orig_rax = u64::MAX;
    }

    pub fn result(&self) -> i64 {
        if self.is_32_bit() { (self.0.rax as i32).into() } else { self.0.rax as i64 }
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    pub fn argument(mut self, index: usize) -> u64 {
        *self.argument_mut(index)
    }

    pub fn argument_mut(&mut self, index: usize) -> &mut u64 {
        let is_32_bit = self.is_32_bit();
        let user_regs_struct { rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, .. } = &mut self.0;
        let in_order = if is_32_bit { [rbx, rcx, rdx, rsi, rdi, rbp] } else { [rdi, rsi, rdx, r10, r8, r9] };
        in_order.into_iter().nth(index).expect("a system call has six arguments")
    }

    pub fn set_arguments(&mut self, arguments: &[u64]) {
        for (index, &argument) in arguments.iter().enumerate() {
            *self.argument_mut(index) = argument;
        }
    }
}
