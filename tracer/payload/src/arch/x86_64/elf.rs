//! What the linker and the loader do differently on this CPU.

use core::arch::asm;
use core::ops::Range;

use crate::arch::common::Relocation;

impl Relocation {
    pub fn of_type(number: u32) -> Option<Self> {
        match number {
            // `64`, `GLOB_DAT` and `JUMP_SLOT`
            1 | 6 | 7 => Some(Self::Address),
            5 => Some(Self::Copy),
            _ => None,
        }
    }
}

/// Returns the function that an `STT_GNU_IFUNC` symbol stands for.
///
/// # Safety
/// `resolver` is the value of such a symbol, in an object that has been relocated.
pub unsafe fn call_resolver(resolver: usize) -> usize {
    // SAFETY: on this CPU the loader calls a resolver with no argument.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// The addresses that the payload occupies.
pub fn own_extent() -> Range<usize> {
    let (start, end);
    // SAFETY: the code only takes the addresses of symbols that the linker defines.
    unsafe {
        asm!("lea {}, [rip + __ehdr_start]", "lea {}, [rip + _end]", out(reg) start, out(reg) end,
             options(pure, nomem, nostack, preserves_flags));
    }
    start..end
}

/// The address of the payload's dynamic section.
pub fn own_dynamic_section() -> usize {
    let address;
    // SAFETY: the code only takes the address of a symbol that the linker defines.
    unsafe { asm!("lea {}, [rip + _DYNAMIC]", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// Defines a function that returns the address of a symbol of the target's, or `None` if nothing defines the symbol.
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
                    concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"),
                    out(reg) address,
                    options(pure, readonly, nostack),
                );
                core::mem::transmute::<*const (), Option<$type>>(address)
            }
        }
    };
}
pub(crate) use weak_import;
