//! The general registers, by their DWARF numbers.

pub const COUNT: usize = 17;
pub const FRAME_POINTER: u16 = 6;
pub const STACK_POINTER: u16 = 7;
pub const PROGRAM_COUNTER: u16 = 16;
/// The register in which a call leaves its return address. Here a call pushes it.
pub const LINK: Option<u16> = None;
pub const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
/// The registers that hold a system call's arguments.
pub const SYSCALL_ARGUMENTS: [u16; 6] = [5, 4, 1, 10, 8, 9];

/// perf's number for each register.
pub const PERF_NUMBERS: [u32; COUNT] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
pub const PERF_MASK: u64 = 0xff_01ff;

/// The code to which a signal handler returns: `mov rax, SYS_rt_sigreturn; syscall`.
pub const SIGNAL_RETURN_CODE: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The registers in a signal's frame in their order there, and the offset of the first from the stack pointer.
pub const CONTEXT_REGISTERS: [u16; COUNT] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
pub const CONTEXT_REGISTERS_OFFSET: i64 = 40;
