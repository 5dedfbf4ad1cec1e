//! The symbols that the payload uses if the target's libc has them.

use core::arch::asm;
use core::ffi::{c_char, c_int};

/// Defines a function that gives the address of a symbol, if there is one.
macro_rules! weak {
    ($(#[$doc:meta])* $name:ident = $symbol:literal: $type:ty) => {
        $(#[$doc])*
        pub fn $name() -> $type {
            let address: usize;
            // SAFETY: a weak symbol's GOT entry holds null or the symbol's address, and the type allows for both.
            unsafe {
                asm!(concat!(".weak ", $symbol), concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"), out(reg) address,
                     options(pure, readonly, nostack));
                core::mem::transmute::<usize, $type>(address)
            }
        }
    };
}

type ForkHandler = Option<extern "C" fn()>;

weak! {
    /// Before glibc 2.34 it is in libpthread.
    pthread_getcpuclockid = "pthread_getcpuclockid": Option<unsafe extern "C" fn(usize, *mut c_int) -> c_int>
}
weak!(register_atfork = "__register_atfork": Option<unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler, usize) -> c_int>);
weak! {
    /// glibc links this into each program, and exports the one above.
    pthread_atfork = "pthread_atfork": Option<unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler) -> c_int>
}
weak!(r_debug = "_r_debug": Option<&'static [usize; 2]>);
weak! {
    /// musl's way to its `r_debug`.
    dl_debug_addr = "_dl_debug_addr": Option<&'static &'static [usize; 2]>
}
weak!(dlsym = "dlsym": Option<unsafe extern "C" fn(usize, *const c_char) -> usize>);
weak!(gnu_get_libc_version = "gnu_get_libc_version": Option<unsafe extern "C" fn() -> *const c_char>);
