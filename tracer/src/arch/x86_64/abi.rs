//! Facts about memory, executables and the CPU's counter.

/// What an ELF header calls this CPU.
pub const ELF_MACHINE: u16 = goblin::elf::header::EM_X86_64;
/// A leaf function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
pub const STACK_ALIGNMENT: u64 = 16;
/// `rdtsc`, the instruction with which the payload reads the CPU's counter.
pub const READ_COUNTER_CODE: &[u8] = b"\x0f\x31";
/// The kernel's name for the clock source that is the CPU's counter.
pub const COUNTER_CLOCK_SOURCE: &str = "tsc";
/// Where the thread id is in what a `pthread_t` points to: for glibc, for musl, and for musl before 1.2.2.
pub const PTHREAD_TID_OFFSETS: [usize; 3] = [0x2d0, 0x30, 0x38];

/// A function, because on other CPUs the kernel chooses the size.
pub fn page_bytes() -> u64 {
    4096
}

/// A return address, without the signature that some CPUs add to it.
pub fn strip_signature(address: u64) -> u64 {
    address
}

/// Whether a thread's return addresses are checked against a shadow stack. `field` reads the thread's `status` file.
pub fn has_shadow_stack<'a>(field: impl FnOnce(&str) -> Option<&'a str>) -> bool {
    field("x86_Thread_features").is_some_and(|features| features.contains("shstk"))
}
