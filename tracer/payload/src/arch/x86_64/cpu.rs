//! Registers and single instructions.

use core::arch::asm;
use core::cell::Cell;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: the instruction only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that is enough for the call.
#[inline(always)]
pub unsafe fn call_on_stack<T>(argument: &mut T, function: extern "C" fn(&mut T), top: usize) {
    // SAFETY: the caller provides the stack. The function preserves r12, which holds the old stack pointer.
    unsafe {
        asm!("mov r12, rsp", "mov rsp, {top}", "call {function}", "mov rsp, r12",
             top = in(reg) top, function = in(reg) function, in("rdi") argument, out("r12") _, clobber_abi("C"));
    }
}

/// Reads the CPU's counter, which here is the time stamp counter.
#[inline(always)]
pub fn cpu_ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch is only a hint, and never faults.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// `strlen`, inline: names are short, and where indirect branches are restricted the call costs more than the scan.
///
/// # Safety
/// `text` points to a terminated string.
#[inline(always)]
pub unsafe fn string_len(text: *const u8) -> usize {
    let zeros_in = |aligned: usize| {
        let bits: u32;
        // SAFETY: an aligned block lies in one page, and each block that is read has a byte of the string in it.
        unsafe {
            asm!("pxor {zero}, {zero}", "pcmpeqb {zero}, [{}]", "pmovmskb {:e}, {zero}", in(reg) aligned,
                 lateout(reg) bits, zero = out(xmm_reg) _, options(pure, readonly, nostack, preserves_flags));
        }
        bits
    };
    let mut from = text as usize;
    let mut zeros = zeros_in(from & !15) >> (from & 15);
    while zeros == 0 {
        from = (from & !15) + 16;
        zeros = zeros_in(from);
    }
    from - text as usize + zeros.trailing_zeros() as usize
}

/// Adds one in a single instruction, which a signal handler cannot split. Returns the old value.
#[inline(always)]
pub fn increment(counter: &Cell<u64>) -> u64 {
    let old;
    // SAFETY: a `Cell` is writable and belongs to this thread.
    unsafe { asm!("xadd [{}], {}", in(reg) counter.as_ptr(), inout(reg) 1u64 => old, options(nostack)) };
    old
}

pub fn trap() -> ! {
    // SAFETY: `ud2` raises SIGILL and never returns. The text lets a test find this code.
    unsafe { asm!("ud2", ".ascii \"<forkline panic>\"", options(noreturn, nostack)) }
}
