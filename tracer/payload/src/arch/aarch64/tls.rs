//! The addresses of thread-local storage.

use core::arch::asm;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the instruction only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

macro_rules! tls_address {
    ($symbol:literal) => {{
        let offset: usize;
        // SAFETY: the code reads only the offset that the loader filled in.
        unsafe {
            core::arch::asm!(
                concat!("adrp {0}, :gottprel:", $symbol),
                concat!("ldr {0}, [{0}, :gottprel_lo12:", $symbol, "]"),
                out(reg) offset,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        crate::arch::aarch64::thread_pointer().wrapping_add(offset)
    }};
}
pub(crate) use tls_address;
