//! Registers and single instructions.

use core::arch::asm;
use core::cell::Cell;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: the instruction only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that is enough for the call.
#[inline(always)]
pub unsafe fn call_on_stack<T>(argument: &mut T, function: extern "C" fn(&mut T), top: usize) {
    // SAFETY: the caller provides the stack. The function preserves x20, which holds the old stack pointer.
    unsafe {
        asm!("mov x20, sp", "mov sp, {top}", "blr {function}", "mov sp, x20",
             top = in(reg) top, function = in(reg) function, in("x0") argument, out("x20") _, clobber_abi("C"));
    }
}

/// Reads the generic timer's virtual count. The register is fixed, so that the tracer can know the instruction.
#[inline(always)]
pub fn cpu_ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets programs read the register, or emulates that.
    unsafe { asm!("mrs x9, cntvct_el0", out("x9") ticks, options(nostack, preserves_flags)) };
    ticks
}

#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch is only a hint, and never faults.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// `strlen`, inline.
///
/// # Safety
/// `text` points to a terminated string.
#[inline(always)]
pub unsafe fn string_len(text: *const u8) -> usize {
    // Four bits for each byte of the block.
    let zeros_in = |aligned: usize| {
        let nibbles: u64;
        // SAFETY: an aligned block lies in one page, and each block that is read has a byte of the string in it.
        unsafe {
            asm!("ldr {block:q}, [{}]", "cmeq {block}.16b, {block}.16b, #0", "shrn {block}.8b, {block}.8h, #4",
                 "fmov {}, {block:d}", in(reg) aligned, lateout(reg) nibbles, block = out(vreg) _,
                 options(pure, readonly, nostack, preserves_flags));
        }
        nibbles
    };
    let mut from = text as usize;
    let mut zeros = zeros_in(from & !15) >> (4 * (from & 15));
    while zeros == 0 {
        from = (from & !15) + 16;
        zeros = zeros_in(from);
    }
    from - text as usize + zeros.trailing_zeros() as usize / 4
}

/// Adds one in a way that a signal handler cannot split, which here takes an atomic. Returns the old value.
#[inline(always)]
pub fn increment(counter: &Cell<u64>) -> u64 {
    // SAFETY: a `Cell` is writable and aligned, and belongs to this thread.
    let counter = unsafe { core::sync::atomic::AtomicU64::from_ptr(counter.as_ptr()) };
    counter.fetch_add(1, core::sync::atomic::Ordering::Relaxed)
}

pub fn trap() -> ! {
    // SAFETY: `udf` raises SIGILL and never returns. The text lets a test find this code.
    unsafe { asm!("udf #0", ".ascii \"<forkline panic>\"", options(noreturn, nostack)) }
}
