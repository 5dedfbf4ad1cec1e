mod signal_frame;
mod trampoline;

use libc::{c_long, user_regs_struct};
use memchr::memmem;

pub use self::signal_frame::{
    SIGRETURN_CODE, SYSCALL_THEN_RETURN_CODE, VECTOR_STATE_BYTES, VECTOR_STATE_SET, interrupted_place, signal_frame,
};
pub use self::trampoline::trampoline_code;

pub const PAGE_BYTES: u64 = forkline_shm_ring::arena::PAGE_BYTES as u64;
/// `rdtsc`
pub const READ_COUNTER_CODE: &[u8] = b"\x0f\x31";
pub const SYS_IO_PGETEVENTS: c_long = 333;
pub const ELF_MACHINE: u16 = goblin::elf::header::EM_X86_64;
/// A leaf function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;

pub const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const CODE_SEGMENT_32: u64 = 0x23;
const DIRECTION_FLAG: u64 = 1 << 10;
/// The results with which the kernel marks a call that it will make again.
pub const RESTART_RESULTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// The calls that the tracer looks for or makes in a 32-bit program: the native number, and theirs.
const NUMBERS_32: &[(c_long, u64)] = &[
    (libc::SYS_fork, 2),
    (libc::SYS_read, 3),
    (libc::SYS_write, 4),
    (libc::SYS_close, 6),
    (libc::SYS_execve, 11),
    (libc::SYS_ioctl, 54),
    (libc::SYS_clone, 120),
    (libc::SYS_readv, 145),
    (libc::SYS_writev, 146),
    (libc::SYS_prctl, 172),
    (libc::SYS_rt_sigtimedwait, 177),
    (libc::SYS_pread64, 180),
    (libc::SYS_pwrite64, 181),
    (libc::SYS_sendfile, 187),
    (libc::SYS_vfork, 190),
    (libc::SYS_getdents64, 220),
    (libc::SYS_sendfile, 239),
    (libc::SYS_io_getevents, 247),
    (libc::SYS_epoll_wait, 256),
    (libc::SYS_ppoll, 309),
    (libc::SYS_splice, 313),
    (libc::SYS_epoll_pwait, 319),
    (libc::SYS_preadv, 333),
    (libc::SYS_pwritev, 334),
    (libc::SYS_recvmmsg, 337),
    (libc::SYS_sendmmsg, 345),
    (libc::SYS_getrandom, 355),
    (libc::SYS_connect, 362),
    (libc::SYS_accept4, 364),
    (libc::SYS_getsockopt, 365),
    (libc::SYS_sendto, 369),
    (libc::SYS_sendmsg, 370),
    (libc::SYS_recvfrom, 371),
    (libc::SYS_recvmsg, 372),
    (libc::SYS_copy_file_range, 377),
    (libc::SYS_preadv2, 378),
    (libc::SYS_pwritev2, 379),
    (libc::SYS_recvmmsg, 417),
    (libc::SYS_io_uring_enter, 426),
    (libc::SYS_clone3, 435),
];

const SOCKETCALL_32: u64 = 102;
/// The operations of that call: the number of each, the call that does the same, and how many arguments it has.
const SOCKET_OPERATIONS: [(u64, c_long, usize); 11] = [
    (3, libc::SYS_connect, 3),
    (5, libc::SYS_accept4, 3),
    (9, libc::SYS_sendto, 4),
    (10, libc::SYS_recvfrom, 4),
    (11, libc::SYS_sendto, 6),
    (12, libc::SYS_recvfrom, 6),
    (16, libc::SYS_sendmsg, 3),
    (17, libc::SYS_recvmsg, 3),
    (18, libc::SYS_accept4, 4),
    (19, libc::SYS_recvmmsg, 5),
    (20, libc::SYS_sendmmsg, 4),
];

/// Whether the code seems to have a system call's instruction, and the number of a call that installs a seccomp filter.
pub fn may_install_filter(code: &[u8]) -> bool {
    // Before a zero, the two bytes are part of an offset.
    let has_instruction = memmem::find_iter(code, b"\x0f\x05").any(|at| code.get(at + 2) != Some(&0));
    let has_number = |number: c_long| memmem::find(code, &(number as u32).to_le_bytes()).is_some();
    has_instruction && (has_number(libc::SYS_seccomp) || has_number(libc::SYS_prctl))
}

/// A stopped thread's general registers. System calls go by their native numbers, even in a 32-bit program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Registers(pub user_regs_struct);

impl Registers {
    pub fn word_bytes(&self) -> usize {
        if self.is_32_bit() { 4 } else { 8 }
    }

    /// In the program's word size.
    pub fn encode_words(&self, words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(self.word_bytes())).collect()
    }

    pub fn decode_words(&self, bytes: &[u8]) -> Vec<u64> {
        let little_endian = |word: &[u8]| word.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
        bytes.chunks_exact(self.word_bytes()).map(little_endian).collect()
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

    /// Leaves any system call behind.
    pub fn jump(&mut self, place: u64, stack_pointer: u64) {
        (self.0.rip, self.0.rsp) = (place, stack_pointer);
        self.forget_syscall();
    }

    /// After a call: has the thread go by way of code that ends with a jump to the address in rcx.
    pub fn divert(&mut self, entry: u64) {
        self.0.rcx = self.0.rip;
        self.jump(entry, self.0.rsp);
    }

    pub fn flags(&self) -> u64 {
        self.0.eflags
    }

    pub fn set_flags(&mut self, flags: u64) {
        self.0.eflags = flags;
    }

    /// For a thread at a [`READ_COUNTER_CODE`].
    pub fn finish_counter_read(&mut self, ticks: u64) {
        (self.0.rax, self.0.rdx) = (u64::from(ticks as u32), ticks >> 32);
        self.0.rip += READ_COUNTER_CODE.len() as u64;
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
        self.is_at_syscall() && RESTART_RESULTS.contains(&self.result())
    }

    /// Whether it is entering a call or has just left one, even one that [`Self::syscall`] does not know.
    pub fn is_at_syscall(&self) -> bool {
        self.0.orig_rax as i32 >= 0
    }

    /// False once a signal has taken it on to a handler, which [`Self::is_at_syscall`] cannot tell.
    pub fn is_just_after_syscall(&self) -> bool {
        self.is_at_syscall() && if self.is_32_bit() { self.0.rax != 0 } else { self.0.rcx == self.0.rip }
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

    /// For a call that takes its arguments from memory: the native call, their address, and how many they are.
    pub fn multiplexed_call(&self) -> Option<(c_long, u64, usize)> {
        let is_socketcall = self.is_32_bit() && self.0.orig_rax == SOCKETCALL_32;
        let operation = SOCKET_OPERATIONS.iter().find(|(number, ..)| is_socketcall && *number == self.argument(0));
        operation.map(|&(_, native, arguments)| (native, self.argument(1), arguments))
    }

    /// The call that the thread is entering or has just left.
    pub fn syscall(&self) -> Option<c_long> {
        if self.is_32_bit() {
            return NUMBERS_32.iter().find(|(_, theirs)| *theirs == self.0.orig_rax).map(|(native, _)| *native);
        }
        Some(self.0.orig_rax as c_long).filter(|&number| number >= 0)
    }

    /// Of two forms of one call, it is the one that the thread has used.
    pub fn own_number(&self, native: c_long) -> u64 {
        if self.syscall() == Some(native) {
            return self.0.orig_rax;
        }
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

    pub fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.argument(index))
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
