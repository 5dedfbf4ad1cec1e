//! Facts about memory, executables and the CPU's counter.

/// What an ELF header calls this CPU.
pub const ELF_MACHINE: u16 = goblin::elf::header::EM_AARCH64;
/// The ABI has no red zone, but Go keeps a frame pointer just below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 16;
pub const STACK_ALIGNMENT: u64 = 16;
/// `mrs x9, cntvct_el0`
pub const READ_COUNTER_CODE: &[u8] = &0xd53b_e049_u32.to_le_bytes();
/// The kernel's name for the generic timer.
pub const COUNTER_CLOCK_SOURCE: &str = "arch_sys_counter";
/// Where the thread id is in what a `pthread_t` points to: for glibc, for musl, and for musl before 1.2.2.
pub const PTHREAD_TID_OFFSETS: [usize; 3] = [0xd0, 0x20, 0x38];

pub fn page_bytes() -> u64 {
    procfs::page_size()
}

/// Pointer authentication uses the bits above those of an address.
pub fn strip_signature(address: u64) -> u64 {
    address & ((1 << 48) - 1)
}

pub fn has_shadow_stack<'a>(_field: impl FnOnce(&str) -> Option<&'a str>) -> bool {
    false
}
