//! Thread-local storage, which stable Rust has only in `std`.
//!
//! It uses the initial-exec model, which never allocates, unlike `__tls_get_addr`.

use core::arch::asm;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word at the thread pointer is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(pure, readonly, nostack, preserves_flags)) };
    pointer
}

/// Reserves zeroed room for a `$type` in each thread, under the hidden symbol `$symbol`.
macro_rules! define_tls {
    ($symbol:literal: $type:ty) => {
        core::arch::global_asm!(
            concat!(".pushsection .tbss.", $symbol, ",\"awT\",@nobits"),
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            ".balign {alignment}",
            concat!($symbol, ": .zero {size}"),
            ".popsection",
            alignment = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );
    };
}
pub(crate) use define_tls;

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
