//! The general registers, by their DWARF numbers. perf and signal frames have them in the same order.

pub const COUNT: usize = 33;
pub const FRAME_POINTER: u16 = 29;
pub const STACK_POINTER: u16 = 31;
pub const PROGRAM_COUNTER: u16 = 32;
pub const LINK: Option<u16> = Some(30);
pub const PRESERVED: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub const SYSCALL_ARGUMENTS: [u16; 6] = [0, 1, 2, 3, 4, 5];

macro_rules! in_order {
    () => {
        [
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            29, 30, 31, 32,
        ]
    };
}

pub const PERF_NUMBERS: [u32; COUNT] = in_order!();
pub const PERF_MASK: u64 = (1 << COUNT) - 1;

/// `mov x8, #SYS_rt_sigreturn; svc #0`
pub const SIGNAL_RETURN_CODE: &[u8] = &0xd400_0001_d280_1168_u64.to_le_bytes();
pub const CONTEXT_REGISTERS: [u16; COUNT] = in_order!();
pub const CONTEXT_REGISTERS_OFFSET: i64 = 312;
