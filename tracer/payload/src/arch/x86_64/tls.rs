//! The addresses of thread-local storage.

use core::arch::asm;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word at the thread pointer is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(pure, readonly, nostack, preserves_flags)) };
    pointer
}

/// The address of the calling thread's `$symbol`.
macro_rules! tls_address {
    ($symbol:literal) => {{
        let address: usize;
        // SAFETY: the code reads only the thread pointer and the offset that the loader filled in.
        unsafe {
            core::arch::asm!(
                "mov {0}, fs:0",
                concat!("add {0}, [rip + ", $symbol, "@GOTTPOFF]"),
                out(reg) address,
                options(pure, readonly, nostack),
            );
        }
        address
    }};
}
pub(crate) use tls_address;
