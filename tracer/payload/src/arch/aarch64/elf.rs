//! What the linker and the loader do differently on this CPU.

use core::arch::asm;
use core::ffi::c_ulong;
use core::ops::Range;

use crate::arch::common::Relocation;

unsafe extern "C" {
    /// It sets `errno` only for an entry that is missing.
    pub(super) safe fn getauxval(kind: c_ulong) -> c_ulong;
}

impl Relocation {
    pub fn of_type(number: u32) -> Option<Self> {
        match number {
            // `ABS64`, `GLOB_DAT` and `JUMP_SLOT`
            257 | 1025 | 1026 => Some(Self::Address),
            1024 => Some(Self::Copy),
            _ => None,
        }
    }
}

/// # Safety
/// `resolver` is the value of an `STT_GNU_IFUNC` symbol, in an object that has been relocated.
pub unsafe fn call_resolver(resolver: usize) -> usize {
    const AT_HWCAP: c_ulong = 16;
    const AT_HWCAP2: c_ulong = 26;
    const HAS_SECOND_ARGUMENT: c_ulong = 1 << 62;
    // An `__ifunc_arg_t` begins with its size.
    let features = [24, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)];
    // SAFETY: on this CPU the loader passes a resolver these two arguments.
    let resolve = unsafe { core::mem::transmute::<usize, extern "C" fn(c_ulong, &[c_ulong; 3]) -> usize>(resolver) };
    resolve(features[1] | HAS_SECOND_ARGUMENT, &features)
}

macro_rules! linker_symbol {
    ($symbol:literal) => {{
        let address: usize;
        // SAFETY: the code only takes the address of a symbol that the linker defines.
        unsafe {
            asm!(concat!(".hidden ", $symbol), concat!("adrp {0}, ", $symbol), concat!("add {0}, {0}, :lo12:", $symbol),
                 out(reg) address, options(pure, nomem, nostack, preserves_flags));
        }
        address
    }};
}

pub fn own_extent() -> Range<usize> {
    linker_symbol!("__ehdr_start")..linker_symbol!("_end")
}

pub fn own_dynamic_section() -> usize {
    linker_symbol!("_DYNAMIC")
}

macro_rules! weak_import {
    ($(#[$doc:meta])* $name:ident = $symbol:literal: $type:ty) => {
        $(#[$doc])*
        pub fn $name() -> Option<$type> {
            // A reference that is made from an integer may not be read through, and the compiler relies on that.
            let address: *const ();
            // SAFETY: a weak symbol's GOT entry holds null or the symbol's address, and the type allows for both.
            unsafe {
                core::arch::asm!(
                    concat!(".weak ", $symbol),
                    concat!("adrp {0}, :got:", $symbol),
                    concat!("ldr {0}, [{0}, :got_lo12:", $symbol, "]"),
                    out(reg) address,
                    options(pure, readonly, nostack),
                );
                core::mem::transmute::<*const (), Option<$type>>(address)
            }
        }
    };
}
pub(crate) use weak_import;
